//! What lets the API server call an operator: a Service, a certificate, and the registrations of
//! its webhooks and API services.

use evenkeel_managed::Desired;
use evenkeel_model::{Key, Kind, Stored, View, changes_at};
use evenkeel_olm_api::marks::MANAGED;
use evenkeel_olm_api::{ApiDescription, Csv, DeploymentSpec, Phase, Webhook};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, removal};
use crate::certificates::{self, Issued};
use crate::kinds::{API_SERVICE, CRD, MUTATING, SERVICE, VALIDATING};
use crate::names;
use crate::rbac::{self, Binding, ClusterBinding, ClusterRole, Party, Role};
use crate::works::Works;

const WEBHOOK_NAME: &str = "olm.webhook-description-generate-name";

/// What one of a CSV's Deployments serves.
pub struct Endpoints<'a, 'c> {
    context: &'a Context<'a, 'c>,
    deployment: &'c DeploymentSpec,
    service: Key,
    webhooks: Vec<&'c Webhook>,
    apis: Vec<&'c ApiDescription>,
}

fn port(declared: i64) -> i64 {
    if declared > 0 { declared } else { 443 }
}

/// A CRD's `spec.conversion`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Converted {
    pub spec: Conversion,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Conversion {
    pub conversion: Value,
}

impl<'a, 'c> Endpoints<'a, 'c> {
    pub fn of(context: &'a Context<'a, 'c>, deployment: &'c DeploymentSpec) -> Option<Self> {
        let (csv, name) = (context.csv, &deployment.name);
        let webhooks: Vec<_> = csv.spec.webhooks.iter().filter(|it| it.deployment_name == *name).collect();
        let apis: Vec<_> =
            csv.spec.api_services.owned.iter().filter(|it| it.deployment_name == *name).collect();
        let service = Key::new(SERVICE, &csv.meta.namespace, &names::service_of(name));
        (webhooks.len() + apis.len() > 0).then_some(Self { context, deployment, service, webhooks, apis })
    }

    /// What the Deployment needs before it starts.
    pub fn prepare(&self, works: &mut Works) -> Option<Issued> {
        let (csv, Key { namespace, name, .. }) = (self.context.csv, &self.service);
        let mut labels = names::labels(names::components(&csv.meta).map(|it| (it, "")));
        labels.insert(MANAGED.to_owned(), "true".to_owned());
        let issued = certificates::keep(works, &self.service, &labels, Some(names::reference(csv)));

        let mut ports: Vec<Value> = Vec::new();
        let apis = self.apis.iter().map(|it| (port(it.container_port), &Value::Null));
        for (port, target) in
            apis.chain(self.webhooks.iter().map(|it| (port(it.container_port), &it.target_port)))
        {
            let target = if target.is_null() { port.into() } else { target.clone() };
            if ports.iter().all(|it| it["port"] != port) {
                ports.push(json!({"name": port.to_string(), "port": port, "targetPort": target}));
            }
        }
        let metadata = json!({"labels": labels, "ownerReferences": [names::reference(csv)]});
        let spec = json!({"ports": ports, "selector": self.deployment.spec["selector"]["matchLabels"]});
        works.ensure(&Desired::new(SERVICE, namespace, name, json!({"metadata": metadata, "spec": spec})));

        let account = self.deployment.spec["template"]["spec"]["serviceAccountName"]
            .as_str()
            .filter(|it| !it.is_empty());
        let (account, secret) =
            ([rbac::account(namespace, account.unwrap_or("default"))], format!("{name}-cert"));
        let rules = json!([{"verbs": ["get"], "apiGroups": [""], "resources": ["secrets"], "resourceNames": [secret]}]);
        works.ensure(&Desired::new(
            Role::KIND,
            namespace,
            &secret,
            json!({"metadata": metadata, "rules": rules}),
        ));
        works.ensure(&Desired::new(
            Binding::KIND,
            namespace,
            &secret,
            rbac::binding(&metadata, Role::KIND, &secret, &account),
        ));
        self.delegate::<true>(
            works,
            "system:auth-delegator",
            (ClusterRole::KIND, "system:auth-delegator"),
            &account,
        );
        self.delegate::<false>(
            works,
            "auth-reader",
            (Role::KIND, "extension-apiserver-authentication-reader"),
            &account,
        );
        issued
    }

    /// Lets the operator ask the API server who its callers are.
    fn delegate<const CLUSTER: bool>(
        &self,
        works: &mut Works,
        suffix: &str,
        role: (Kind, &str),
        account: &[Party],
    ) {
        let (namespace, mut name) = (&self.service.namespace, format!("{}-{suffix}", self.service.name));
        // Upstream's name is the same for the operator in every namespace.
        let live = works.world.get::<rbac::AnyBinding<CLUSTER>>("kube-system", &name);
        if live.is_some_and(|it| it.subjects.iter().any(|subject| subject.namespace != *namespace)) {
            name = format!("{name}-{namespace}");
        }
        let body =
            rbac::binding(&json!({"labels": names::labels_under(self.context.csv)}), role.0, role.1, account);
        works.ensure(&Desired::new(
            if CLUSTER { ClusterBinding::KIND } else { Binding::KIND },
            "kube-system",
            &name,
            body,
        ));
    }

