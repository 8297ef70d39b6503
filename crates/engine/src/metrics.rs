//! Metrics, under upstream's names where dashboards and alerts read them.

use std::time::Duration;

use evenkeel_model::{Refusal, Verb};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Named = [(&'static str, &'static str); 1];
type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Mutex<Registry>,
    adds: Family<Named, Counter>,
    depth: Family<Named, Gauge>,
    queue_duration: Family<Named, Histogram>,
    panics: Family<Named, Counter>,
    requests: Family<Labels<3>, Counter>,
    request_duration: Family<Labels<2>, Histogram>,
    writes: Family<Labels<3>, Counter>,
    warnings: Family<Named, Counter>,
    leading: Family<Labels<1>, Gauge>,
    unreadable_kinds: Counter,
    resident_bytes: Gauge,
    cpu_seconds: Counter<f64, std::sync::atomic::AtomicU64>,
    tasks: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::default();
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let r = &mut registry;
        let by_decade: fn() -> Histogram = || Histogram::new(exponential_buckets(1e-5, 10.0, 8));
        let by_doubling: fn() -> Histogram = || Histogram::new(exponential_buckets(0.002, 2.0, 15));
        Self {
            adds: add(r, "workqueue_adds", "Keys planned", Family::default()),
            depth: add(r, "workqueue_depth", "Plans waiting to be carried out", Family::default()),
            queue_duration: add(
                r,
                "workqueue_queue_duration_seconds",
                "How long plans waited",
                Family::new_with_constructor(by_decade),
            ),
            panics: add(r, "evenkeel_planner_panics", "Plans that hit a bug", Family::default()),
            requests: add(r, "rest_client_requests", "Requests to the API server", Family::default()),
            request_duration: add(
                r,
                "rest_client_request_duration_seconds",
                "Time until the API server began to answer",
                Family::new_with_constructor(by_doubling),
            ),
            writes: add(r, "evenkeel_writes", "Writes, by controller and result", Family::default()),
            warnings: Family::default(),
            leading: add(r, "leader_election_master_status", "1 while we hold the lease", Family::default()),
            unreadable_kinds: add(
                r,
                "garbagecollector_controller_resources_sync_error",
                "Times that a kind could not be listed",
                Counter::default(),
            ),
            resident_bytes: add(r, "process_resident_memory_bytes", "Resident memory", Gauge::default()),
            cpu_seconds: add(r, "process_cpu_seconds", "CPU time used", Counter::default()),
            tasks: add(
                r,
                "go_goroutines",
                "Async tasks, under the name that dashboards read",
                Gauge::default(),
            ),
            registry: Mutex::new(registry),
        }
    }
}

impl Metrics {
    pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    pub fn register(&self, name: &str, help: &str, metric: impl Metric) {
        self.registry.lock().register(name, help, metric);
    }

    /// Counts a controller's writes that drew a warning Event. Its system gives it a name.
    pub fn warnings(&self, controller: &'static str) -> Counter {
        self.warnings.get_or_create(&[("name", controller)]).clone()
    }

    pub fn encode(&self) -> String {
        let registry = self.registry.lock();
        let cpu = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
        self.cpu_seconds
            .inc_by((cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9 - self.cpu_seconds.get()).max(0.0));
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
        let pages: i64 = statm.split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0);
        self.resident_bytes.set(pages * rustix::param::page_size() as i64);
        self.tasks
            .set(tokio::runtime::Handle::try_current().map_or(0, |it| it.metrics().num_alive_tasks() as i64));
        let mut text = String::new();
        // Writing to a `String` cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }

    pub(crate) fn planned(&self, queue: &'static str, panicked: bool) {
        self.adds.get_or_create(&[("name", queue)]).inc();
        if panicked {
            self.panics.get_or_create(&[("name", queue)]).inc();
        }
    }

    pub(crate) fn queued(&self, queue: &'static str) {
        self.depth.get_or_create(&[("name", queue)]).inc();
    }

    /// `waited` is `None` for a plan that was dropped.
    pub(crate) fn dequeued(&self, queue: &'static str, waited: Option<Duration>) {
        self.depth.get_or_create(&[("name", queue)]).dec();
        if let Some(waited) = waited {
            self.queue_duration.get_or_create(&[("name", queue)]).observe(waited.as_secs_f64());
        }
    }

    pub(crate) fn requested(&self, host: &str, method: &str, code: u16, took: Duration) {
        let code = if code == 0 { "<error>".to_owned() } else { code.to_string() };
        self.requests
            .get_or_create(&[("code", code), ("host", host.into()), ("method", method.into())])
            .inc();
        self.request_duration
            .get_or_create(&[("host", host.into()), ("verb", method.into())])
            .observe(took.as_secs_f64());
    }

    pub(crate) fn wrote(&self, controller: &str, verb: Verb, refusal: Option<&Refusal>) {
        let result = refusal.map_or("ok".to_owned(), |refusal| refusal.code.to_string());
        self.writes
            .get_or_create(&[
                ("controller", controller.into()),
                ("verb", verb.to_string()),
                ("result", result),
            ])
            .inc();
    }

    pub(crate) fn set_leading(&self, lease: &str, leading: bool) {
        self.leading.get_or_create(&[("name", lease.into())]).set(leading.into());
    }

    pub(crate) fn kind_failed(&self) {
        self.unreadable_kinds.inc();
    }
}
