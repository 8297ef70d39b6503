//! The metrics that OpenShift's alerts, dashboards and telemetry read, under upstream's names.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_model::{
    Conditions, Controller, Identity, Key, Object, Plan, Time, Topic, Trigger, Urgency, World,
};
use evenkeel_version_api::{ClusterOperator, ClusterVersion, Effect, HistoryEntry, NAME, Progress};
use evenkeel_version_sources::{Post, Posted, Url, shown};

use crate::Settings;
use crate::cluster::{CONFIG, config_map};

pub struct Metrics(pub Arc<Settings>);

/// By operator and condition: its last status, and how often that has changed.
#[derive(Clone, Default)]
struct Transitions(BTreeMap<(String, String), (String, i64)>);

/// Lines by the name of their gauge.
#[derive(Default)]
struct Samples(BTreeMap<&'static str, String>);

impl Samples {
    fn add(&mut self, gauge: &'static str, labels: &[(&str, &str)], value: impl TryInto<i64>) {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> =
            labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escaped(text))).collect();
        let line = format!("{gauge}{{{}}} {}\n", labels.join(","), value.try_into().unwrap_or(i64::MAX));
        self.0.entry(gauge).or_default().push_str(&line);
    }

    fn operator(&mut self, name: &str, version: &str, conditions: &Conditions) {
        let reason = conditions.get("Available").map_or("NoAvailableCondition", |it| &it.reason);
        let labels = [("name", name), ("reason", reason), ("version", version)];
        self.add("cluster_operator_up", &labels, conditions.is_true("Available"));
        for condition in
            conditions.0.iter().filter(|it| it.status != "Unknown" && it.kind != Progress::CONDITION)
        {
            let labels = [("condition", &*condition.kind), ("name", name), ("reason", &condition.reason)];
            self.add("cluster_operator_conditions", &labels, condition.is_true());
        }
    }

    fn versions(&mut self, cluster: &Object<ClusterVersion>, built: Option<Time>) {
        let status = &cluster.status;
        let mut completed = status.history.iter().filter(|entry| entry.is_completed());
        let (last, before) = (completed.next(), completed.next());
        let mut add =
            |kind, (version, image): (&str, &str), from: Option<&HistoryEntry>, at: Option<Time>| {
                let from = from.map_or("", |entry| &entry.version);
                let labels = [("from_version", from), ("image", image), ("type", kind), ("version", version)];
                self.add("cluster_version", &labels, at.map_or(0, Time::as_second));
            };
        let (current, created) =
            ((&*status.desired.version, &*status.desired.image), Some(cluster.meta.created));
        add("current", current, last, built);
        add("cluster", current, last.and(status.history.last()), created);
        if let Some(first) = status.history.last() {
            add("initial", (&first.version, &first.image), None, created);
        }
        if let Some(last) = last {
            add("completed", (&last.version, &last.image), before, last.completion_time);
        }
        if let Some(newest) = status.history.first().filter(|entry| !entry.is_completed()) {
            add("updating", (&newest.version, &newest.image), last, newest.started_time);
        }
        let desired = cluster.spec.desired_update.as_ref().map(|it| (&*it.version, &*it.image));
        let desired =
            desired.filter(
                |(version, image)| if image.is_empty() { *version != current.0 } else { *image != current.1 },
            );
        if let Some(desired) = desired {
            add(
                "desired",
                desired,
                last,
                status.conditions.0.iter().filter_map(|it| it.last_transition_time).max(),
            );
        }
        if let Some(failing) = status.conditions.get("Failing").filter(|it| it.is_true()) {
            add("failure", desired.unwrap_or(current), last, failing.last_transition_time);
        }
    }

    fn release(&mut self, cluster: &ClusterVersion, settings: &Settings) {
        let (spec, status) = (&cluster.spec, &cluster.status);
        self.operator(NAME, status.last_completed().map_or("", |entry| &entry.version), &status.conditions);
        if !spec.upstream.is_empty() || status.conditions.is_true("RetrievedUpdates") {
            let upstream = [&settings.update_service, &spec.upstream].into_iter().find(|it| !it.is_empty());
            let upstream = upstream.map(|it| Url::parse(it).map(|url| shown(&url)).unwrap_or_default());
            let labels =
                [("channel", &*spec.channel), ("upstream", upstream.as_deref().unwrap_or("<default>"))];
            self.add("cluster_version_available_updates", &labels, status.available_updates.len());
        }
        for name in &status.capabilities.known_capabilities {
            self.add(
                "cluster_version_capability",
                &[("name", name)],
                status.capabilities.enabled_capabilities.contains(name),
            );
        }
        for update in &status.conditional_updates {
            for it in &update.conditions.0 {
                let labels = [
                    ("condition", &*it.kind),
                    ("reason", &it.reason),
                    ("status", &it.status),
                    ("version", &update.release.version),
                ];
                let since = it.last_transition_time.map_or(0, Time::as_second);
                self.add("cluster_version_conditional_update_condition_seconds", &labels, since);
            }
        }
        let (progress, version) = (Progress::of(status).unwrap_or_default(), &*status.desired.version);
        let errors = progress.holdups.iter().filter(|it| it.effect != Effect::Wait).count();
        self.add("cluster_operator_payload_errors", &[("version", version)], errors);
    }
}

