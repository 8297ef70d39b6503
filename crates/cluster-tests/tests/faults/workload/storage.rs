//! Claims that compete for too few volumes, and deletions of both while they are in use.

use evenkeel_harness::{Value, json, merged, pod};

use super::Story;
use super::user::User;

pub fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

/// Each step adds two claims, a pod that mounts the first, and one volume, in either order.
#[derive(Default)]
pub struct Claims {
    batches: u32,
}

fn volume_name(user: &User, batch: u32) -> String {
    format!("{}-disk{batch}", user.namespace)
}

impl Claims {
    fn add_batch(&mut self, user: &mut User) {
        self.batches += 1;
        let (batch, class) = (self.batches, json!({"storageClassName": user.namespace}));
        let claim = |role: &str| {
            let (name, spec) = (format!("{role}{batch}"), merged(claim_spec(), class.clone()));
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
        };
        let disk = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/unused"}});
        let volume = json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume_name(user, batch)},
            "spec": merged(disk, class.clone()),
        });
        let mount =
            json!({"name": "data", "persistentVolumeClaim": {"claimName": format!("mounted{batch}")}});
        let mut objects = [claim("mounted"), claim("rival"), volume];
        user.rng.shuffle(&mut objects);
        objects.iter().for_each(|object| drop(user.api.create(object)));
        user.api.create(merged(pod(&format!("user{batch}")), json!({"spec": {"volumes": [mount]}})));
    }
}

impl Story for Claims {
    fn prepare(&mut self, user: &mut User) {
        self.add_batch(user);
    }

    fn step(&mut self, user: &mut User) {
        let batch = user.rng.u32(1..=self.batches);
        match user.rng.u32(..6) {
            0 | 1 => user.delete_in_background("persistentvolumeclaims", &format!("mounted{batch}")),
            2 => user.delete_in_background("persistentvolumes", &volume_name(user, batch)),
            _ => self.add_batch(user),
        }
    }

    /// A claim that is being deleted goes only after its pod.
    fn let_go(&mut self, user: &mut User) {
        for batch in 1..=self.batches {
            user.delete_in_background("pods", &format!("user{batch}"));
        }
    }

    fn clean_up(&mut self, user: &mut User) {
        for batch in 1..=self.batches {
            user.delete_in_background("persistentvolumes", &volume_name(user, batch));
        }
    }
}
