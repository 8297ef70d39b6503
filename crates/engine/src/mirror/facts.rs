//! Fetches the answers to planners' queries, for as long as some key wants them.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_model::{Answer, Pending, Query, Question, Refusal, Time, Topic};
use foldhash::HashMap;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Semaphore;

use super::{Background, Known, Mirror};
use crate::delay::{backoff, holding_briefly};

const MAX_FETCHES_AT_ONCE: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// Puts a question to the API server with the query's account. Without one, questions are asked
/// with our own credentials, and only those that a GET can answer.
pub type Asker = Arc<dyn Fn(Query) -> BoxFuture<'static, Result<Bytes, Refusal>> + Send + Sync>;

pub struct Facts {
    mirror: Arc<Mirror>,
    asker: Option<Asker>,
    /// With whether the answer can change.
    wanted: HashMap<Topic, (Background, bool)>,
    places: Arc<Semaphore>,
}

impl Facts {
    pub fn new(mirror: Arc<Mirror>, asker: Option<Asker>) -> Self {
        Self {
            mirror,
            asker,
            wanted: HashMap::default(),
            places: Arc::new(Semaphore::new(MAX_FETCHES_AT_ONCE)),
        }
    }

    pub fn want(&mut self, query: Query) {
        let (topic, changes) = (Topic::of(&query), query.refresh.is_some());
        let (mirror, asker, places) = (self.mirror.clone(), self.asker.clone(), self.places.clone());
        let keep_fresh = async move {
            let mut failures = 0;
            loop {
                let fetch = mirror.fetch(&query, asker.as_ref());
                let answer = holding_briefly(places.acquire().await, fetch).await;
                let again = match &answer.result {
                    // A periodic question that was clearly refused can wait for its turn.
                    Err(refusal)
                        if query.refresh.is_none_or(|it| it > LONGEST_RETRY) || refusal.code == 0 =>
                    {
                        failures += 1;
                        Some(backoff(
                            failures,
                            query.refresh.map_or(LONGEST_RETRY, |it| it.min(LONGEST_RETRY)),
                        ))
                    }
                    _ => {
                        failures = 0;
                        query.refresh
                    }
                };

                mirror.update(|known| known.cache.set_answer(topic, answer, &mut known.changes));
                match again {
                    Some(delay) => tokio::time::sleep(delay).await,
                    None => return,
                }
            }
        };
        self.wanted.entry(topic).or_insert_with(|| (Background::spawn(keep_fresh), changes));
    }

    /// The facts that another leader's writes may have outdated.
    pub fn changing(&self) -> Vec<Topic> {
        self.wanted.iter().filter(|(_, (_, changes))| *changes).map(|(topic, _)| *topic).collect()
    }

    /// Does nothing for a topic that is no fact.
    pub fn forget(&mut self, known: &mut Known, topic: Topic) {
        if self.wanted.remove(&topic).is_some() {
            known.cache.forget_answer(topic);
        }
    }
}

impl Mirror {
    pub async fn fetch(&self, query: &Query, asker: Option<&Asker>) -> Answer {
        let mut found = None;
        let limit = if let Question::Outside(probe) = &query.question { probe.timeout } else { TIMEOUT };
        let fetch = async {
            match (&query.question, asker) {
                (Question::File(path), _) => tokio::fs::read(path)
                    .await
                    .map(Bytes::from)
                    .map_err(|error| Refusal::unanswered(format!("cannot read {}: {error}", path.display()))),
                (Question::Outside(probe), _) => {
                    found = Some(surviving_panics((probe.fetch)()).await?);
                    Ok(Bytes::new())
                }
                (_, Some(asker)) => asker(query.clone()).await,
                (Question::Read(path), None) => self.reader.get(path).await,
                (Question::Review { .. }, None) => {
                    Err(Refusal::new(403, "ReadOnly", "a review cannot be asked for read-only"))
                }
            }
        };
        let result = tokio::time::timeout(limit, fetch).await;
        let result = result.unwrap_or_else(|_| Err(Refusal::unanswered(format!("no answer in {limit:?}"))));
        Answer { at: Time(jiff::Timestamp::now()), result, found }
    }
}

/// A bug in a probe or an effect fails that alone.
pub async fn surviving_panics<T>(work: Pending<T>) -> Result<T, Refusal> {
    let result = AssertUnwindSafe(work).catch_unwind().await;
    result.unwrap_or_else(|_| Err(Refusal::new(500, "Bug", "Evenkeel hit a bug")))
}
