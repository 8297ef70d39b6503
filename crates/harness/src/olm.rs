//! Operator bundles and catalogs, and the olm system that installs them.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::objects::*;
use crate::{Api, Cluster, ManagerCommand, Pushed, Registry, eventually};

const V1ALPHA1: &str = "operators.coreos.com/v1alpha1";

#[derive(Clone)]
pub struct Bundle {
    pub package: String,
    pub csv: Value,
    /// Its other manifests, by file name.
    pub files: BTreeMap<String, Vec<u8>>,
    requirements: Vec<Value>,
}

impl Bundle {
    /// An operator for any install mode. It owns `widgets.PACKAGE.example.com`, and its Deployment
    /// and ServiceAccount have the package's name.
    pub fn new(package: &str, version: &str) -> Self {
        let definition = crd("Widget", &format!("{package}.example.com"));
        let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
        let pod =
            json!({"serviceAccountName": package, "containers": [{"name": "app", "image": image(version)}]});
        let spec =
            merged(deployment(package, 1), json!({"spec": {"template": {"spec": pod}}}))["spec"].take();
        let may_get = |resource| json!([{"serviceAccountName": package, "rules": [{"apiGroups": [""], "resources": [resource], "verbs": ["get"]}]}]);
        let csv = json!({
            "apiVersion": V1ALPHA1, "kind": "ClusterServiceVersion",
            "metadata": {"name": format!("{package}.v{version}"), "namespace": "placeholder"},
            "spec": {
                "displayName": package, "version": version, "provider": {"name": "Example"},
                "installModes": modes.map(|mode| json!({"type": mode, "supported": true})),
                "customresourcedefinitions": {"owned": [{"name": name_of(&definition), "version": "v1", "kind": "Widget"}]},
                "install": {"strategy": "deployment", "spec": {
                    "deployments": [{"name": package, "spec": spec}],
                    "permissions": may_get("configmaps"), "clusterPermissions": may_get("nodes"),
                }},
            },
        });
        Self { package: package.into(), csv, files: BTreeMap::new(), requirements: Vec::new() }
            .with(definition)
    }

    /// From a folder with `manifests` and `metadata`. Its containers' images are moved to loopback.
    pub fn read(package: &str, folder: &Path) -> Self {
        let parse = |bytes: &[u8]| serde_saphyr::from_slice::<Value>(bytes).expect("YAML");
        let paths = folder.join("manifests").read_dir().expect("a bundle").flatten();
        let files = paths.map(|it| {
            (it.file_name().to_string_lossy().into_owned(), std::fs::read(it.path()).expect("a file"))
        });
        let (csv, files): (BTreeMap<_, _>, _) =
            files.partition(|(name, _)| name.contains("clusterserviceversion"));
        let mut csv = parse(csv.values().next().expect("a CSV"));
        for deployment in csv["spec"]["install"]["spec"]["deployments"].as_array_mut().expect("deployments") {
            for container in
                deployment["spec"]["template"]["spec"]["containers"].as_array_mut().expect("containers")
            {
                container["image"] =
                    image(container["image"].as_str().and_then(|it| it.rsplit(':').next()).expect("a tag"))
                        .into();
            }
        }
        let bundle = Self { package: package.into(), csv, files, requirements: Vec::new() };
        let listed =
            std::fs::read(folder.join("metadata/dependencies.yaml")).map(|it| parse(&it)).unwrap_or_default();
        items(&listed["dependencies"]).iter().fold(bundle, |bundle, it| {
            let text = |field: &str| it["value"][field].as_str().expect("a package and a version");
            bundle.requires(text("packageName"), text("version"))
        })
    }

    pub fn name(&self) -> &str {
        name_of(&self.csv)
    }

    /// Adds a manifest, or replaces the one of its kind and name.
    pub fn with(mut self, object: Value) -> Self {
        let file = format!("{}-{}.json", object["kind"].as_str().expect("a kind"), name_of(&object));
        self.files.insert(file, object.to_string().into());
        self
    }

    /// Applies a merge patch to the CSV.
    pub fn patched(self, patch: Value) -> Self {
        Self { csv: merged(self.csv, patch), ..self }
    }

    pub fn requires(mut self, package: &str, versions: &str) -> Self {
        let value = json!({"packageName": package, "versionRange": versions});
        self.requirements.push(json!({"type": "olm.package.required", "value": value}));
        self
    }

    pub fn properties(&self) -> Vec<Value> {
        let spec = &self.csv["spec"];
        let apis = items(&spec["customresourcedefinitions"]["owned"]).iter().map(|it| {
            let group = it["name"].as_str().and_then(|name| name.split_once('.')).expect("a CRD's name").1;
            json!({"type": "olm.gvk", "value": {"group": group, "version": it["version"], "kind": it["kind"]}})
        });
        let package = json!({"type": "olm.package", "value": {"packageName": self.package, "version": spec["version"]}});
        apis.chain([package]).chain(self.requirements.clone()).collect()
    }

