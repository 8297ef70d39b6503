//! Everything that planners can read, and the one function that runs a planner on it.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use foldhash::HashMap;

use crate::index::{BY_NAMESPACE, Extractor, IndexId};
use crate::{
    Answer, Catalog, Changes, Controller, Controllers, Failure, Key, Kind, Plan, Query, Scope, Source, Store,
    StoreId, StoreState, Time, Topic, Trigger, World,
};

#[derive(Default)]
pub struct Cache {
    stores: Vec<Store>,
    by_source: HashMap<Source, StoreId>,
    /// Views that hold a whole kind, and so also serve those who read its metadata.
    shared_views: HashMap<Kind, Source>,
    catalog: Catalog,
    answers: HashMap<Topic, Answer>,
    /// Whether the plans' waits will be read.
    pub explaining: bool,
}

/// What a key's earlier plans left for the next.
#[derive(Clone, Copy, Default)]
pub struct Past<'a> {
    pub failure: Option<&'a Failure>,
    /// See [`crate::Write::attempt`].
    pub futile: &'a [Topic],
    pub memory: Option<&'a (dyn Any + Send + Sync)>,
}

/// What a planner read, or tried to.
#[derive(Default)]
pub struct Reads {
    /// Sorted, each once.
    pub topics: Vec<Topic>,
    /// Whether something was missing, which makes the plan void.
    pub incomplete: bool,
    /// Kinds to load, with the namespace that was asked for.
    pub missing: Vec<(Source, String)>,
    /// Questions without an answer yet.
    pub queries: Vec<Query>,
    /// Namespaces of stores that may lack the last leader's last writes.
    pub behind: Vec<(StoreId, String)>,
    /// An object that does not fit its view, and why.
    pub unreadable: Option<(Key, String)>,
    pub(crate) indexes: Vec<(StoreId, IndexId, Extractor)>,
}

pub struct Planned {
    /// Empty if the reads were incomplete or the planner panicked.
    pub plan: Plan,
    pub reads: Reads,
    pub panicked: bool,
}

impl Cache {
    /// Has one store serve both the readers of a view and the readers of its kind's metadata.
    /// Returns the controllers' triggers, each with its controller's position.
    pub fn prepare_for(&mut self, controllers: &Controllers) -> Vec<(usize, Trigger)> {
        let triggers: Vec<_> = (controllers.iter().enumerate())
            .flat_map(|(position, controller)| {
                controller.triggers().into_iter().map(move |it| (position, it))
            })
            .collect();
        let triggering = triggers.iter().flat_map(|(_, trigger)| trigger.sources(&self.catalog));
        for view in triggering.chain(controllers.iter().flat_map(|controller| controller.views())) {
            if view.field_selector.or(view.label_selector).is_none() && !view.is_metadata() {
                self.shared_views.entry(view.kind).or_insert(view);
            }
        }
        triggers
    }

    fn resolve(&self, source: &Source) -> Source {
        let shared =
            self.shared_views.get(&source.kind).filter(|view| self.catalog.served(view.kind).is_some());
        *shared.filter(|_| source.is_metadata()).unwrap_or(source)
    }

    pub fn find(&self, source: &Source) -> Option<&Store> {
        let id = if source.is_metadata() {
            self.by_source.get(&self.resolve(source))
        } else {
            self.by_source.get(source)
        };
        id.map(|id| self.store(*id))
    }

    /// The store for a source, made empty and `Loading` if there was none.
    pub fn open(&mut self, source: &Source) -> StoreId {
        let source = self.resolve(source);
        *self.by_source.entry(source).or_insert_with(|| {
            let id = StoreId(self.stores.len() as u32);
            fit_to_catalog(
                self.stores.push_mut(Store::new(id, source)),
                &self.catalog,
                &mut Changes::default(),
            );
            id
        })
    }

    pub fn store(&self, id: StoreId) -> &Store {
        &self.stores[id.0 as usize]
    }

    pub fn store_mut(&mut self, id: StoreId) -> &mut Store {
        &mut self.stores[id.0 as usize]
    }

    pub fn stores(&self) -> &[Store] {
        &self.stores
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn set_catalog(&mut self, catalog: Catalog, changes: &mut Changes) {
        if self.catalog != catalog {
            self.catalog = catalog;
            self.stores.iter_mut().for_each(|store| fit_to_catalog(store, &self.catalog, changes));
            changes.topics.insert(Topic::catalog());
        }
    }

    pub fn forget_catching_up(&mut self) {
        self.stores.iter_mut().for_each(Store::forget_catching_up);
    }

    pub fn answer(&self, query: Topic) -> Option<&Answer> {
        self.answers.get(&query)
    }

    pub fn set_answer(&mut self, query: Topic, answer: Answer, changes: &mut Changes) {
        if self.answer(query).is_none_or(|old| !old.says_the_same(&answer)) {
            changes.topics.insert(query);
        }
        self.answers.insert(query, answer);
    }

    pub fn forget_answer(&mut self, query: Topic) {
        self.answers.remove(&query);
    }

    /// The topic that any change within `scope` fires.
    pub fn scope_topic(&self, store: StoreId, scope: &Scope) -> Topic {
        let table = &self.store(store).table;
        match (scope.namespace.as_str(), scope.name.as_str()) {
            ("", "") => table.everything_topic(),
            (namespace, "") => table.entry_topic(BY_NAMESPACE, namespace, ("", "")),
            (namespace, name) => table.object_topic(namespace, name),
        }
    }

    /// Runs a planner, building any index that it asks for.
    pub fn plan(&mut self, controller: &dyn Controller, key: &Key, now: Time, past: Past) -> Planned {
        loop {
            let account = controller.identity().account;
            let world = World { cache: self, now, account, past, reads: Default::default() };
            let mut plan = Plan::default();
            let panicked =
                catch_unwind(AssertUnwindSafe(|| controller.plan(&world, key, &mut plan))).is_err();
            plan.confirmations.iter().for_each(|confirmation| world.require_readable(confirmation));
            let mut reads = world.reads.into_inner();
            if reads.indexes.is_empty() {
                if reads.incomplete || panicked {
                    plan = Plan::default();
                }
                plan.drop_empty_writes();
                for write in &mut plan.actions {
                    // The reply should come in the form in which the kind is cached.
                    let cached_as = self.resolve(&write.source);
                    if cached_as.kind.version == write.target.kind.version {
                        write.source = cached_as;
                    }
                }
                reads.topics.sort_unstable();
                reads.topics.dedup();
                reads.behind.sort_unstable();
                reads.behind.dedup();
                return Planned { plan, reads, panicked };
            }
            for (store, index, extractor) in reads.indexes {
                self.store_mut(store).table.add_index(index, extractor);
            }
        }
    }
}

fn fit_to_catalog(store: &mut Store, catalog: &Catalog, changes: &mut Changes) {
    match catalog.served(store.source.kind) {
        Some(resource) => {
            store.ordered = !resource.aggregated;
            if *store.state() == StoreState::Unserved {
                store.set_state(StoreState::Loading, changes);
            }
        }
        // A group that is down still has its objects.
        None if catalog.unavailable.contains(&store.source.kind.api_version()) => {
            let reason = format!("{} is not answering", store.source.kind.api_version());
            store.set_state(StoreState::Failing(reason), changes);
        }
        None => store.clear(StoreState::Unserved, changes),
    }
}
