//! The engine's life: connect, stand by, lead, stop.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_client::Client;
use evenkeel_model::{Controllers, Event, Severity, StoreId, Subject};
use foldhash::HashSet;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::delay::until;
use crate::election::Candidate;
use crate::executor::Executor;
use crate::fence::Fence;
use crate::mirror::{Known, Mirror};
use crate::planning::Planning;
use crate::runtime::gather_news_for;
use crate::scheduler::Scheduler;
use crate::{Election, Error, Metrics, Rate};

/// A static pod may start just before its API server.
const WAIT_FOR_SERVER: Duration = Duration::from_secs(5);
const WAIT_FOR_WRITES_AT_EXIT: Duration = Duration::from_secs(3);
const WAIT_FOR_EVENTS_AT_EXIT: Duration = Duration::from_secs(2);

/// Controllers that lead, or stand by, together.
pub struct System {
    pub name: &'static str,
    pub controllers: Controllers,
    /// Without one, the system acts at once.
    pub election: Option<Election>,
}

#[derive(Clone)]
pub struct Options {
    /// Whether each controller writes as its own ServiceAccount.
    pub account_credentials: bool,
    pub rate: Option<Rate>,
    pub field_manager: &'static str,
    pub metrics: Arc<Metrics>,
}

impl Default for Options {
    fn default() -> Self {
        Self { account_credentials: false, rate: None, field_manager: "evenkeel", metrics: Arc::default() }
    }
}

type Leadership = Result<(Range<usize>, Fence), Error>;

/// Runs until `shutdown` finishes, a lease is lost, or the server turns out to be unusable.
pub async fn run(
    client: Client,
    systems: Vec<System>,
    options: Options,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    let mut shutdown = std::pin::pin!(shutdown);
    let (metrics, host) = (options.metrics.clone(), client.server().replace("https://", ""));
    client.observe(Box::new(move |method, code, took| metrics.requested(&host, method.as_str(), code, took)));
    let mirror = tokio::select! {
        mirror = Mirror::connect((*client).clone(), WAIT_FOR_SERVER) => mirror?,
        () = &mut shutdown => return Ok(()),
    };
    let executor = Arc::new(Executor::new(client.clone(), mirror.clone(), &options));
    let mut events = JoinSet::new();
    events.spawn(executor.events.clone().deliver());

    let (leadership_sender, mut leadership) = mpsc::unbounded_channel();
    let (resign, resigning) = watch::channel(());
    let (mut controllers, mut campaigns, mut fences) = (Controllers::new(), JoinSet::new(), Vec::new());
    for system in systems {
        let range = controllers.len()..controllers.len() + system.controllers.len();
        controllers.extend(system.controllers);
        let campaign = Campaign {
            system: system.name,
            controllers: range,
            executor: executor.clone(),
            metrics: options.metrics.clone(),
            leadership: leadership_sender.clone(),
        };
        let candidate = system.election.map(|election| Candidate::new(client.clone(), election));
        campaigns.spawn(campaign.run(candidate, resigning.clone()));
    }
    let count = controllers.len();
    let planning = Planning::new(&mirror, controllers, Some(executor.clone().asker()));
    let mut scheduler = Scheduler::new(planning, count, executor.clone(), options.metrics.clone());

    let (mut finished, mut reported) = (Vec::new(), HashSet::default());
    let result = loop {
        let next = {
            let mut known = mirror.lock();
            if let Err(error) =
                report_unreadable_kinds(&known, &scheduler.planning, &mut reported, &options.metrics)
            {
                break Err(error);
            }
            scheduler.turn(&mut known, std::mem::take(&mut finished))
        };
        gather_news_for(scheduler.gathering_time());
        // Lets replies and watch events arrive, so that the next turn takes them in together.
        tokio::task::yield_now().await;
        tokio::select! {
            biased;
            () = &mut shutdown => break Ok(()),
            Some(news) = leadership.recv() => match news {
                Ok((controllers, fence)) => {
                    scheduler.lead(&mut mirror.lock(), controllers, &fence);
                    fences.push(fence);
                }
                Err(error) => break Err(error),
            },
            Some(job) = scheduler.jobs.join_next() => {
                let jobs = std::iter::once(job).chain(std::iter::from_fn(|| scheduler.jobs.try_join_next()));
                match jobs.collect() {
                    Ok(jobs) => finished = jobs,
                    Err(bug) => break Err(Error(format!("the executor failed: {bug}"))),
                }
            }
            () = mirror.changed.notified() => {}
            () = async { if next.is_none_or(|at| at > Instant::now()) { until(next).await } } => {}
        }
    };

    // The next leader must find our last writes done, so the lease is kept if they are not.
    fences.iter().for_each(Fence::drain);
    let drained = async { while scheduler.jobs.join_next().await.is_some() {} };
    if timeout(WAIT_FOR_WRITES_AT_EXIT, drained).await.is_ok() {
        drop(resign);
        while campaigns.join_next().await.is_some() {}
    }
    fences.iter().for_each(Fence::close);
    if result.is_ok() {
        executor.events.hurry();
        let _ = timeout(WAIT_FOR_EVENTS_AT_EXIT, events.join_next()).await;
    }
    result
}

