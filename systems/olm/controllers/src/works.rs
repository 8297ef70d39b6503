//! Keeps a set of objects with some account's rights, and sums up how they stand.

use evenkeel_managed::{Desired, Keeper, Ledger, Manager, Standing};
use evenkeel_model::{Key, Plan, Stored, World};

/// Upstream has two programs: one carries out InstallPlans, and the other does the rest.
pub const INSTALLER: Manager = Manager { name: "evenkeel-catalog", predecessors: &["catalog"] };
pub const RUNNER: Manager = Manager { name: "evenkeel-olm", predecessors: &["olm", "olm.install"] };

pub struct Works<'w, 'c> {
    pub world: &'w World<'c>,
    pub plan: Plan,
    /// Whom the writes from now on impersonate.
    user: Option<String>,
    attributed: usize,
    keeper: Keeper<'w, 'c>,
    /// Whether some object is still being fetched or written.
    pub is_busy: bool,
    /// The first object that cannot be written, and why.
    pub trouble: Option<(Key, String)>,
}

impl<'w, 'c> Works<'w, 'c> {
    pub fn new(world: &'w World<'c>, manager: Manager, ledger: Option<&Ledger>) -> Self {
        let keeper = Keeper::new(world, manager, ledger).adopting(true);
        Self {
            world,
            plan: Plan::default(),
            user: None,
            attributed: 0,
            keeper,
            is_busy: false,
            trouble: None,
        }
    }

    /// `None` for our own rights.
    pub fn act_as(&mut self, user: Option<&str>) {
        let done = std::mem::replace(&mut self.attributed, self.plan.actions.len());
        self.plan.actions.iter_mut().skip(done).for_each(|write| write.user.clone_from(&self.user));
        self.user = user.map(str::to_owned);
    }

    /// Gives the object once it is as desired.
    pub fn ensure(&mut self, desired: &Desired) -> Option<&'c dyn Stored> {
        match self.keeper.ensure(&mut self.plan, desired) {
            Standing::Current(object) => return Some(object),
            Standing::Blocked(obstacle) => self.fail(&desired.key, obstacle),
            Standing::Checking | Standing::Changing => {}
        }
        self.is_busy = true;
        None
    }

    /// Adds a write of the caller's own making.
    pub fn write(&mut self, key: &Key, add: impl FnOnce(&mut Plan)) {
        add(&mut self.plan);
        self.is_busy = true;
        if let Some(failure) = self.world.failure().filter(|it| it.target == *key) {
            self.fail(key, &failure.refusal);
        }
    }

    pub fn fail(&mut self, key: &Key, why: impl ToString) {
        self.trouble.get_or_insert_with(|| (key.clone(), why.to_string()));
    }

    pub fn finish(mut self, plan: &mut Plan) -> Ledger {
        self.act_as(None);
        plan.actions.append(&mut self.plan.actions);
        plan.confirmations.append(&mut self.plan.confirmations);
        plan.events.append(&mut self.plan.events);
        self.plan.wake.into_iter().for_each(|at| plan.wake_at(at));
        self.keeper.finish()
    }
}
