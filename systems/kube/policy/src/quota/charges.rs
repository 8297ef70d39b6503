//! What admission has added to one figure for objects that we have not seen yet.

use std::collections::VecDeque;
use std::time::Duration;

use evenkeel_kube_api::quantity::Quantity;
use evenkeel_model::Time;

use super::count::Count;

/// Where it cannot tell a charge from something else, it assumes a charge. That can only delay
/// giving room back.
#[derive(Clone, Default)]
pub struct Charges {
    /// The least that the stored figure can be if nobody else has raised it since the last plan.
    floor: Option<Quantity>,
    /// Oldest first, and at most one for each second.
    open: VecDeque<(Time, Quantity)>,
    /// When the figure was last seen to rise.
    pub latest: Option<Time>,
}

pub struct Settlement {
    pub used: Quantity,
    /// Whether `used` rests on an object never having been made, which only a live read can show.
    pub drops_charge: bool,
    pub next_expiry: Option<Time>,
}

impl Charges {
    /// `rewritten` says whether the quota has changed since the last plan.
    pub fn observe(&mut self, stored: Quantity, rewritten: bool, count: &Count, now: Time) {
        match self.floor {
            Some(_) if !rewritten => {}
            Some(floor) if stored <= floor => self.floor = Some(stored),
            Some(floor) => {
                self.add(stored - floor, now);
                (self.floor, self.latest) = (Some(stored), Some(now));
            }
            // At first sight, any excess over the count may be a charge.
            None => {
                self.add(stored, now);
                self.floor = Some(stored);
            }
        }
        self.close(count.arrived);
        // An object can be seen before its charge, and can grow without being new.
        self.close(count.total + sum(self.open.iter()) - stored);
    }

    pub fn settle(&self, counted: Quantity, now: Time, lifetime: Duration) -> Settlement {
        let expiry = |(charged, _): &(Time, Quantity)| charged.plus(lifetime);
        let expired = self.open.iter().take_while(|charge| expiry(charge) <= now).count();
        Settlement {
            used: counted + sum(self.open.iter().skip(expired)),
            drops_charge: expired > 0,
            next_expiry: self.open.get(expired).map(expiry),
        }
    }

    /// Notes a write that may or may not land before the next plan.
    pub fn propose(&mut self, used: Quantity) {
        self.floor = self.floor.min(Some(used));
    }

    fn add(&mut self, amount: Quantity, now: Time) {
        let same_second = self.open.pop_back_if(|(charged, _)| charged.as_second() == now.as_second());
        self.open.push_back((now, amount + sum(same_second.iter())));
    }

    fn close(&mut self, mut amount: Quantity) {
        while amount > Quantity::default()
            && let Some((charged, open)) = self.open.pop_front()
        {
            if open > amount {
                self.open.push_front((charged, open - amount));
            }
            amount = amount - open;
        }
    }
}

fn sum<'a>(charges: impl Iterator<Item = &'a (Time, Quantity)>) -> Quantity {
    charges.fold(Quantity::default(), |sum, (_, amount)| sum + *amount)
}
