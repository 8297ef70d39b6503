//! ServiceAccounts, tokens, certificates and aggregated roles, beside upstream. Needs `openssl`.

mod accounts;
mod certificates;
mod in_turn;

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel_harness::*;

static SETUP: Setup = Setup::new().nodes(0).flags(&[
    "--controllers=serviceaccount,serviceaccount-token,root-ca-cert-publisher,clusterrole-aggregation,\
     csrapproving,csrsigning,csrcleaner,bootstrapsigner,tokencleaner,legacy-service-account-token-cleaner",
]);

const CSRS: &str = "certificatesigningrequests";

/// Runs in `folder`, so that the words of `line` can name files.
#[track_caller]
fn openssl(folder: &std::path::Path, line: &str) -> String {
    run(Command::new("openssl").current_dir(folder).args(line.split_whitespace())).success()
}

#[track_caller]
fn decoded(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap()
}

fn token_secret(name: &str, account: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token",
        "metadata": {"name": name, "annotations": {"kubernetes.io/service-account.name": account}},
    })
}

fn account(name: &str, secrets: &[&str]) -> Value {
    let secrets: Vec<_> = secrets.iter().map(|name| json!({"name": name})).collect();
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}, "secrets": secrets})
}

/// Waits for the Secret's token, and returns it with the user that the API server takes it for.
#[track_caller]
fn reviewed_token(api: &Api, secret: &str) -> (String, Value) {
    let token =
        decoded(&api.wait_for("secrets", secret, |it| it["data"]["token"].is_string())["data"]["token"]);
    let review =
        json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
    let status = &api.create(review)["status"];
    assert_eq!(status["authenticated"], true, "{status}");
    (token, status["user"]["username"].clone())
}
