//! Objects, the cache and plans: all that a planner needs, with no I/O.
//!
//! A [`Controller`] names the keys that it looks after and plans each of them. It reads through a
//! [`World`], which records every read, so a key is planned again whenever something that it read
//! changes. It answers with a [`Plan`]. [`Scene`] runs a planner on objects given as JSON.

mod cache;
mod catalog;
mod change;
mod condition;
mod controller;
mod fact;
mod go_json;
mod index;
mod kind;
mod labels;
mod meta;
mod object;
mod outside;
mod plan;
mod refusal;
mod scene;
mod selector_text;
mod source;
mod store;
mod time;
mod world;
mod write;

pub use cache::{Cache, Past, Planned, Reads};
pub use catalog::{Catalog, Resource};
pub use change::{changes, changes_at};
pub use condition::{Condition, Conditions};
pub use controller::{Controller, Controllers, Identity, Trigger};
pub use fact::{Answer, Query, Question};
pub use go_json::go_json;
pub use index::{Index, Topic};
pub use kind::{Key, Kind, Scope};
pub use labels::{Requirement, Selector, StringMap};
pub use meta::{Meta, OwnerReference};
pub use object::{Object, Stored, View, or_default};
pub use outside::{AnyEffect, AnyProbe, Effect, Found, Pending, Probe};
pub use plan::{Confirmation, Event, Plan, Severity, Subject, Wait};
pub use refusal::{Cause, Failure, Refusal};
pub use scene::Scene;
pub use source::{DecodeError, Encoding, Source};
pub use store::{Change, Changes, Listing, Store, StoreId, StoreState};
pub use time::Time;
pub use world::{Unavailable, World};
pub use write::{Action, Note, PatchType, Propagation, Urgency, Verb, Write};

/// An immutable value of which equal copies share one allocation, such as the spec of sibling pods.
pub type Shared<T> = internment::ArcIntern<T>;
