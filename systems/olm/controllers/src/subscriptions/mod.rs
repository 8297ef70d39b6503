//! Subscriptions. A namespace is resolved as a whole, so its Subscriptions are one key.

mod ordering;
mod resolution;
mod status;

use std::time::Duration;

use evenkeel_model::{Key, Object, Plan, Time, Trigger, World};
use evenkeel_olm_api::marks::{MANAGED, PIN, UNPACK_TIMEOUT};
use evenkeel_olm_api::{Csv, InstallPlan, OperatorGroup, Phase, PlanPhase, Subscription};
use evenkeel_olm_catalog::Range;
use evenkeel_olm_resolver::{Choice, Want};
use evenkeel_olm_sources::Solve;
use serde_json::json;

use crate::catalogs::{self, Loaded, State};
use crate::tenant::Tenant;
use crate::{Settings, groups, install, kinds, names};

/// Work that ends sooner than this is not worth a status of its own.
const WORTH_TELLING: Duration = Duration::from_secs(1);
const PLANS_KEPT: usize = 5;
const PREVENTED: &str = "ErrorPreventedResolution";
const UNSATISFIABLE: &str = "ConstraintsNotSatisfiable";

pub fn triggers() -> Vec<Trigger> {
    vec![Trigger::mapped(|it: &Object<Subscription>| Some(Key::of::<Subscription>(&it.meta.namespace, "")))]
}

struct Situation<'a, 'c> {
    settings: &'a Settings,
    world: &'a World<'c>,
    namespace: &'a str,
    tenant: &'a Tenant<'c>,
    /// In order of preference.
    catalogs: &'a [Loaded<'c>],
    members: Vec<Member<'a, 'c>>,
}

struct Member<'a, 'c> {
    subscription: &'c Object<Subscription>,
    installed: Option<&'c Object<Csv>>,
    catalog: Option<&'a Loaded<'c>>,
    hold: Option<Hold>,
}

