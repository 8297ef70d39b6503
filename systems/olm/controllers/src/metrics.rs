//! Upstream's metrics, under its names.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use evenkeel_model::{Key, Plan, World};
use evenkeel_olm_api::{CatalogSource, Csv, InstallPlan, Phase, READY, Subscription};
use evenkeel_olm_sources::Post;
use serde_json::json;

use crate::Settings;

#[derive(Default)]
struct Counts {
    replacing: HashSet<String>,
    upgrades: usize,
    /// By UID: a Subscription's last version, and how many have been seen.
    versions: HashMap<String, (String, usize)>,
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn family(&mut self, name: &str, kind: &str) -> &mut Self {
        writeln!(self.0, "# TYPE {name} {kind}").ok();
        self
    }

    fn sample(&mut self, name: &str, labels: &[(&str, &str)], value: usize) {
        let quoted = |text: &str| json!(text.replace(char::is_control, " "));
        let labels: Vec<_> = labels.iter().map(|(label, text)| format!("{label}={}", quoted(text))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        writeln!(self.0, "{name}{labels} {value}").ok();
    }
}

pub fn plan(settings: &Settings, world: &World, _: &Key, plan: &mut Plan) {
    let (csvs, subscriptions) = (world.list_all::<Csv>(), world.list_all::<Subscription>());
    let (catalogs, plans) = (world.list_all::<CatalogSource>(), world.list_all::<InstallPlan>());
    let (nothing, mut page, mut counts) = (Counts::default(), Page::default(), Counts::default());
    let before = world.memory::<Counts>().unwrap_or(&nothing);
    let replacing =
        csvs.iter().filter(|it| matches!(it.status.now.phase, Phase::Replacing | Phase::Deleting));
    counts.replacing = replacing.map(|it| it.meta.uid.clone()).collect();
    counts.upgrades = before.upgrades + counts.replacing.difference(&before.replacing).count();

    for (name, value) in [
        ("csv_count", csvs.len()),
        ("subscription_count", subscriptions.len()),
        ("install_plan_count", plans.len()),
        ("catalog_source_count", catalogs.len()),
    ] {
        page.family(name, "gauge").sample(name, &[], value);
    }
    // OpenMetrics would have a counter's name end in _total.
    page.family("csv_upgrade_count", "unknown").sample("csv_upgrade_count", &[], counts.upgrades);
    for (name, lists_healthy) in [("csv_succeeded", true), ("csv_abnormal", false)] {
        page.family(name, "gauge");
        for csv in &csvs {
            let (phase, is_well) =
                (format!("{:?}", csv.status.now.phase), csv.status.now.phase == Phase::Succeeded);
            let own = [
                ("namespace", &*csv.meta.namespace),
                ("name", &csv.meta.name),
                ("version", &csv.spec.version),
            ];
            if lists_healthy {
                page.sample(name, &own, is_well.into());
            } else if !is_well {
                page.sample(
                    name,
                    &[&own[..], &[("phase", &phase), ("reason", &csv.status.now.reason)]].concat(),
                    1,
                );
            }
        }
    }
    page.family("catalogsource_ready", "gauge");
    for catalog in &catalogs {
        let labels = [("namespace", &*catalog.meta.namespace), ("name", &catalog.meta.name)];
        page.sample("catalogsource_ready", &labels, (catalog.status.state() == READY).into());
    }
    page.family("subscription_sync", "counter");
    for subscription in &subscriptions {
        let (meta, spec) = (&subscription.meta, &subscription.spec);
        let seen = before
            .versions
            .get(&meta.uid)
            .map_or(1, |(version, count)| count + usize::from(*version != meta.resource_version));
        counts.versions.insert(meta.uid.clone(), (meta.resource_version.clone(), seen));
        let approval = format!("{:?}", spec.install_plan_approval);
        let labels = [
            ("namespace", &*meta.namespace),
            ("name", &meta.name),
            ("installed", &subscription.status.installed_csv),
            ("channel", &spec.channel),
            ("package", &spec.package),
            ("approval", &approval),
        ];
        page.sample("subscription_sync_total", &labels, seen);
    }
    if !world.is_incomplete() {
        world.poll(Post {
            board: settings.board.clone(),
            value: page.0,
            place: |notes, text| notes.metrics = text,
        });
    }
    plan.remember(counts);
}
