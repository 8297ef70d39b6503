//! One namespace's Subscriptions, InstallPlans and CSVs, and how they belong together.

use evenkeel_model::{Object, World};
use evenkeel_olm_api::marks::{self, ADOPT, GENERATED_BY, PROPERTIES};
use evenkeel_olm_api::{Csv, InstallPlan, Subscription};
use evenkeel_olm_catalog::{Operator, Property};

pub struct Tenant<'c> {
    pub subscriptions: Vec<&'c Object<Subscription>>,
    pub csvs: Vec<&'c Object<Csv>>,
    /// The oldest first.
    pub plans: Vec<&'c Object<InstallPlan>>,
}

impl<'c> Tenant<'c> {
    pub fn read(world: &World<'c>, namespace: &str) -> Self {
        let (mut subscriptions, mut plans) =
            (world.list::<Subscription>(namespace), world.list::<InstallPlan>(namespace));
        subscriptions.retain(|it| !it.meta.is_deleting());
        plans.retain(|it| !it.meta.is_deleting());
        plans.sort_by_key(|it| (it.spec.generation, it.meta.created));
        Self { subscriptions, csvs: world.list(namespace), plans }
    }

    pub fn csv(&self, name: &str) -> Option<&'c Object<Csv>> {
        self.csvs.iter().copied().find(|it| it.meta.name == name)
    }

    pub fn plan(&self, name: &str) -> Option<&'c Object<InstallPlan>> {
        self.plans.iter().copied().find(|it| it.meta.name == name)
    }

    /// The plan that is at work on a CSV.
    pub fn running_plan(&self, csv: &str) -> Option<&'c Object<InstallPlan>> {
        self.plans.iter().copied().find(|it| it.is_running() && it.installs(csv))
    }

    pub fn predecessor(&self, csv: &Object<Csv>) -> Option<&'c Object<Csv>> {
        self.csv(&csv.spec.replaces).filter(|it| it.meta.name != csv.meta.name)
    }

    pub fn successor(&self, csv: &Object<Csv>) -> Option<&'c Object<Csv>> {
        let name = &csv.meta.name;
        self.csvs
            .iter()
            .copied()
            .find(|it| it.spec.replaces == *name && it.meta.name != *name && !it.meta.is_deleting())
    }

    /// The chain of replacements, from this CSV on. A circle ends anywhere.
    pub fn line(&self, csv: &'c Object<Csv>) -> impl Iterator<Item = &'c Object<Csv>> {
        std::iter::successors(Some(csv), |it| self.successor(it)).take(self.csvs.len())
    }

    pub fn newest(&self, csv: &'c Object<Csv>) -> &'c Object<Csv> {
        self.line(csv).last().unwrap_or(csv)
    }

    /// Whether they are the same, or one replaces the other in some steps.
    pub fn are_kin(&self, one: &'c Object<Csv>, other: &'c Object<Csv>) -> bool {
        let descends = |from: &'c Object<Csv>, ancestor: &Object<Csv>| {
            let mut line = std::iter::successors(Some(from), |it| self.predecessor(it)).take(self.csvs.len());
            line.any(|it| it.meta.name == ancestor.meta.name)
        };
        descends(one, other) || descends(other, one)
    }

    /// The newest CSV that a Subscription has brought. Its status may not say so yet.
    pub fn installed(&self, subscription: &Object<Subscription>) -> Option<&'c Object<Csv>> {
        let (meta, status) = (&subscription.meta, &subscription.status);
        let takes_any = marks::is_set(meta, ADOPT) || meta.annotations.contains(GENERATED_BY);
        let has_ordered = |csv: &str| {
            let mut plans = self.plans.iter().filter(|it| it.spec.approved && it.installs(csv));
            plans.any(|plan| plan.meta.owners.iter().any(|owner| owner.uid == meta.uid))
        };
        let is_its_own = |csv: &&Object<Csv>| {
            (takes_any || has_ordered(&csv.meta.name))
                && operator_of(csv).package == subscription.spec.package
        };
        let named = self.csv(&status.current_csv).or_else(|| self.csv(&status.installed_csv));
        named.or_else(|| self.csvs.iter().copied().find(is_its_own)).map(|csv| self.newest(csv))
    }

    pub fn subscription_of(&self, csv: &'c Object<Csv>) -> Option<&'c Object<Subscription>> {
        let mut all = self.subscriptions.iter().copied();
        all.find(|it| self.installed(it).is_some_and(|installed| self.are_kin(installed, csv)))
    }
}

fn properties_of(csv: &Object<Csv>) -> Option<Vec<Property>> {
    Property::from_annotation(csv.meta.annotations.get(PROPERTIES)?).ok()
}

/// The label of what was installed with a CSV. Its own labels prove nothing: a tenant may set them.
pub fn proof_of(csv: &Object<Csv>) -> Option<String> {
    crate::names::proof(&operator_of(csv).package, &csv.meta.namespace)
}

/// A CSV as the resolver sees it.
pub fn operator_of(csv: &Object<Csv>) -> Operator {
    let properties = properties_of(csv).unwrap_or_else(|| {
        let provided = csv.spec.owned().map(|it| Property::new("olm.gvk", it.api()));
        let required = csv.spec.required().map(|it| Property::new("olm.gvk.required", it.api()));
        provided.chain(required).chain([Property::package("", &csv.spec.version)]).collect()
    });
    Operator::new(&csv.meta.name, &properties)
}