/// Why a Subscription stays as it is. The others go on without it.
enum Hold {
    Loading,
    /// Its last step has not succeeded.
    Unfinished,
    /// With a reason and a message.
    Fault(&'static str, String),
}

enum Outcome<'c> {
    /// Nothing can be said until a catalog, the resolver or a plan has finished.
    Waiting,
    Settled,
    Failed(&'static str, String),
    /// Bundles are being pulled for these. With the last error.
    Unpacking(Vec<Choice>, Option<String>),
    Ordered(Vec<Choice>, &'c Object<InstallPlan>),
}

struct BusySince(Time);

pub fn plan(settings: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    let namespace = &*key.namespace;
    let tenant = &Tenant::read(world, namespace);
    let home = world.lifecycle(&Key::new(kinds::NAMESPACE, "", namespace)).ok().flatten();
    if tenant.subscriptions.is_empty() || home.is_some_and(|it| it.meta().is_deleting()) {
        return;
    }
    let (group, catalogs) =
        (groups::only(world, namespace), &catalogs::visible(settings, world, namespace)[..]);
    if world.is_incomplete() {
        return;
    }
    let mut situation = Situation { settings, world, namespace, tenant, catalogs, members: Vec::new() };
    situation.members =
        tenant.subscriptions.iter().map(|it| situation.member(it, group.as_ref().ok().copied())).collect();

    let mut outcome = match (tenant.plans.iter().find(|it| it.is_running()), &group) {
        (Some(running), _) => {
            // Asking keeps the bundles in memory until the plan's own key has asked too.
            running
                .status
                .bundle_lookups
                .iter()
                .for_each(|it| drop(install::bundle(settings, world, namespace, it)));
            Outcome::Waiting
        }
        (None, Err((_, why))) => Outcome::Failed(PREVENTED, why.clone()),
        (None, Ok(group)) => match resolution::choose(&situation, group) {
            Ok((choices, approval)) => ordering::order(&situation, choices, approval, plan),
            Err(outcome) => outcome,
        },
    };
    label(&situation, plan);
    prune(tenant, plan);

    if matches!(outcome, Outcome::Waiting | Outcome::Unpacking(_, None)) {
        let since = world.memory::<BusySince>().map_or(world.now(), |it| it.0);
        plan.remember(BusySince(since));
        let chosen =
            group.ok().and_then(|it| catalogs::parse_duration(it.meta.annotations.get(UNPACK_TIMEOUT)?));
        let (busy_for, limit) = (world.now().since(since), chosen.unwrap_or(settings.unpack_timeout));
        match &mut outcome {
            _ if busy_for < WORTH_TELLING => return plan.wake_at(since.plus(WORTH_TELLING)),
            Outcome::Unpacking(..) if busy_for < limit => plan.wake_at(since.plus(limit)),
            Outcome::Unpacking(_, error) if !limit.is_zero() => {
                *error = Some(format!("the bundles are still being pulled after {} s", limit.as_secs()));
            }
            _ => {}
        }
    }
    situation.members.iter().for_each(|member| status::report(&situation, member, &outcome, plan));
}

impl<'a, 'c> Situation<'a, 'c> {
    fn member(
        &self,
        subscription: &'c Object<Subscription>,
        group: Option<&Object<OperatorGroup>>,
    ) -> Member<'a, 'c> {
        let (tenant, wanted) = (self.tenant, subscription.catalog());
        let catalog = self.catalogs.iter().find(|it| evenkeel_model::Stored::key(it.source) == wanted);
        let mut member =
            Member { subscription, installed: tenant.installed(subscription), catalog, hold: None };
        let fails_forward = group.is_some_and(|it| it.fails_forward());
        let is_under_way = member.installed.is_some_and(|csv| match csv.status.now.phase {
            _ if csv.meta.is_deleting() => true,
            Phase::Succeeded => tenant.predecessor(csv).is_some(),
            phase => !(phase == Phase::Failed && fails_forward),
        });
        let has_failed = member.last_plan(tenant).is_some_and(|it| it.status.phase == PlanPhase::Failed)
            && tenant.csv(&subscription.status.current_csv).is_none();
        member.hold = match catalog.map(|it| &it.state) {
            None => Some(Hold::Fault(
                UNSATISFIABLE,
                format!(
                    "{wanted} does not exist, or cannot be seen from here. Name one in {}.",
                    catalogs::visible_namespaces(self.settings, self.world, self.namespace).join(" or ")
                ),
            )),
            Some(State::Loading) => Some(Hold::Loading),
            Some(State::Failed(_, why)) => {
                Some(Hold::Fault(PREVENTED, format!("{wanted} cannot be read: {why}")))
            }
            Some(State::Ready(_)) => (self.mistake(&member).map(|why| Hold::Fault(UNSATISFIABLE, why)))
                .or((is_under_way || (has_failed && !fails_forward)).then_some(Hold::Unfinished)),
        };
        member
    }

    /// What is wrong with a Subscription, whatever the others ask for.
    fn mistake(&self, member: &Member) -> Option<String> {
        let (spec, loaded) = (&member.subscription.spec, member.catalog?);
        if let Some(Err(why)) = member.subscription.meta.annotations.get(PIN).map(str::parse::<Range>) {
            return Some(format!("{why}. Correct the annotation {PIN}."));
        }
        let package = loaded.snapshot()?.catalog.packages.get(&spec.package);
        if package.is_some_and(|it| spec.channel.is_empty() || it.channel(&spec.channel).is_some()) {
            return None;
        }
        // The resolver has the words, and stops at once.
        let (sources, wants) =
            (vec![resolution::source(loaded)?], vec![Want { source: Some(0), ..member.want() }]);
        let alone = Solve { sources, installed: Vec::new(), wants, board: self.settings.board.clone() };
        alone.run().err().map(|conflict| conflict.to_string())
    }

    /// In the order of the resolver's sources.
    fn ready(&self) -> impl Iterator<Item = &'a Loaded<'c>> + use<'a, 'c> {
        self.catalogs.iter().filter(|it| it.snapshot().is_some())
    }
}

impl<'c> Member<'_, 'c> {
    fn want(&self) -> Want {
        let Object { meta, view: Subscription { spec, .. }, .. } = self.subscription;
        Want {
            name: meta.name.clone(),
            package: spec.package.clone(),
            channel: spec.channel.clone(),
            starting: spec.starting_csv.clone(),
            pin: meta.annotations.get(PIN).and_then(|it| it.parse().ok()),
            ..Want::default()
        }
    }

    fn last_plan(&self, tenant: &Tenant<'c>) -> Option<&'c Object<InstallPlan>> {
        tenant.plan(&self.subscription.status.install_plan_ref.as_ref()?.name)
    }

    fn is_served_by(&self, choice: &Choice) -> bool {
        self.subscription.spec.package == choice.package
    }
}

fn label(situation: &Situation, plan: &mut Plan) {
    for Member { subscription, hold, .. } in &situation.members {
        let label = names::component(&subscription.spec.package, situation.namespace);
        // A mistyped package may make no valid label, and must not hold up the namespace for that.
        let is_known = !matches!(hold, Some(Hold::Loading | Hold::Fault(..)));
        if is_known && !subscription.meta.labels.contains(&label) {
            plan.update(*subscription, json!({"metadata": {"labels": {label: "", MANAGED: "true"}}}));
        }
    }
}

fn prune(tenant: &Tenant, plan: &mut Plan) {
    let is_named = |name: &str| {
        tenant
            .subscriptions
            .iter()
            .any(|it| it.status.install_plan_ref.as_ref().is_some_and(|it| it.name == name))
    };
    for old in
        tenant.plans.iter().rev().skip(PLANS_KEPT).filter(|it| !it.is_running() && !is_named(&it.meta.name))
    {
        plan.delete(*old).if_unchanged();
    }
}
