//! Plays a release's operators: each reports the version of its Deployment as soon as that changes.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, Sender};

use serde_json::json;

use super::payload::{OPERATOR, VERSION};
use crate::{Api, Watch, eventually};

enum News {
    Deployed { operator: String, version: String },
    Held(String),
    Freed(String),
}

/// They stop when this is dropped.
pub struct Operators {
    news: Sender<News>,
    _watch: Watch,
}

impl Operators {
    pub fn play(api: &Api) -> Self {
        let (news, inbox) = mpsc::channel();
        let (api, watcher) = (api.all_namespaces(), news.clone());
        let earlier: HashSet<_> =
            api.list("deployments", "").iter().map(|it| it["metadata"]["uid"].clone()).collect();
        let watch = api.watch("deployments", move |change| {
            let metadata = &change.object["metadata"];
            let annotation = |name| metadata["annotations"][name].as_str().map(String::from);
            if let Some((operator, version)) = annotation(OPERATOR).zip(annotation(VERSION))
                && !earlier.contains(&metadata["uid"])
            {
                let _ = watcher.send(News::Deployed { operator, version });
            }
        });
        std::thread::spawn(move || {
            let (mut deployed, mut reported, mut held) = (HashMap::new(), HashMap::new(), HashSet::new());
            for item in inbox {
                match item {
                    News::Deployed { operator, version } => drop(deployed.insert(operator, version)),
                    News::Held(operator) => drop(held.insert(operator)),
                    News::Freed(operator) => drop(held.remove(&operator)),
                }
                for (operator, version) in deployed.iter().filter(|(operator, _)| !held.contains(*operator)) {
                    if reported.insert(operator.clone(), version.clone()).as_ref() != Some(version) {
                        Self::report(&api, operator, version, None);
                    }
                }
            }
        });
        Self { news, _watch: watch }
    }

    /// The operator reports nothing until it is freed.
    pub fn hold(&self, operator: &str) {
        self.news.send(News::Held(operator.into())).expect("the operators");
    }

    pub fn free(&self, operator: &str) {
        self.news.send(News::Freed(operator.into())).expect("the operators");
    }

    /// Says that an operator is available at a version, and degraded if there is a cause.
    #[track_caller]
    pub fn report(api: &Api, operator: &str, version: &str, degraded: Option<&str>) {
        let condition = |kind, holds, message| {
            let status = if holds { "True" } else { "False" };
            json!({"type": kind, "status": status, "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z"})
        };
        let status = json!({"status": {
            "versions": [{"name": "operator", "version": version}],
            "conditions": [condition("Available", true, None), condition("Degraded", degraded.is_some(), degraded)],
        }});
        let path = format!("{operator}/status");
        eventually(operator, || api.try_patch("clusteroperators", &path, status.clone()).is_success());
    }
}