    /// A file-based catalog in which each package has the channel `stable`, and each of its bundles
    /// replaces the one before.
    pub fn catalog(bundles: &[Self], image_of: impl Fn(&Self) -> String) -> Vec<Value> {
        let (mut documents, mut channels) = (Vec::new(), BTreeMap::<_, Vec<Value>>::new());
        for bundle in bundles {
            let entries = channels.entry(&bundle.package).or_default();
            entries.push(json!({"name": bundle.name(), "replaces": entries.last().map_or(&json!(""), |it| &it["name"])}));
            let spec = &bundle.csv["spec"];
            let described = json!({"type": "olm.csv.metadata", "value": {"displayName": spec["displayName"], "provider": spec["provider"]}});
            documents.push(json!({
                "schema": "olm.bundle", "package": bundle.package, "name": bundle.name(), "image": image_of(bundle),
                "properties": ([bundle.properties(), vec![described]].concat()),
            }));
        }
        for (package, entries) in channels {
            documents.push(json!({"schema": "olm.package", "name": package, "defaultChannel": "stable"}));
            documents.push(
                json!({"schema": "olm.channel", "package": package, "name": "stable", "entries": entries}),
            );
        }
        documents
    }
}

impl Registry {
    /// As `PACKAGE:VERSION`.
    pub fn push_bundle(&self, bundle: &Bundle) -> Pushed {
        let files =
            bundle.files.clone().into_iter().chain([("csv.json".into(), bundle.csv.to_string().into())]);
        let version = bundle.csv["spec"]["version"].as_str().expect("a version");
        self.push(
            &bundle.package,
            version,
            files.map(|(name, bytes)| (format!("manifests/{name}"), bytes)),
            &[],
        )
    }

    /// Pushes the bundles, and [`Bundle::catalog`] of them. Gives the catalog's image, by its tag.
    pub fn push_catalog(&self, name: &str, bundles: &[Bundle]) -> String {
        self.push_documents(name, &Bundle::catalog(bundles, |it| self.push_bundle(it).by_digest))
    }

    pub fn push_documents(&self, name: &str, documents: &[Value]) -> String {
        let text: String = documents.iter().map(|it| format!("{it}\n")).collect();
        self.push_catalog_files(name, [("catalog.json".to_owned(), text.into_bytes())])
    }

    pub fn push_catalog_files(
        &self,
        name: &str,
        files: impl IntoIterator<Item = (String, Vec<u8>)>,
    ) -> String {
        let files = files.into_iter().map(|(name, bytes)| (format!("configs/{name}"), bytes));
        self.push(&format!("catalogs/{name}"), "latest", files, &[(Self::CATALOG_LABEL, "/configs")]).by_tag
    }

    pub const CATALOG_LABEL: &str = "operators.operatorframework.io.index.configs.v1";
}

impl Cluster {
    /// `evenkeel run --systems=olm` as an admin, with no leader election.
    pub fn olm_system(&self) -> ManagerCommand<'_> {
        self.version_command(&["run"]).flags(["--systems=olm", "--leader-elect=false"])
    }
}

impl Api {
    pub fn wait_for_olm(&self) {
        for path in ["v1alpha1", "v1", "v2"].map(|version| format!("/apis/operators.coreos.com/{version}")) {
            let wanted = if path.ends_with("v2") { 1 } else { 4 };
            eventually("OLM's kinds to be served", || {
                let resources = self.request("GET", &path, Value::Null).body;
                items(&resources["resources"])
                    .iter()
                    .filter(|it| !it["name"].to_string().contains('/'))
                    .count()
                    >= wanted
            });
        }
    }

    /// A CatalogSource that looks for a new image every second. `spec` is merged in.
    pub fn add_catalog(&self, name: &str, spec: Value) -> Value {
        let usual = json!({"sourceType": "grpc", "updateStrategy": {"registryPoll": {"interval": "1s"}}});
        self.apply(json!({"apiVersion": V1ALPHA1, "kind": "CatalogSource", "metadata": {"name": name}, "spec": merged(usual, spec)}))
    }

    /// The OperatorGroup `group`.
    pub fn add_group(&self, spec: Value) -> Value {
        self.apply(json!({"apiVersion": "operators.coreos.com/v1", "kind": "OperatorGroup", "metadata": {"name": "group"}, "spec": spec}))
    }

    /// A Subscription named as its package, with `patch` merged in.
    pub fn subscribe(&self, package: &str, catalog: &Value, patch: Value) -> Value {
        let spec = json!({"name": package, "source": name_of(catalog), "sourceNamespace": catalog["metadata"]["namespace"]});
        self.create(merged(json!({"apiVersion": V1ALPHA1, "kind": "Subscription", "metadata": {"name": package}, "spec": spec}), patch))
    }

    /// `state` is a phase, or a phase and a reason such as `Failed NoOperatorGroup`.
    #[track_caller]
    pub fn wait_for_csv(&self, name: &str, state: &str) -> Value {
        self.wait_for("clusterserviceversions", name, |csv| {
            ["phase", "reason"].iter().zip(state.split(' ')).all(|(field, word)| csv["status"][field] == word)
        })
    }
}