    pub fn register(&self, works: &mut Works, issued: &Issued) {
        for webhook in &self.webhooks {
            let service = json!({
                "namespace": self.service.namespace, "name": self.service.name, "port": port(webhook.container_port),
                "path": webhook.webhook_path.as_deref().or((webhook.kind == "ConversionWebhook").then_some("/")),
            });
            let client = json!({"service": service, "caBundle": issued.bundle});
            match webhook.kind.as_str() {
                "ValidatingAdmissionWebhook" => self.admit(works, VALIDATING, webhook, &client),
                "MutatingAdmissionWebhook" => self.admit(works, MUTATING, webhook, &client),
                _ => webhook.conversion_crds.iter().for_each(|name| convert(works, name, webhook, &client)),
            }
        }
        let mut seen = std::collections::HashSet::new();
        for api in self.apis.iter().filter(|it| seen.insert(it.api_service_name())) {
            let key = Key::new(API_SERVICE, "", &api.api_service_name());
            if works.world.metadata(&key).ok().flatten().is_some_and(|it| !self.is_inherited(it, true)) {
                works.fail(&key, "it exists, and belongs to something else");
                continue;
            }
            let body = api_service(
                api,
                &self.service,
                port(api.container_port),
                issued,
                &names::labels_under(self.context.csv),
            );
            works.ensure(&body);
        }
    }

    /// Whether it is labelled as this CSV's, or as that of one which it replaces.
    fn is_inherited(&self, object: &dyn Stored, takes_orphans: bool) -> bool {
        let Context { csv, tenant, .. } = *self.context;
        let owner = names::labelled_owner(object.meta(), Csv::KIND)
            .filter(|(namespace, _)| *namespace == csv.meta.namespace);
        owner.is_some_and(|(_, name)| {
            tenant.csv(name).map_or(takes_orphans, |owner| tenant.are_kin(owner, csv))
        })
    }

    /// An update takes over the old configuration, so that there are never two with different authorities.
    fn admit(&self, works: &mut Works, kind: Kind, webhook: &Webhook, client: &Value) {
        let (csv, title) = (self.context.csv, &webhook.generate_name);
        let label = label_of(webhook);
        let mut all = works.world.metadata_in(kind, "").unwrap_or_default().into_iter();
        let live =
            all.find(|it| it.meta().labels.get(WEBHOOK_NAME) == Some(label) && self.is_inherited(*it, false));
        let fresh = || format!("{title}-{}", names::suffix(&(&csv.meta.namespace, &csv.meta.name)));
        let mut labels = names::labels_under(csv);
        labels.insert(WEBHOOK_NAME.to_owned(), label.to_owned());
        let body = json!({"metadata": {"labels": labels}, "webhooks": [{
            "name": title, "clientConfig": client, "rules": webhook.rules,
            "namespaceSelector": self.context.group.selector(), "objectSelector": webhook.object_selector,
            "failurePolicy": webhook.failure_policy, "matchPolicy": webhook.match_policy,
            "sideEffects": webhook.side_effects, "timeoutSeconds": webhook.timeout_seconds,
            "admissionReviewVersions": webhook.admission_review_versions,
            "reinvocationPolicy": webhook.reinvocation_policy.as_ref().filter(|_| kind == MUTATING),
        }]});
        works.ensure(&Desired::new(kind, "", &live.map_or_else(fresh, |it| it.meta().name.clone()), body));
    }
}

fn label_of(webhook: &Webhook) -> &str {
    let title = &webhook.generate_name;
    title[..title.floor_char_boundary(63)].trim_end_matches(['.', '-'])
}

/// Ends the calls to webhooks that the CSV, or the one that it replaces, had and it no longer has.
pub fn withdraw(context: &Context, works: &mut Works) {
    let Context { world, csv, tenant, .. } = *context;
    let old = tenant.predecessor(csv).filter(|it| it.status.now.phase == Phase::Replacing);
    let before = works.plan.actions.len();
    for (kind, name) in [(VALIDATING, "ValidatingAdmissionWebhook"), (MUTATING, "MutatingAdmissionWebhook")] {
        for live in world.metadata_in(kind, "").unwrap_or_default() {
            let (meta, label) = (live.meta(), live.meta().labels.get(WEBHOOK_NAME));
            let is_dropped =
                csv.spec.webhooks.iter().all(|it| it.kind != name || Some(label_of(it)) != label);
            let is_ours = old.into_iter().chain([csv]).any(|it| names::belongs_to(meta, it));
            if is_ours && label.is_some() && is_dropped && !meta.is_deleting() {
                works.plan.delete(live).if_unchanged();
            }
        }
    }
    for name in old.iter().flat_map(|it| it.spec.converted()).filter(|it| !csv.spec.converts(it)) {
        removal::stop_converting(world, csv, name, &mut works.plan);
    }
    if works.plan.actions.len() > before {
        works.plan.confirm_object(csv);
    }
}

pub fn api_service(
    api: &ApiDescription,
    service: &Key,
    port: i64,
    issued: &Issued,
    labels: &names::Labels,
) -> Desired {
    let spec = json!({
        "group": api.group, "version": api.version, "groupPriorityMinimum": 2000, "versionPriority": 15,
        "service": {"namespace": service.namespace, "name": service.name, "port": port}, "caBundle": issued.bundle,
    });
    Desired::new(
        API_SERVICE,
        "",
        &api.api_service_name(),
        json!({"metadata": {"labels": labels}, "spec": spec}),
    )
}

fn convert(works: &mut Works, name: &str, webhook: &Webhook, client: &Value) {
    let (world, key) = (works.world, Key::new(CRD, "", name));
    let Some((Ok(Some(old)), live)) =
        world.poll_document::<Converted>(&key).zip(world.versioned(&key).ok().flatten())
    else {
        return works.is_busy = true;
    };
    let webhook =
        json!({"clientConfig": client, "conversionReviewVersions": webhook.admission_review_versions});
    let new = json!({"strategy": "Webhook", "webhook": webhook});
    if old.spec.conversion != new {
        works.write(&key, |plan| {
            _ = plan.merge_patch(live, changes_at(&["spec", "conversion"], &old.spec.conversion, &new))
        });
    }
}
