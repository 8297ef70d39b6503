//! OperatorConditions: what an operator writes into the spec is acknowledged in the status.

use evenkeel_model::{Condition, Key, Plan, World};
use evenkeel_olm_api::OperatorCondition;

use crate::Settings;

pub fn plan(_: &Settings, world: &World, key: &Key, plan: &mut Plan) {
    let Some(object) = world.at::<OperatorCondition>(key) else { return };
    let mut status = object.status.clone();
    for said in &object.spec.conditions.0 {
        status
            .conditions
            .set(Condition { observed_generation: Some(object.meta.generation), ..said.clone() });
    }
    plan.report(object, &object.status, &status);
}
