//! Finding the server programs: where the user points, on `PATH`, or by downloading them.

mod download;
mod packages;
mod unpack;

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

pub use download::cache_folder;
pub use packages::Release;

const ASSETS_VARIABLE: &str = "KUBEBUILDER_ASSETS";

/// The programs that make up a control plane.
#[derive(Clone, Debug)]
pub struct Binaries {
    pub etcd: PathBuf,
    pub kube_apiserver: PathBuf,
    pub kube_scheduler: PathBuf,
    pub kubectl: PathBuf,
    /// Upstream's manager. Only comparisons run it.
    pub kube_controller_manager: Option<PathBuf>,
}

impl Binaries {
    /// Takes the programs from `KUBEBUILDER_ASSETS`, else from `PATH`, else downloads them.
    pub fn locate() -> Result<Binaries> {
        match env::var_os(ASSETS_VARIABLE).filter(|folder| !folder.is_empty()) {
            Some(folder) => Binaries::in_assets(Path::new(&folder)),
            None => Binaries::find(find_on_path).or_else(|_| Binaries::download(Release::V1_34)),
        }
    }

    /// The pinned programs of `release`, downloaded into the user's cache folder on first use.
    pub fn download(release: Release) -> Result<Binaries> {
        let folders = download::fetch(&release.packages())?;
        Binaries::find(|program| folders.iter().find_map(|folder| executable(&folder.join(program))))
            .map_err(|program| anyhow!("the downloaded packages hold no {program}"))
    }

    /// envtest's folders come without a scheduler, so `PATH` may fill the gaps.
    fn in_assets(folder: &Path) -> Result<Binaries> {
        let missing = |program: &str| {
            anyhow!(
                "{ASSETS_VARIABLE} is {}, which has no {program}; add it there, or unset \
                 {ASSETS_VARIABLE} to have the servers downloaded",
                folder.display()
            )
        };
        executable(&folder.join("kube-apiserver")).ok_or_else(|| missing("kube-apiserver"))?;
        Binaries::find(|program| executable(&folder.join(program)).or_else(|| find_on_path(program)))
            .map_err(missing)
    }

    /// Fails with the name of the first program that `lookup` lacks.
    fn find(lookup: impl Fn(&str) -> Option<PathBuf>) -> Result<Binaries, &'static str> {
        let require = |program| lookup(program).ok_or(program);
        Ok(Binaries {
            etcd: require("etcd")?,
            kube_apiserver: require("kube-apiserver")?,
            kube_scheduler: require("kube-scheduler")?,
            kubectl: require("kubectl")?,
            kube_controller_manager: lookup("kube-controller-manager"),
        })
    }
}

/// OpenShift's `oc`: from `PATH`, or else downloaded as the servers are.
pub fn openshift_client() -> Result<PathBuf> {
    let downloaded = || {
        let folders = download::fetch(&[packages::OPENSHIFT_CLIENT])?;
        folders.first().map(|folder| folder.join("oc")).ok_or_else(|| anyhow!("no package holds oc"))
    };
    find_on_path("oc").map_or_else(downloaded, Ok)
}

/// What a shell would run for `program`.
pub fn find_on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).find_map(|folder| executable(&folder.join(program)))
}

fn executable(path: &Path) -> Option<PathBuf> {
    let metadata = path.metadata().ok()?;
    let runs = metadata.is_file() && metadata.permissions().mode() & 0o111 != 0;
    runs.then(|| std::path::absolute(path).ok())?
}
