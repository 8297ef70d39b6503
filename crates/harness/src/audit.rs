//! Requests as the API server saw them, from its audit log.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;

/// The tests and the simulated nodes act as the admin.
const POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, userGroups: ['system:masters']}
- {level: None, users: ['system:kube-scheduler']}
- {level: Metadata}
";

#[derive(Clone, Debug)]
pub struct Request {
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The plural, or empty for a path such as `/apis`.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub code: u16,
    pub user: String,
    pub user_agent: String,
    pub uri: String,
    pub received: Timestamp,
    /// Authorization refused it. A 403 from quota or admission does not count.
    pub refused: bool,
}

impl Request {
    /// For example `is("create", "pods")` or `is("update", "deployments/status")`.
    pub fn is(&self, verb: &str, target: &str) -> bool {
        self.verb == verb && self.target() == target
    }

    /// The resource, with its subresource if it has one.
    pub fn target(&self) -> String {
        format!("{}/{}", self.resource, self.subresource).trim_end_matches('/').into()
    }

    /// Whether it tried to change what is stored, which tokens and reviews do not.
    pub fn is_write(&self) -> bool {
        matches!(&*self.verb, "create" | "update" | "patch" | "delete" | "deletecollection")
            && self.subresource != "token"
            && !self.resource.ends_with("reviews")
    }

    pub fn is_from_evenkeel(&self) -> bool {
        self.user_agent.starts_with("evenkeel/")
    }

    /// Whether it came with a controller manager's credentials.
    pub fn is_from_manager(&self) -> bool {
        self.user == "system:kube-controller-manager"
            || self.user.starts_with("system:serviceaccount:kube-system:")
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { received, code, verb, namespace, name, uri, user, .. } = self;
        let object = if self.resource.is_empty() { uri.clone() } else { format!("{namespace}/{name}") };
        let user = user.rsplit(':').next().unwrap_or(user);
        write!(f, "{} {code} {verb} {} {object} by {user}", received.strftime("%T%.3f"), self.target())
    }
}

pub(crate) fn listing(requests: &[Request]) -> String {
    requests.iter().map(|request| format!("  {request}\n")).collect()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    stage: String,
    verb: String,
    #[serde(rename = "requestURI")]
    uri: String,
    user: User,
    user_agent: String,
    object_ref: ObjectRef,
    response_status: Status,
    request_received_timestamp: Timestamp,
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectRef {
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "authorization.k8s.io/decision")]
    decision: String,
}

fn parse(line: &[u8]) -> Option<Request> {
    let entry: Entry = serde_json::from_slice(line).ok()?;
    // A watch is logged when it starts and again when it ends.
    if entry.verb == "watch" && entry.stage != "ResponseStarted" {
        return None;
    }
    let ObjectRef { resource, subresource, namespace, name } = entry.object_ref;
    Some(Request {
        verb: entry.verb,
        resource,
        subresource,
        namespace,
        name,
        code: entry.response_status.code,
        user: entry.user.username,
        user_agent: entry.user_agent,
        uri: entry.uri,
        received: entry.request_received_timestamp,
        refused: entry.annotations.decision == "forbid",
    })
}

pub(crate) struct AuditLog {
    dir: PathBuf,
    read: Mutex<ReadSoFar>,
}

#[derive(Default)]
struct ReadSoFar {
    bytes: u64,
    requests: Vec<Request>,
}

impl AuditLog {
    pub fn new(dir: &Path) -> Self {
        std::fs::write(dir.join("audit-policy.yaml"), POLICY).expect("a writable folder");
        Self { dir: dir.into(), read: Mutex::default() }
    }

    pub fn apiserver_flags(&self) -> Vec<String> {
        vec![
            format!("--audit-policy-file={}", self.dir.join("audit-policy.yaml").display()),
            format!("--audit-log-path={}", self.dir.join("audit.log").display()),
            // Megabytes: never rotate.
            "--audit-log-maxsize=1000000".into(),
        ]
    }

    pub fn select(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        let mut read = self.read.lock();
        let mut file = BufReader::new(File::open(self.dir.join("audit.log")).expect("the audit log"));
        file.seek(SeekFrom::Start(read.bytes)).expect("a seekable audit log");
        let mut line = Vec::new();
        while file.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            read.bytes += line.len() as u64;
            read.requests.extend(parse(&line));
            line.clear();
        }
        read.requests.iter().filter(|request| wanted(request)).cloned().collect()
    }
}