/// Says once that a kind cannot be read. Being refused one that a controller is made for, from
/// the very start, is a mistake in the set-up that waiting will not cure.
fn report_unreadable_kinds(
    known: &Known,
    planning: &Planning,
    reported: &mut HashSet<StoreId>,
    metrics: &Metrics,
) -> Result<(), Error> {
    reported.retain(|store| known.refused.contains_key(store));
    if known.refused.len() == reported.len() {
        return Ok(());
    }
    let forbidden = |refusal: &evenkeel_model::Refusal| matches!(refusal.code, 401 | 403);
    let never_read = || planning.triggering_stores().filter(|store| known.cache.store(*store).seen() == 0);
    if let Some(refusal) = never_read().filter_map(|store| known.refused.get(&store)).find(|it| forbidden(it))
    {
        return Err(Error(format!("permission refused: {refusal}")));
    }
    let still_starting = never_read().any(|store| !known.cache.store(store).covers(""));
    let mut outage_reported =
        reported.iter().any(|store| known.refused.get(store).is_some_and(|it| it.code == 0));
    for (store, refusal) in &known.refused {
        if (still_starting && forbidden(refusal)) || !reported.insert(*store) {
            continue;
        }
        metrics.kind_failed();
        if refusal.code != 0 {
            tracing::warn!("cannot read {}: {refusal}", known.cache.store(*store).source.kind);
        } else if !std::mem::replace(&mut outage_reported, true) {
            tracing::warn!("{refusal}");
        }
    }
    Ok(())
}

struct Campaign {
    system: &'static str,
    controllers: Range<usize>,
    executor: Arc<Executor>,
    metrics: Arc<Metrics>,
    leadership: mpsc::UnboundedSender<Leadership>,
}

impl Campaign {
    async fn run(self, candidate: Option<Candidate>, mut resigning: watch::Receiver<()>) {
        let Some(mut candidate) = candidate else { return self.announce(Fence::default()) };
        let lease = candidate.key.name.clone();
        self.metrics.set_leading(&lease, false);
        let term = async {
            if let Err(error) = candidate.acquire().await {
                return error;
            }
            self.metrics.set_leading(&lease, true);
            let subject = Subject { key: candidate.key.clone(), uid: candidate.lease_uid().to_owned() };
            let message = format!("{} became leader", candidate.identity);
            let event = Event { subject, severity: Severity::Normal, reason: "LeaderElection", message };
            self.executor.events.record("evenkeel", event, None);
            self.announce(candidate.fence.clone());
            candidate.keep().await
        };
        tokio::select! {
            error = term => drop(self.leadership.send(Err(error))),
            _ = resigning.changed() => candidate.release().await,
        }
    }

    fn announce(&self, fence: Fence) {
        tracing::debug!(system = self.system, "acting");
        // The engine is stopping if nobody listens.
        let _ = self.leadership.send(Ok((self.controllers.clone(), fence)));
    }
}
