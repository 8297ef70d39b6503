//! The planner of ClusterVersion `version`.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_model::{Condition, Controller, Identity, Key, Object, Plan, Source, Trigger, View, World};
use evenkeel_version_api::{
    ApiServer, ClusterOperator, ClusterVersion, Effect, FeatureGate, HistoryEntry, Holdup, Infrastructure,
    NAME, Progress, Proxy, Reference, Status,
};
use evenkeel_version_payload::{Order, Payload, Role, Schedule, Selection, Surroundings};
use serde_json::{Value, json};

use crate::admission::{self, Accepted, Admission, Halt, Request};
use crate::capabilities::{self, Vocabulary};
use crate::rollout::{Notes, Rollout};
use crate::updates::Updates;
use crate::{Settings, cluster, conditions, history, upgradeable};

const ACCEPTED: &str = "ReleaseAccepted";

pub struct Planner(pub Arc<Settings>);

/// All that a payload's schedule depends on.
type Basis = (Selection, Surroundings, Order);

/// Only saves work: all of it can be found out again.
#[derive(Clone, Default)]
struct Memory {
    payload: Option<Arc<Payload>>,
    schedule: Option<Arc<(Basis, Schedule)>>,
    notes: Arc<Notes>,
    /// Of `payload`. The status, which has these too, trails while there is work to do.
    spent: BTreeSet<u64>,
    vocabulary: Vocabulary,
    local_version: Option<String>,
}

impl Controller for Planner {
    fn identity(&self) -> Identity {
        crate::identity("cluster-version")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::Always(Key::of::<ClusterVersion>("", NAME))]
    }

    fn views(&self) -> Vec<Source> {
        vec![
            Source::of::<ClusterVersion>(),
            Source::of::<ClusterOperator>(),
            Source::of::<FeatureGate>(),
            Source::of::<Proxy>(),
            Source::of::<Infrastructure>(),
            Source::of::<ApiServer>(),
        ]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let is_served = world.catalog().served(ClusterVersion::KIND).is_some();
        let Some(cluster) = world.at::<ClusterVersion>(key) else {
            if let Some(id) = self.0.fresh_cluster_id.as_ref().filter(|_| is_served) {
                plan.create::<ClusterVersion>("", NAME, json!({"spec": {"clusterID": id}}));
            }
            return;
        };
        let memory = world.memory::<Memory>().cloned().unwrap_or_default();
        let mut pass = Pass { world, settings: &self.0, cluster, status: cluster.status.clone(), memory };
        if pass.run(plan).is_some() && pass.status != cluster.status {
            let [mut old, new] =
                [&cluster.status, &pass.status].map(|it| serde_json::to_value(it).unwrap_or_default());
            // Upstream's definition requires these, even while they are empty.
            for field in ["availableUpdates", "versionHash", "observedGeneration"] {
                old[field] = Value::Null;
            }
            for field in ["image", "version"] {
                old["desired"][field] = Value::Null;
            }
            plan.report(cluster, &old, &new);
        }
        plan.remember(pass.memory);
    }
}

struct Pass<'a, 'c> {
    world: &'a World<'c>,
    settings: &'a Settings,
    cluster: &'c Object<ClusterVersion>,
    status: Status,
    memory: Memory,
}

impl Pass<'_, '_> {
    /// `None` while the current release is being fetched, before which there is nothing to say.
    fn run(&mut self, plan: &mut Plan) -> Option<()> {
        let (world, settings, cluster, now) = (self.world, self.settings, self.cluster, self.world.stamp());
        self.status.observed_generation = cluster.meta.generation;
        let mut progress = Progress::of(&cluster.status).unwrap_or_else(|| Progress {
            image: cluster.status.desired.image.clone(),
            ..Progress::default()
        });
        let current = match cluster.status.history.first().map(|entry| self.current(entry)) {
            Some(Err(Halt::Pending)) => return None,
            Some(Err(Halt::Refused { step, why })) => {
                progress.holdups = vec![unloadable(step, &why, &progress, now)];
                None
            }
            Some(Ok(payload)) => Some(payload),
            None => None,
        };
        let current = current.as_deref();

        self.memory.vocabulary.refresh(world);
        let mut selection = cluster::selection(world, settings, cluster, &cluster.status.desired.version);
        let vocabulary = &self.memory.vocabulary;
        let capabilities = capabilities::Standing::new(
            cluster,
            settings,
            vocabulary,
            current,
            &selection,
            &progress.claimed,
        );
        selection.capabilities = Some(capabilities.enabled.clone());
        let mut faults = admission::faults_of(&cluster.spec);

        let mut deleting = Vec::new();
        if let Some(payload) = current {
            deleting = self.roll_out(plan, payload, &selection, &mut progress);
            capabilities.report(&mut self.status, now);
        }
        Updates { world, settings, spec: &cluster.spec, current }.report(&mut self.status, now);
        upgradeable::report(world, &cluster.spec, &deleting, &mut self.status, now);

        let request = self.request(&mut faults);
        let admission = Admission {
            world,
            settings,
            spec: &cluster.spec,
            status: &self.status,
            current,
            selection: &selection,
        };
        match request.map(|request| (admission.consider(&request), request)) {
            None => self.stay(plan),
            Some((Err(halt), request)) => self.hold(plan, &request, halt),
            Some((Ok(accepted), _)) => {
                let claims = current.map(|current| accepted.payload.claims(current, &selection));
                let claimed = progress.claimed.into_iter().chain(claims.into_iter().flatten()).collect();
                progress = Progress {
                    image: accepted.payload.release.image.clone(),
                    claimed,
                    ..Progress::default()
                };
                self.accept(plan, &accepted);
            }
        }

        match faults.is_empty() {
            true => self.status.conditions.remove("Invalid"),
            false => self.set(
                "Invalid",
                true,
                "InvalidClusterVersion",
                format!("The cluster version is invalid: {}", faults.join("; ")),
            ),
        }
        if self.status.history.is_empty() {
            self.set("Available", false, "", String::new());
            self.set("Failing", false, "", String::new());
            self.set(
                "Progressing",
                false,
                "NoRelease",
                "Waiting for a release: set spec.desiredUpdate".to_owned(),
            );
        } else {
            conditions::report(&mut self.status, &progress, now, plan);
        }
        Some(())
    }

