//! Running the resolver.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_model::{Pending, Probe};
use evenkeel_olm_catalog::Operator;
use evenkeel_olm_resolver::{Choice, Conflict, Problem, Source, Want, resolve};

use crate::{Board, Snapshot};

pub struct Solve {
    /// Each with its name, in order of preference.
    pub sources: Vec<(String, Snapshot)>,
    pub installed: Vec<Operator>,
    pub wants: Vec<Want>,
    pub board: Board,
}

impl Solve {
    pub fn run(&self) -> Result<Vec<Choice>, Conflict> {
        let sources =
            self.sources.iter().map(|(name, it)| Source { name: name.clone(), catalog: it.catalog.clone() });
        resolve(&Problem {
            sources: sources.collect(),
            installed: self.installed.clone(),
            wants: self.wants.clone(),
        })
    }
}

impl Hash for Solve {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.sources, &self.installed, &self.wants).hash(state);
    }
}

impl Probe for Solve {
    type Found = Result<Vec<Choice>, Conflict>;

    /// The resolver has a shorter limit of its own.
    const TIMEOUT: Duration = Duration::from_secs(120);

    fn fetch(self: Arc<Self>) -> Pending<Self::Found> {
        Box::pin(evenkeel_web::off_thread(move || {
            let start = Instant::now();
            let answer = self.run();
            let notes = &mut *self.board.lock();
            let (count, time) = if answer.is_ok() { &mut notes.resolved } else { &mut notes.unresolved };
            (*count, *time) = (*count + 1, *time + start.elapsed());
            Ok(answer)
        }))
    }
}
