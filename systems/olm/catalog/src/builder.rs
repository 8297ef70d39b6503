//! Puts a catalog together from parts that may come in any order.

use std::collections::BTreeMap;

use crate::{Bundle, Catalog, Channel, Package};

pub const MAX_BUNDLES: usize = 200_000;

#[derive(Default)]
pub struct Builder {
    packages: BTreeMap<String, Package>,
    bundles: usize,
}

impl Builder {
    pub fn package(&mut self, name: &str) -> &mut Package {
        let new = || Package { name: name.to_owned(), ..Package::default() };
        self.packages.entry(name.to_owned()).or_insert_with(new)
    }

    pub fn channel(&mut self, package: &str, name: &str) -> &mut Channel {
        let channels = &mut self.package(package).channels;
        let at = channels.iter().position(|it| it.name == name).unwrap_or(channels.len());
        if at == channels.len() {
            channels.push_mut(Channel::default()).name = name.to_owned();
        }
        &mut channels[at]
    }

    /// Returns whether the package had no bundle of that name.
    pub fn bundle(&mut self, package: &str, mut bundle: Bundle) -> Result<bool, String> {
        if self.bundles == MAX_BUNDLES {
            return Err(format!("the catalog has more than the limit of {MAX_BUNDLES} bundles"));
        }
        package.clone_into(&mut bundle.operator.package);
        let is_new = self.package(package).bundles.insert(bundle.operator.name.clone(), bundle).is_none();
        self.bundles += usize::from(is_new);
        Ok(is_new)
    }

    pub fn finish(self) -> Catalog {
        let mut catalog = Catalog { packages: self.packages, ..Catalog::default() };
        for Package { name, default_channel, channels, bundles, .. } in catalog.packages.values_mut() {
            channels.sort_by_cached_key(|it| (it.name != *default_channel, it.name.clone()));
            channels.iter_mut().for_each(Channel::settle);
            let heads: Vec<_> = channels.iter().filter_map(Channel::head).map(|it| &it.name).collect();
            for (bundle_name, bundle) in bundles {
                bundle.description.take_if(|_| !heads.contains(&bundle_name));
                for api in &bundle.operator.provides {
                    let providers = catalog.providers.entry(api.clone()).or_default();
                    if providers.last() != Some(name) {
                        providers.push(name.clone());
                    }
                }
            }
        }
        catalog
    }
}