    fn set(&mut self, kind: &str, holds: bool, reason: &str, message: String) {
        self.status.conditions.set(Condition::new(kind, holds, reason, message, self.world.now()));
    }

    fn current(&mut self, entry: &HistoryEntry) -> Result<Arc<Payload>, Halt> {
        let has_version =
            |payload: &Payload| entry.version.is_empty() || payload.release.version == entry.version;
        if let Some(held) =
            self.memory.payload.as_ref().filter(|it| it.release.image == entry.image && has_version(it))
        {
            return Ok(held.clone());
        }
        (self.memory.payload, self.memory.schedule, self.memory.spent) = Default::default();
        let payload = admission::retrieve(self.world, self.settings, &entry.image)?;
        if !has_version(&payload) {
            let why = format!("{} now holds {}, not {}", entry.image, payload.release.version, entry.version);
            return Err(Halt::Refused { step: admission::CHECK_VERSION, why });
        }
        Ok(self.memory.payload.insert(payload).clone())
    }

    /// Returns the objects that are being deleted.
    fn roll_out(
        &mut self,
        plan: &mut Plan,
        payload: &Payload,
        selection: &Selection,
        progress: &mut Progress,
    ) -> Vec<Reference> {
        let order = match self.status.history.iter().position(HistoryEntry::is_completed) {
            None => Order::Install,
            Some(0) => Order::Reconcile,
            Some(_) => Order::Update,
        };
        let basis = (selection.clone(), cluster::surroundings(self.world), order);
        let schedule = self.memory.schedule.take().filter(|held| held.0 == basis).unwrap_or_else(|| {
            let schedule = Schedule::new(payload, &basis.0, &basis.1, order);
            Arc::new((basis, schedule))
        });
        let past_degraded = self.settings.continue_past_degraded;
        let spent = &self.memory.spent | &progress.spent;
        let (survey, notes) =
            Rollout::new(self.world, (payload, &schedule.1, order), past_degraded, &self.memory.notes, spent)
                .walk(plan);
        self.memory.spent.clone_from(&survey.spent);
        (self.memory.schedule, self.memory.notes) = (Some(schedule), Arc::new(notes));
        *progress = conditions::advance(progress, &survey, order == Order::Reconcile, self.world.now());
        if survey.is_complete() {
            history::complete(&mut self.status.history, self.world.stamp());
        }
        survey.deleting
    }

    /// The release that is wanted, if it is not the current one.
    fn request(&mut self, faults: &mut Vec<String>) -> Option<Request> {
        let current = self.cluster.status.history.first();
        let desired = admission::desired(&self.cluster.spec, &self.status);
        let desired = desired.map(|request| request.map_err(|fault| faults.push(fault)).ok());
        let request = match (desired, &self.settings.local) {
            (Some(desired), local) if current.is_some() || local.is_none() => desired?,
            (desired, local) => {
                let force = desired
                    .flatten()
                    .is_some_and(|it| it.force && local.iter().any(|local| local.image == it.image));
                Request { force, ..self.unseen_local()? }
            }
        };
        let is_current = |entry: &HistoryEntry| {
            entry.image == request.image && (request.version.is_empty() || request.version == entry.version)
        };
        (!current.is_some_and(is_current)).then_some(request)
    }

