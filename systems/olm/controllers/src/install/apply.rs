//! Carrying out a plan's steps: first the CRDs, then the CSVs, then what those own.

use std::collections::HashSet;

use evenkeel_managed::{Blueprint, Desired};
use evenkeel_model::{Key, Object, Stored, View, World};
use evenkeel_olm_api::marks::{COMPONENT, COPIED_FROM, GENERATED_BY, MANAGED, PROPERTIES};
use evenkeel_olm_api::{Csv, CsvCopy, CsvSpec, InstallPlan, Step, StepResource, StepStatus, Subscription};
use evenkeel_olm_catalog::{Operator, Property};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::groups::Group;
use crate::kinds::{self, CRD, items};
use crate::tenant::Tenant;
use crate::works::Works;
use crate::{csv, names};

pub struct Job<'a, 'c> {
    pub plan: &'c Object<InstallPlan>,
    pub tenant: &'a Tenant<'c>,
    pub group: &'a Group<'c>,
    pub global_namespace: &'a str,
    /// One for each step.
    pub objects: &'a [Value],
}

#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub status: StepStatus,
    was_absent: bool,
}

impl Mark {
    pub fn new(status: StepStatus) -> Self {
        Self { status, was_absent: status == StepStatus::WaitingForApi }
    }

    pub fn is_done(self) -> bool {
        matches!(self.status, StepStatus::Present | StepStatus::Created | StepStatus::NotCreated)
    }
}

pub fn package_of(csv: &Value) -> String {
    let properties =
        Property::from_annotation(csv["metadata"]["annotations"][PROPERTIES].as_str().unwrap_or_default());
    Operator::new("", &properties.unwrap_or_default()).package
}

/// Whether a new CRD would be in a group of Kubernetes, of OLM or of another server. The roles that
/// are made for it would then be rights over something else.
fn is_reserved(world: &World, definition: &str) -> bool {
    let group = definition.split_once('.').unwrap_or_default().1;
    let domains = ["k8s.io", "kubernetes.io", "openshift.io", evenkeel_olm_api::GROUP];
    domains.iter().any(|domain| definition.ends_with(&format!(".{domain}")))
        || world.catalog().resources().iter().any(|it| it.aggregated && it.kind.group == group)
}

