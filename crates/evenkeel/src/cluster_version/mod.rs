//! `evenkeel cluster-version`: the commands of OpenShift's cluster version operator.

mod render;
mod start;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use evenkeel_version_operator::LocalRelease;
use evenkeel_version_payload::{DEFAULT_PROFILE, Payload};

use crate::release;

#[derive(Subcommand)]
pub enum ClusterVersion {
    /// Run the version system alone
    Start(Box<start::Start>),
    /// Write the manifests that a bootstrap node needs
    Render(Box<render::Render>),
    /// Print the image that the release has for a short name
    Image {
        name: String,
        #[command(flatten)]
        root: PayloadRoot,
    },
}

#[derive(Args)]
pub struct PayloadRoot {
    /// Where the release's manifests/ and release-manifests/ are
    #[arg(long, value_name = "DIR", env = "PAYLOAD_OVERRIDE", default_value = "/")]
    payload_dir: PathBuf,
}

impl PayloadRoot {
    fn read(&self, image: &str, profile: &str) -> Result<Payload> {
        let local = LocalRelease { image: image.to_owned(), folder: Some(self.payload_dir.clone()) };
        release::sound(release::load(local, profile, &Default::default())?)
    }
}

impl ClusterVersion {
    pub async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Start(start) => start.run().await?,
            Self::Render(render) => render.run()?,
            Self::Image { name, root } => {
                let payload = root.read("", DEFAULT_PROFILE)?;
                print!(
                    "{}",
                    payload
                        .images
                        .get(&name)
                        .with_context(|| format!("the release has no image {name:?}"))?
                );
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
