//! The CA bundle with which pods verify the API server.

use evenkeel_kube_api::flags::FlagError;
use evenkeel_model::{Query, World};

use crate::flags::{Flags, read_file};

#[derive(Clone)]
pub struct RootCa {
    file: Option<String>,
    at_start: String,
    observing: bool,
}

pub struct Bundle<'a> {
    pub pem: &'a str,
    /// Whether it replaces a different bundle, or only fills in for a missing one.
    pub is_certain: bool,
}

impl RootCa {
    pub fn new(flags: &Flags) -> Result<Self, FlagError> {
        let (path, observing) = (&flags.root_ca_file, flags.observing);
        if path.is_empty() {
            return Ok(Self { file: None, at_start: flags.kubeconfig_ca.clone(), observing });
        }
        Ok(Self { file: Some(path.clone()), at_start: read_bundle("root-ca-file", path)?, observing })
    }

    /// A file that is missing or half written must not reach every pod of the cluster.
    pub fn read<'a>(&'a self, world: &World<'a>) -> Option<Bundle<'a>> {
        let Some(path) = &self.file else {
            let is_certain = !self.observing && !self.at_start.is_empty();
            return Some(Bundle { pem: &self.at_start, is_certain });
        };
        let current = world.ask(Query::file(path))?.result.as_deref().ok().and_then(whole_bundle);
        Some(Bundle { pem: current.unwrap_or(&self.at_start), is_certain: current.is_some() })
    }
}

pub fn read_bundle(flag: &str, path: &str) -> Result<String, FlagError> {
    read_file(flag, path, |bytes| {
        Ok(whole_bundle(bytes).ok_or("not a bundle of PEM certificates")?.to_owned())
    })
}

fn whole_bundle(bytes: &[u8]) -> Option<&str> {
    let text = str::from_utf8(bytes).ok()?;
    let blocks = pem::parse_many(text).ok()?;
    let is_whole = blocks.len() == text.matches("-----BEGIN").count();
    (is_whole && blocks.iter().any(|block| block.tag() == "CERTIFICATE")).then_some(text)
}