impl<'c> Job<'_, 'c> {
    pub fn run(&self, works: &mut Works<'_, 'c>, marks: &mut [Mark]) {
        let steps = &self.plan.status.steps;
        let stage_of = |step: &Step| {
            [CRD.name, Csv::KIND.name].iter().position(|it| *it == step.resource.kind).unwrap_or(2)
        };
        let mut begun = HashSet::new();
        for stage in 0..3 {
            for ((step, object), mark) in steps.iter().zip(self.objects).zip(&mut *marks) {
                // Two bundles may hold the same object. They take turns.
                if stage_of(step) == stage && !mark.is_done() {
                    if begun.contains(&(&step.resource.kind, &step.resource.name)) {
                        works.is_busy = true;
                        continue;
                    }
                    self.take(works, step, object, mark);
                    begun.extend((!mark.is_done()).then_some((&step.resource.kind, &step.resource.name)));
                }
            }
            if works.is_busy || works.trouble.is_some() {
                return;
            }
        }
    }

    fn take(&self, works: &mut Works<'_, 'c>, step: &Step, object: &Value, mark: &mut Mark) {
        let (world, namespace, resource) = (works.world, &*self.plan.meta.namespace, &step.resource);
        let mut resources = world.catalog().resources().iter().map(|it| it.kind);
        let name = if resource.kind == "BundleSecret" { "Secret" } else { &resource.kind };
        let kind = resources
            .find(|it| (it.name, it.group, it.version) == (name, &resource.group, &resource.version));
        let Some(kind) = kind.filter(|_| !object.is_null()) else {
            if step.optional || object.is_null() {
                mark.status = StepStatus::NotCreated;
            } else {
                let why =
                    Blueprint::new(object.clone()).and_then(|it| it.place(world.catalog(), namespace)).err();
                works.fail(
                    &self.plan.key(),
                    format!("{}: {}", resource.name, why.map(|it| it.to_string()).unwrap_or_default()),
                );
            }
            return;
        };
        let key = Key::new(kind, namespace, &resource.name);
        let live = match kind == Csv::KIND {
            true => self.tenant.csv(&key.name).map(|it| it as &dyn Stored),
            false => world.versioned(&key).ok().flatten(),
        };
        if live.is_none() {
            *mark = Mark { status: StepStatus::NotPresent, was_absent: true };
        }
        works.act_as(self.user_for(world, step));

        let is_there = if mark.status == StepStatus::WaitingForApi {
            true
        } else if kind == Csv::KIND || kind == Subscription::KIND {
            // Neither is ever overwritten, and a CSV's annotations end up on its pods.
            if live.is_none() {
                if kind == Csv::KIND
                    && let Some(copy) = world.at::<CsvCopy>(&key)
                {
                    let home = copy.meta.labels.get(COPIED_FROM).unwrap_or_default();
                    return works.fail(&key, format!("it runs in {home}, and already serves this namespace"));
                }
                let body =
                    Desired::new(kind, namespace, &key.name, self.body(world, step, object, &key, None))
                        .body();
                works.write(&key, |plan| {
                    if kind == Csv::KIND {
                        plan.create::<Csv>(namespace, &key.name, body)
                    } else {
                        plan.create_at(&key, body)
                    };
                });
            }
            live.is_some()
        } else if kind.namespaced && self.tenant.csv(&step.resolving).is_none() {
            return works.fail(&key, format!("its owner {} has been deleted", step.resolving));
        } else {
            works
                .ensure(&Desired::new(kind, namespace, &key.name, self.body(world, step, object, &key, live)))
                .is_some()
        };
        if is_there {
            let spec = &object["spec"];
            let text = |value: &'_ Value| value.as_str().unwrap_or_default().to_owned();
            let is_unserved = |version: &Value| {
                version["served"] == true
                    && !kinds::serves(
                        world,
                        &text(&spec["group"]),
                        &text(&version["name"]),
                        &text(&spec["names"]["kind"]),
                    )
            };
            mark.status = match mark.was_absent {
                _ if kind == CRD && items(&spec["versions"]).iter().any(is_unserved) => {
                    StepStatus::WaitingForApi
                }
                true => StepStatus::Created,
                false => StepStatus::Present,
            };
        }
    }

    /// Whose rights a step is taken with. Upstream writes every CRD with its own, so an account is
    /// usually given none on them. That is kept for the CRDs that are the operator's own.
    pub fn user_for(&self, world: &World, step: &Step) -> Option<&str> {
        let (user, StepResource { kind, name, source_namespace, .. }) =
            (self.group.user.as_deref()?, &step.resource);
        if kind != CRD.name {
            return Some(user);
        }
        // A catalog of the tenant's own can give a package any name.
        let (package, is_vetted) = (self.package(&step.resolving), source_namespace == self.global_namespace);
        let is_own = match world.metadata(&Key::new(CRD, "", name)) {
            Ok(None) => is_vetted || !is_reserved(world, name),
            Ok(Some(live)) if is_vetted => {
                names::components(live.meta()).any(|it| it.starts_with(&format!("{COMPONENT}{package}.")))
            }
            Ok(Some(live)) => names::proof(&package, &self.plan.meta.namespace)
                .is_some_and(|label| names::components(live.meta()).eq([&*label])),
            Err(_) => false,
        };
        (!is_own).then_some(user)
    }

    fn csv_object(&self, name: &str) -> &Value {
        let mut all = self.objects.iter();
        all.find(|it| it["kind"] == Csv::KIND.name && it["metadata"]["name"] == name).unwrap_or(&Value::Null)
    }

    fn package(&self, csv: &str) -> String {
        package_of(self.csv_object(csv))
    }

    fn body(
        &self,
        world: &World,
        step: &Step,
        object: &Value,
        key: &Key,
        live: Option<&dyn Stored>,
    ) -> Value {
        let (mut body, package) = (object.clone(), self.package(&step.resolving));
        let mut labels = names::labels([(MANAGED, "true")]);
        labels.extend(
            (!package.is_empty())
                .then(|| (names::component(&package, &self.plan.meta.namespace), String::new())),
        );
        // A CRD or a ClusterRole may be part of operators in several namespaces.
        labels.extend(names::labels(
            live.into_iter().flat_map(|it| names::components(it.meta())).map(|it| (it, "")),
        ));
        let mut metadata = json!({"labels": labels, "namespace": null, "ownerReferences": null});
        if key.kind == Csv::KIND {
            let spec = CsvSpec::deserialize(&object["spec"]).unwrap_or_default();
            json_patch::merge(&mut body, &json!({"metadata": csv::metadata(&spec, Some(self.group))}));
            metadata["labels"][COPIED_FROM] = Value::Null;
            metadata["finalizers"] = json!([evenkeel_olm_api::marks::CLEANUP_FINALIZER]);
        } else if key.kind == Subscription::KIND {
            metadata["annotations"] = json!({GENERATED_BY: self.plan.meta.name});
        } else if key.kind == CRD {
            // The CSVs' planners set it, and half of a conversion is not valid, so it stays as it is.
            let new = CsvSpec::deserialize(&self.csv_object(&step.resolving)["spec"]).unwrap_or_default();
            let is_ending = object["spec"]["conversion"]["strategy"] != "Webhook"
                && self.tenant.csvs.iter().any(|it| it.spec.converts(&key.name));
            if new.converts(&key.name) || is_ending {
                let old =
                    world.document::<csv::Converted>(key).ok().flatten().unwrap_or_default().spec.conversion;
                let kept = Some(old).filter(|it| it["strategy"] == "Webhook");
                for conversion in [None, kept] {
                    json_patch::merge(&mut body, &json!({"spec": {"conversion": conversion}}));
                }
            }
        } else if key.kind.namespaced {
            // The CSV that is replaced keeps its share, in case the new one is deleted.
            let is_owner = |csv: &&&Object<Csv>| {
                csv.meta.name == step.resolving
                    || live.is_some_and(|it| it.meta().owners.iter().any(|owner| owner.uid == csv.meta.uid))
            };
            metadata["ownerReferences"] =
                self.tenant.csvs.iter().filter(is_owner).map(|it| json!(names::reference(*it))).collect();
        }
        json_patch::merge(&mut body, &json!({"metadata": metadata}));
        body
    }
}
