//! `evenkeel shadow`.

use std::fmt::Write as _;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use evenkeel_client::Reader;
use evenkeel_engine::{Metrics, PendingWrite};
use evenkeel_kube_api::flags::duration;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::Value;
use tokio::net::TcpListener;

use crate::output::{Format, plain, print};
use crate::process;
use crate::systems::{ClusterFlags, SystemFlags};

const METRICS_ADDRESS: &str = "127.0.0.1:10267";

#[derive(Args)]
pub struct Shadow {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Report and exit: with 0 if nothing is pending, 1 if something is, 2 on an error
    #[arg(long)]
    once: bool,
    /// How long the real controllers get to make a write [default: 60s, or 1s with --once]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    grace: Option<Duration>,
    /// With json, each write is one object on a line
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Where to serve /metrics, over plain HTTP [default: 127.0.0.1:10267]
    #[arg(long, value_name = "IP:PORT", conflicts_with = "once")]
    metrics_address: Option<SocketAddr>,
    #[command(flatten)]
    systems: SystemFlags,
}

impl Shadow {
    pub async fn run(self) -> ExitCode {
        process::start_logging(process::level(0));
        self.report().await.unwrap_or_else(|error| {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        })
    }

    async fn report(&self) -> anyhow::Result<ExitCode> {
        let reader = Reader::connect(&self.cluster.connection()).await?;
        let (controllers, metrics) = (self.systems.observers()?, Arc::<Metrics>::default());
        let mut shadow = evenkeel_engine::Shadow::start(reader, controllers, &metrics).await?;
        shadow.load().await?;
        if self.once {
            let writes = shadow.once(self.grace.unwrap_or(Duration::from_secs(1))).await;
            self.show(&writes)?;
            match writes.len() {
                0 => eprintln!("Nothing is pending: Evenkeel would write nothing to this cluster."),
                count => eprintln!("Pending writes: {count}."),
            }
            return Ok(ExitCode::from(u8::from(!writes.is_empty())));
        }
        let mut shutdown = std::pin::pin!(process::shutdown()?);
        match (
            TcpListener::bind(self.metrics_address.unwrap_or(METRICS_ADDRESS.parse()?)).await,
            self.metrics_address,
        ) {
            (Ok(listener), _) => {
                tracing::info!("metrics are at http://{}/metrics", listener.local_addr()?);
                tokio::spawn(serve_metrics(listener, metrics));
            }
            (Err(error), Some(address)) => return Err(error).context(format!("cannot listen on {address}")),
            (Err(error), None) => {
                tracing::warn!("no metrics: {METRICS_ADDRESS}: {error}; pass --metrics-address")
            }
        }
        let grace = self.grace.unwrap_or(Duration::from_secs(60));
        tracing::info!("watching for writes that the real controllers leave undone for {grace:?}");
        loop {
            tokio::select! {
                writes = shadow.next(grace) => self.show(&writes)?,
                () = &mut shutdown => return Ok(ExitCode::SUCCESS),
            }
        }
    }

    fn show(&self, writes: &[PendingWrite]) -> anyhow::Result<()> {
        for write in writes {
            print(&match self.output {
                Format::Json => serde_json::to_string(write)?,
                Format::Text => as_text(write)?,
            })?;
        }
        Ok(())
    }
}

fn as_text(write: &PendingWrite) -> anyhow::Result<String> {
    let PendingWrite { controller, verb, kind, namespace, name, count, .. } = write;
    let copies = if *count > 1 { format!("{count} x ") } else { String::new() };
    let slash = if namespace.is_empty() { "" } else { "/" };
    let part = write.subresource.map(|name| format!("{name} of ")).unwrap_or_default();
    let mut text = format!("{verb} {copies}{part}{kind} {namespace}{slash}{} ({controller})\n", plain(name));
    let yaml =
        |value: &Value| if value.is_null() { Ok(String::new()) } else { serde_saphyr::to_string(value) };
    for line in similar::TextDiff::from_lines(&yaml(&write.before)?, &yaml(&write.after)?).iter_all_changes()
    {
        writeln!(text, "  {} {}", line.tag(), plain(line.value().trim_end()))?;
    }
    Ok(text)
}

/// The metrics are counts by controller and hold nothing of the cluster's objects.
async fn serve_metrics(listener: TcpListener, metrics: Arc<Metrics>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let metrics = metrics.clone();
        let answer = hyper::service::service_fn(move |request| {
            let (code, body) = if request.uri().path() == "/metrics" {
                (200, metrics.encode())
            } else {
                (404, String::new())
            };
            std::future::ready(
                hyper::Response::builder()
                    .status(code)
                    .header("content-type", Metrics::CONTENT_TYPE)
                    .body(body),
            )
        });
        tokio::spawn(
            http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), answer),
        );
    }
}
