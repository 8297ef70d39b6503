//! What the engine needs to know of a controller.

use std::sync::Arc;

use crate::{Catalog, Key, Kind, Object, Plan, Source, Stored, View, World};

pub type Controllers = Vec<Arc<dyn Controller>>;

pub trait Controller: Send + Sync {
    fn identity(&self) -> Identity;

    /// Which keys exist. A key is planned when an object that names it changes, when anything that
    /// its last plan read changes, and once more after the last object that names it has gone.
    fn triggers(&self) -> Vec<Trigger>;

    /// Views that it reads besides those of its triggers. Naming one saves a second watch of the
    /// same kind as metadata, and changes nothing else.
    fn views(&self) -> Vec<Source> {
        Vec::new()
    }

    /// Must be pure, and must plan nothing for a key that is settled.
    fn plan(&self, world: &World, key: &Key, plan: &mut Plan);
}

#[derive(Clone, Copy, Debug)]
pub struct Identity {
    /// As `--controllers` spells it.
    pub name: &'static str,
    /// The ServiceAccount in `kube-system` that writes, where each controller has its own
    /// credentials. Without one, the manager's own are used.
    pub account: Option<&'static str>,
    /// `source.component` in Events.
    pub component: &'static str,
    /// `name` in the queue metrics.
    pub queue: &'static str,
    /// How many times the fixed rate of writes it may use, where one is set.
    pub rate_factor: u32,
}

impl Identity {
    /// For a controller whose account, component and queue all have its name.
    pub const fn new(name: &'static str) -> Self {
        Self { name, account: Some(name), component: name, queue: name, rate_factor: 1 }
    }

    #[must_use]
    pub const fn account(self, account: &'static str) -> Self {
        Self { account: Some(account), ..self }
    }

    #[must_use]
    pub const fn own_credentials(self) -> Self {
        Self { account: None, ..self }
    }

    #[must_use]
    pub const fn component(self, component: &'static str) -> Self {
        Self { component, ..self }
    }

    #[must_use]
    pub const fn queue(self, queue: &'static str) -> Self {
        Self { queue, ..self }
    }

    #[must_use]
    pub const fn rate_factor(self, rate_factor: u32) -> Self {
        Self { rate_factor, ..self }
    }
}

type KeyOf = Arc<dyn Fn(&dyn Stored) -> Option<Key> + Send + Sync>;

/// Turns objects into the keys of a controller. It sees one object and nothing else.
#[derive(Clone)]
pub enum Trigger {
    Objects(Source, KeyOf),
    /// Objects of every kind that can be watched and deleted and that the function accepts, now or
    /// once it appears.
    Kinds(fn(Kind) -> bool, KeyOf),
    /// One key that always exists.
    Always(Key),
}

impl Trigger {
    /// Every object is a key.
    pub fn each<T: View>() -> Self {
        Self::Objects(Source::of::<T>(), Arc::new(|object| Some(object.key())))
    }

    /// The objects that pass the test are keys. A key costs memory, so use this for busy kinds.
    pub fn matching<T: View>(test: impl Fn(&Object<T>) -> bool + Send + Sync + 'static) -> Self {
        Self::mapped(move |object: &Object<T>| test(object).then(|| object.key()))
    }

    /// Each object may name a key, its own or another's.
    pub fn mapped<T: View>(key: impl Fn(&Object<T>) -> Option<Key> + Send + Sync + 'static) -> Self {
        Self::Objects(Source::of::<T>(), Arc::new(move |object| key(object.downcast()?)))
    }

    pub fn of_kinds(
        kinds: fn(Kind) -> bool,
        key: impl Fn(&dyn Stored) -> Option<Key> + Send + Sync + 'static,
    ) -> Self {
        Self::Kinds(kinds, Arc::new(key))
    }

    pub fn sources(&self, catalog: &Catalog) -> Vec<Source> {
        match self {
            Self::Objects(source, _) => vec![*source],
            Self::Kinds(wanted, _) => {
                let watchable = catalog.preferred().filter(|it| it.allows(&["list", "watch", "delete"]));
                watchable.map(|it| it.kind).filter(|kind| wanted(*kind)).map(Source::metadata).collect()
            }
            Self::Always(_) => Vec::new(),
        }
    }

    pub fn key_of(&self, object: &dyn Stored) -> Option<Key> {
        match self {
            Self::Objects(_, key_of) | Self::Kinds(_, key_of) => key_of(object),
            Self::Always(_) => None,
        }
    }
}
