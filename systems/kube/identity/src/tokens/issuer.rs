//! Fills in token Secrets, and deletes those whose ServiceAccount is gone.

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_kube_api::flags::FlagError;
use evenkeel_kube_api::service_account::ServiceAccount;
use evenkeel_model::{Controller, Identity, Key, Meta, Object, Plan, Scope, Source, Trigger, World};
use serde_json::{Value, json};

use super::{ACCOUNT_UID, Holder, ListedSecrets, TokenSecret};
use crate::flags::{Flags, read_file};
use crate::pki::SigningKey;
use crate::root_ca::{RootCa, read_bundle};

pub struct Issuer {
    key: SigningKey,
    root_ca: RootCa,
    /// OpenShift's tokens also carry the CA of its services.
    service_ca: Option<String>,
}

impl Issuer {
    /// `None` without a key.
    pub fn new(flags: &Flags, root_ca: RootCa) -> Result<Option<Self>, FlagError> {
        let path = &flags.service_account_private_key_file;
        if path.is_empty() {
            return Ok(None);
        }
        let key = read_file("service-account-private-key-file", path, |text| {
            SigningKey::from_pem(text).and_then(|key| key.token_algorithm().map(|_| key))
        })?;
        Ok(Some(Self { key, root_ca, service_ca: service_ca(&flags.openshift_config)? }))
    }

    fn fill(&self, world: &World, secret: &Object<TokenSecret>, account: &Meta, plan: &mut Plan) {
        let Some(root_ca) = self.root_ca.read(world) else { return };
        let mut data = BTreeMap::new();
        let mut ensure = |key: &'static str, value: &str, replaces: bool| {
            let stored = secret.data.get(key);
            if stored != value.as_bytes() && (replaces || stored.is_empty()) {
                data.insert(key, BASE64_STANDARD.encode(value));
            }
        };
        ensure("namespace", &secret.meta.namespace, false);
        ensure("ca.crt", root_ca.pem, root_ca.is_certain);
        if let Some(service_ca) = &self.service_ca {
            let separator = if root_ca.pem.is_empty() { "" } else { "\n" };
            ensure("service-ca.crt", &format!("{}{separator}{service_ca}", root_ca.pem), root_ca.is_certain);
        }
        if secret.data.get("token").is_empty() {
            match self.key.sign_token(&claims(account, &secret.meta.name)) {
                Ok(token) => ensure("token", &token, false),
                Err(why) => return plan.warn(secret, "TokenNotIssued", why),
            }
        }
        if !data.is_empty() {
            plan.update(
                secret,
                json!({"metadata": {"annotations": {ACCOUNT_UID: account.uid}}, "data": data}),
            );
        }
    }
}

impl Controller for Issuer {
    fn identity(&self) -> Identity {
        Identity::new("serviceaccount-token-controller")
            .own_credentials()
            .queue("serviceaccount_tokens_service")
    }

    fn triggers(&self) -> Vec<Trigger> {
        vec![Trigger::each::<TokenSecret>()]
    }

    fn views(&self) -> Vec<Source> {
        vec![Source::of::<ServiceAccount>()]
    }

    fn plan(&self, world: &World, key: &Key, plan: &mut Plan) {
        let Some(secret) = world.at::<TokenSecret>(key) else { return unlist(world, key, plan) };
        let holder = Holder::of(&secret.meta);
        match holder.find(world) {
            _ if secret.meta.is_deleting() => {}
            Some(account) => self.fill(world, secret, &account.meta, plan),
            None => {
                plan.confirm::<ServiceAccount>(Scope::object(&holder.namespace, &holder.name));
                plan.delete(secret).if_unchanged();
            }
        }
        plan.remember(holder);
    }
}

/// Takes a deleted token off its ServiceAccount's list.
fn unlist(world: &World, secret: &Key, plan: &mut Plan) {
    let Some(holder) = world.memory::<Holder>() else { return };
    let Some(account) = holder.find(world) else { return };
    if let Some(mut listed) = ListedSecrets::if_naming(account, &secret.name) {
        listed.secrets.retain(|reference| reference.name != secret.name);
        plan.update(account, json!(listed));
        plan.remember(holder.clone());
    }
}

fn claims(account: &Meta, secret: &str) -> Value {
    json!({
        "iss": "kubernetes/serviceaccount",
        "sub": format!("system:serviceaccount:{}:{}", account.namespace, account.name),
        "kubernetes.io/serviceaccount/namespace": account.namespace,
        "kubernetes.io/serviceaccount/secret.name": secret,
        "kubernetes.io/serviceaccount/service-account.name": account.name,
        "kubernetes.io/serviceaccount/service-account.uid": account.uid,
    })
}

/// The bundle that OpenShift's configuration names, by a path relative to that file.
fn service_ca(config_path: &str) -> Result<Option<String>, FlagError> {
    const FLAG: &str = "openshift-config";
    if config_path.is_empty() {
        return Ok(None);
    }
    let config: Value =
        read_file(FLAG, config_path, |text| serde_saphyr::from_slice(text).map_err(|it| it.to_string()))?;
    let places = ["/controllerConfig/serviceServingCert/signer/certFile", "/serviceServingCert/certFile"];
    let named =
        places.iter().find_map(|place| config.pointer(place)?.as_str()).filter(|path| !path.is_empty());
    named
        .map(|path| {
            read_bundle(FLAG, &Path::new(config_path).with_file_name("").join(path).to_string_lossy())
        })
        .transpose()
}
