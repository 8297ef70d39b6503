//! The pinned conda-forge packages.

/// The conda platform that the packages are built for.
pub(super) const PLATFORM: &str = "linux-64";

/// A Kubernetes release whose servers can be downloaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    V1_34,
    /// The oldest supported release. It comes with 1.34's kubectl.
    V1_31,
}

pub(super) struct Package {
    pub file: &'static str,
    pub sha256: &'static str,
    /// What is unpacked from the package's `bin` folder.
    pub programs: &'static [&'static str],
}

const SERVER_PROGRAMS: &[&str] = &["kube-apiserver", "kube-scheduler", "kube-controller-manager"];

const SERVER_1_34: Package = Package {
    file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    programs: SERVER_PROGRAMS,
};

const SERVER_1_31: Package = Package {
    file: "kubernetes-server-1.31.4-h6d84b8b_0.conda",
    sha256: "ff4ff75dcfa1b8642d89129c31eca5b10898364553d1e4a8815766a5e8a636f8",
    programs: SERVER_PROGRAMS,
};

const CLIENT: Package = Package {
    file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
    sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    programs: &["kubectl"],
};

const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    programs: &["etcd"],
};

pub(super) const OPENSHIFT_CLIENT: Package = Package {
    file: "openshift-cli-4.20.2-hfc2019e_0.conda",
    sha256: "8ba453cb89a23fc27d8b712c406e7ad06ad9e65b2a9b6a11b6a5b91527a648fc",
    programs: &["oc"],
};

impl Release {
    pub(super) fn packages(self) -> [Package; 3] {
        match self {
            Release::V1_34 => [ETCD, SERVER_1_34, CLIENT],
            Release::V1_31 => [ETCD, SERVER_1_31, CLIENT],
        }
    }
}

impl Package {
    /// The file's name without its extension.
    pub fn name(&self) -> &'static str {
        self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2")
    }
}