impl Controller for Metrics {
    fn identity(&self) -> Identity {
        crate::identity("cluster-version-metrics")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::matching::<ClusterVersion>(|cluster| cluster.meta.name == NAME)]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(cluster) = world.at::<ClusterVersion>(key) else { return };
        let (mut samples, mut transitions) = (Samples::default(), Transitions::default());
        let payload = cluster
            .status
            .history
            .first()
            .and_then(|it| crate::admission::retrieve(world, &self.0, &it.image).ok());
        let built = payload.as_ref().and_then(|it| serde_json::from_value(it.created.as_str().into()).ok());
        samples.versions(cluster, built);
        samples.release(cluster, &self.0);
        let (done, total) = Progress::of(&cluster.status).map(|it| it.count()).unwrap_or_else(|| {
            let mut selection =
                crate::cluster::selection(world, &self.0, cluster, &cluster.status.desired.version);
            selection.capabilities =
                Some(cluster.status.capabilities.enabled_capabilities.iter().cloned().collect());
            let total = payload.map_or(0, |payload| payload.included(&selection).count());
            (total, total)
        });
        for (kind, count) in [("applied", done), ("pending", total.saturating_sub(done))] {
            samples.add(
                "cluster_version_payload",
                &[("type", kind), ("version", &cluster.status.desired.version)],
                count,
            );
        }
        for operator in world.list_all::<ClusterOperator>() {
            let (name, status) = (&operator.meta.name, &operator.status);
            samples.operator(name, status.version_of("operator").unwrap_or_default(), &status.conditions);
            for condition in &status.conditions.0 {
                let id = (name.clone(), condition.kind.clone());
                let earlier = world.memory::<Transitions>().and_then(|earlier| earlier.0.get(&id));
                let count = earlier.map_or(0, |(was, count)| count + i64::from(*was != condition.status));
                samples.add(
                    "cluster_operator_condition_transitions",
                    &[("condition", &id.1), ("name", name)],
                    count,
                );
                transitions.0.insert(id, (condition.status.clone(), count));
            }
        }
        let installers =
            [("openshift-install", "openshift-install"), ("openshift-install-manifests", "other")];
        let installer = installers.into_iter().find_map(|(name, kind)| {
            config_map(world, CONFIG, name).ok().filter(|map| !map.is_null()).map(|map| (map, kind))
        });
        let (map, kind) = installer.unwrap_or_default();
        let field =
            |name: &str| map["data"][name].as_str().unwrap_or(if kind.is_empty() { "" } else { "<missing>" });
        samples.add(
            "cluster_installer",
            &[("invoker", field("invoker")), ("type", kind), ("version", field("version"))],
            1,
        );

        let text: String =
            samples.0.iter().map(|(gauge, lines)| format!("# TYPE {gauge} gauge\n{lines}")).collect();
        let board = || self.0.board.clone();
        if world.probe(Posted(board())).and_then(Result::ok) != Some(&Topic::of(&text)) {
            plan.perform(cluster, Post(board(), text)).outdates(Posted(board())).urgency(Urgency::Status);
        }
        plan.remember(transitions);
    }
}
