//! One seed's random workload. Its choices depend on the seed alone, never on the cluster's answers.

mod apps;
mod family;
mod storage;
mod user;

use evenkeel_harness::{Api, Cluster, bare_namespace, config_map, deployment, service};
use fastrand::Rng;

use self::user::User;

pub const STEPS: u32 = 30;

/// A line of related actions, such as the life of one Deployment.
trait Story: Send {
    /// Runs before the storm.
    fn prepare(&mut self, _: &mut User) {}

    fn step(&mut self, user: &mut User);

    /// Ends whatever the user does that keeps the cluster from settling.
    fn let_go(&mut self, _: &mut User) {}

    /// Deletes what is not in the namespace.
    fn clean_up(&mut self, _: &mut User) {}
}

pub struct Workload {
    pub seed: u64,
    pub user: User,
    stories: Vec<Box<dyn Story>>,
}

impl Workload {
    pub fn prepare(cluster: &Cluster, seed: u64) -> Self {
        let namespace = format!("seed-{seed}");
        cluster.create(bare_namespace(&namespace));
        let mut user = User::new(cluster.within(&namespace), namespace, Rng::with_seed(seed));
        user.api.wait_for("serviceaccounts", "default", |_| true);
        let mut stories: Vec<Box<dyn Story>> = vec![
            Box::new(apps::Rolling),
            Box::new(apps::Scaling::of("Deployment")),
            Box::new(apps::Scaling::of("ReplicaSet")),
            Box::new(apps::Scaling::of("StatefulSet")),
            Box::new(apps::Jobs::default()),
            Box::new(storage::Claims::default()),
            Box::new(family::Family::default()),
            Box::new(ShortLivedNamespace::default()),
        ];
        stories.iter_mut().for_each(|story| story.prepare(&mut user));
        Self { seed, user, stories }
    }

    pub fn step(&mut self) {
        let chosen = self.user.rng.usize(..self.stories.len());
        self.stories[chosen].step(&mut self.user);
    }

    pub fn let_go(&mut self) {
        self.stories.iter_mut().for_each(|story| story.let_go(&mut self.user));
    }

    pub fn delete_everything(&mut self) {
        let namespace = self.user.namespace.clone();
        self.user.delete_in_background("namespaces", &namespace);
        self.stories.iter_mut().for_each(|story| story.clean_up(&mut self.user));
    }
}

/// A second namespace, which is filled and then deleted while its controllers are still creating.
#[derive(Default)]
struct ShortLivedNamespace {
    steps: u32,
}

impl ShortLivedNamespace {
    fn name(user: &User) -> String {
        format!("{}-brief", user.namespace)
    }

    fn fill(api: &Api) {
        for object in [deployment("brief", 2), service("brief"), config_map("brief")] {
            api.create(object);
        }
    }
}

impl Story for ShortLivedNamespace {
    fn step(&mut self, user: &mut User) {
        self.steps += 1;
        let name = Self::name(user);
        match self.steps {
            1 => drop(user.api.create(bare_namespace(&name))),
            2 => Self::fill(&user.api.within(&name)),
            3 => user.delete_in_background("namespaces", &name),
            _ => {}
        }
    }

    fn clean_up(&mut self, user: &mut User) {
        user.delete_in_background("namespaces", &Self::name(user));
    }
}
