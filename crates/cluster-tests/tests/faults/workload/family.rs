//! Owners and dependents across two kinds, whose watches can fall behind each other.

use evenkeel_harness::{Value, config_map, deployment, json, merged, owner_reference};

use super::Story;
use super::user::User;

const HOLD: &str = "example.com/hold";

#[derive(Default)]
pub struct Family {
    /// References to every member that was ever made.
    members: Vec<Value>,
    held: Vec<Value>,
}

fn kind_and_name(reference: &Value) -> (&str, &str) {
    (reference["kind"].as_str().unwrap(), reference["name"].as_str().unwrap())
}

impl Family {
    fn add(&mut self, user: &mut User, owners: &[&Value]) -> Value {
        let name = format!("member{}", self.members.len());
        let empty_set = merged(deployment(&name, 0), json!({"kind": "ReplicaSet"}));
        let link = |&owner: &&Value| merged(owner.clone(), json!({"blockOwnerDeletion": !user.one_in(4)}));
        let owners: Vec<_> = owners.iter().map(link).collect();
        let finalizers = if user.one_in(5) { vec![HOLD] } else { Vec::new() };
        let metadata = json!({"metadata": {"ownerReferences": owners, "finalizers": finalizers}});
        let manifest = merged(user.pick(&[config_map(&name), empty_set]), metadata);
        let member = owner_reference(&user.api.create(manifest));
        self.members.push(member.clone());
        self.held.extend(finalizers.first().map(|_| member.clone()));
        member
    }

    fn delete(user: &mut User, member: &Value) {
        let (kind, name) = kind_and_name(member);
        user.delete_with_any_policy(kind, name);
    }
}

impl Story for Family {
    /// Each step makes an owner and a child at once, which is when a cache is likeliest to lack one.
    fn step(&mut self, user: &mut User) {
        let owner = self.add(user, &[]);
        let child = self.add(user, &[&owner]);
        match user.rng.u32(..5) {
            0 => {}
            1 => {
                // The child moves to another owner just before its first one goes.
                let (rescuer, (kind, name)) = (self.add(user, &[]), kind_and_name(&child));
                user.patch_if_present(kind, name, json!({"metadata": {"ownerReferences": [owner, rescuer]}}));
                Self::delete(user, &owner);
            }
            2 => {
                let relative = user.pick(&self.members[..self.members.len() - 1]);
                self.add(user, &[&child, &relative]);
                Self::delete(user, &relative);
            }
            _ => {
                self.add(user, &[&child]);
                Self::delete(user, &owner);
            }
        }
    }

    fn let_go(&mut self, user: &mut User) {
        // A strategic patch takes this finalizer and leaves the collector's.
        let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [HOLD]}}).to_string();
        let headers = [("content-type", "application/strategic-merge-patch+json")];
        for (kind, name) in self.held.iter().map(kind_and_name) {
            user.api.request_raw("PATCH", &user.api.path(kind, name), &headers, patch.as_bytes()).success();
        }
    }
}
