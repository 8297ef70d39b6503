//! Putting a namespace's question to the resolver.

use evenkeel_model::Object;
use evenkeel_olm_api::marks::{self, SEPARATE_APPROVAL};
use evenkeel_olm_api::{Approval, OperatorGroup};
use evenkeel_olm_resolver::{Choice, Reason, Want};
use evenkeel_olm_sources::{Snapshot, Solve};

use super::{Member, Outcome, PREVENTED, Situation, UNSATISFIABLE};
use crate::catalogs::{Loaded, State};
use crate::tenant::operator_of;

pub fn source(loaded: &Loaded) -> Option<(String, Snapshot)> {
    let meta = &loaded.source.meta;
    Some((format!("{}/{}", meta.namespace, meta.name), loaded.snapshot()?.clone()))
}

/// What to install, and whether that needs approval.
pub(super) fn choose<'c>(
    situation: &Situation,
    group: &Object<OperatorGroup>,
) -> Result<(Vec<Choice>, Approval), Outcome<'c>> {
    let is_manual = |it: &Member| it.subscription.spec.install_plan_approval == Approval::Manual;
    if !situation.members.iter().any(is_manual) {
        return Ok((solve(situation, |_| false)?, Approval::Automatic));
    }
    if marks::is_set(&group.meta, SEPARATE_APPROVAL) {
        match solve(situation, is_manual) {
            Ok(choices) => return Ok((choices, Approval::Automatic)),
            Err(Outcome::Waiting) => return Err(Outcome::Waiting),
            Err(_) => {}
        }
    }
    Ok((solve(situation, |_| false)?, Approval::Manual))
}

fn solve<'c>(situation: &Situation, stays: impl Fn(&Member) -> bool) -> Result<Vec<Choice>, Outcome<'c>> {
    let tenant = situation.tenant;
    let current: Vec<_> = tenant.csvs.iter().filter(|it| tenant.successor(it).is_none()).collect();
    let mut installed: Vec<_> = current.iter().map(|csv| operator_of(csv)).collect();
    let mut wants = Vec::new();
    for member in &situation.members {
        let at = member.installed.and_then(|own| current.iter().position(|it| it.meta.uid == own.meta.uid));
        if let Some(operator) = at.map(|at| &mut installed[at]).filter(|it| it.package.is_empty()) {
            operator.package.clone_from(&member.subscription.spec.package);
        }
        let own = member.catalog.filter(|_| member.hold.is_none() && !stays(member));
        let source = own.and_then(|own| situation.ready().position(|it| std::ptr::eq(it, own)));
        wants.push(Want { installed: at, source, ..member.want() });
    }
    if wants.iter().all(|it| it.source.is_none()) {
        return Err(Outcome::Settled);
    }
    let sources = situation.ready().filter_map(source).collect();
    let answer =
        situation.world.poll(Solve { sources, installed, wants, board: situation.settings.board.clone() });
    let is_loading = situation.catalogs.iter().any(|it| matches!(it.state, State::Loading));
    match answer {
        None => Err(Outcome::Waiting),
        Some(Ok(Ok(choices))) if choices.is_empty() => Err(Outcome::Settled),
        Some(Ok(answer)) if is_loading && !answer.as_deref().is_ok_and(are_unbeatable) => {
            Err(Outcome::Waiting)
        }
        Some(Ok(Ok(choices))) => Ok(choices.clone()),
        Some(Ok(Err(conflict))) => Err(Outcome::Failed(
            if conflict.is_proven { UNSATISFIABLE } else { PREVENTED },
            conflict.to_string(),
        )),
        Some(Err(refusal)) => Err(Outcome::Failed(PREVENTED, refusal.to_string())),
    }
}

/// Whether a further catalog would change none of them.
fn are_unbeatable(choices: &[Choice]) -> bool {
    choices.iter().all(|choice| {
        choice.passed_over.is_empty()
            && match &choice.reason {
                Reason::Wanted(_) => true,
                Reason::Required { by, .. } => {
                    choices.iter().any(|it| it.bundle == *by && it.source == choice.source)
                }
            }
    })
}