    /// The command line is not changed by an update, so a release that the cluster has had already
    /// is no wish to go back. A folder may hold another version each time.
    fn unseen_local(&mut self) -> Option<Request> {
        let local = self.settings.local.as_ref()?;
        let versions: Vec<_> =
            self.status.history.iter().filter(|it| it.image == local.image).map(|it| &it.version).collect();
        let mut request = Request { image: local.image.clone(), version: String::new(), force: false };
        if versions.is_empty() {
            return Some(request);
        }
        if self.memory.local_version.is_none() && local.folder.is_some() {
            let held = self.memory.payload.clone().filter(|payload| payload.release.image == local.image);
            let payload =
                held.or_else(|| admission::retrieve(self.world, self.settings, &local.image).ok())?;
            self.memory.local_version = Some(payload.release.version.clone());
        }
        request.version = self.memory.local_version.clone()?;
        (!versions.contains(&&request.version)).then_some(request)
    }

    fn stay(&mut self, plan: &mut Plan) {
        let Some(entry) = self.status.history.first() else { return self.status.conditions.remove(ACCEPTED) };
        let (is_complete, message) = (entry.is_completed(), loaded(&entry.version, &entry.image));
        if !self.status.conditions.is_true(ACCEPTED) {
            self.set(ACCEPTED, true, "PayloadLoaded", message);
        }
        let newest = self
            .cluster
            .status
            .available_updates
            .first()
            .filter(|_| self.settings.auto_update && is_complete);
        if let Some(update) = newest {
            let desired = json!({"version": update.version, "image": update.image, "force": null, "architecture": null});
            plan.update(self.cluster, json!({"spec": {"desiredUpdate": desired}}));
        }
    }

    fn hold(&mut self, plan: &mut Plan, Request { image, version, .. }: &Request, halt: Halt) {
        let target = format!("version={version:?} image={image:?}");
        let now = self.world.now();
        let condition = match halt {
            // After a restart, the verdict on the same spec stands until there is a new one.
            Halt::Pending
                if self.cluster.status.observed_generation == self.cluster.meta.generation
                    && self
                        .status
                        .conditions
                        .get(ACCEPTED)
                        .is_some_and(|it| it.message.contains(&target)) =>
            {
                return;
            }
            Halt::Pending => {
                let message = format!("Retrieving and verifying payload {target}");
                plan.event(self.cluster, admission::RETRIEVE, &message);
                Condition {
                    status: "Unknown".to_owned(),
                    ..Condition::new(ACCEPTED, false, admission::RETRIEVE, message, now)
                }
            }
            Halt::Refused { step, why } => {
                let message = format!("Refused {target}: {why}");
                let reason = match step {
                    admission::RETRIEVE => "RetrievePayloadFailed",
                    admission::LOAD => "LoadPayloadFailed",
                    admission::CHECK_VERSION => "VerifyPayloadVersionFailed",
                    _ => "PreconditionBlock",
                };
                plan.warn(self.cluster, reason, &message);
                Condition::new(ACCEPTED, false, step, message, now)
            }
        };
        self.status.conditions.set(condition);
    }

    fn accept(&mut self, plan: &mut Plan, Accepted { payload, verified, risks }: &Accepted) {
        let (release, now) = (&payload.release, self.world.stamp());
        // Nothing of the old release is written any more, and nothing of the new before it is on record.
        plan.actions.clear();
        let entry = HistoryEntry {
            version: release.version.clone(),
            image: release.image.clone(),
            verified: *verified,
            accepted_risks: risks.join("\n"),
            ..HistoryEntry::default()
        };
        if !risks.is_empty() {
            plan.warn(self.cluster, "PreconditionWarn", &entry.accepted_risks);
        }
        if let Some(usurper) = payload.manifests.iter().find(|manifest| manifest.role == Role::Usurper) {
            let message = format!("{} is left out: it would run upstream's operator", usurper.reference());
            plan.event(self.cluster, "OperatorKept", message);
        }
        history::begin(&mut self.status.history, entry, now);
        (self.status.desired, self.status.version_hash) = (release.clone(), payload.hash());
        self.status.available_updates.clear();
        self.status.conditional_updates.clear();
        plan.event(self.cluster, "PayloadLoaded", loaded(&release.version, &release.image));
        self.set(ACCEPTED, true, "PayloadLoaded", loaded(&release.version, &release.image));
    }
}

fn loaded(version: &str, image: &str) -> String {
    format!("Payload loaded version={version:?} image={image:?}")
}

fn unloadable(step: &str, why: &str, progress: &Progress, now: evenkeel_model::Time) -> Holdup {
    let kind = ClusterVersion::KIND;
    let object = Reference {
        group: kind.group.into(),
        kind: kind.name.into(),
        namespace: String::new(),
        name: NAME.into(),
    };
    let reason =
        if step == admission::RETRIEVE { "UpdatePayloadRetrievalFailed" } else { "UpdatePayloadIntegrity" };
    Holdup {
        level: String::new(),
        since: progress.holdups.iter().find(|it| it.object == object).map_or(now, |it| it.since),
        object,
        effect: Effect::Fail,
        reason: reason.to_owned(),
        message: format!("cannot load its current release: {why}"),
    }
}
