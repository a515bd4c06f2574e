//! One loop that sweeps a set of probes, sends what it read, and rests.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tidegate_core::Name;
use tidegate_core::reading::{Probe, Reading, Sweep, Unknown};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::pace::Pace;
use crate::Link;
use crate::source::Metering;

const MONTH: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Default)]
pub struct Status {
    pub error: Option<Name>,
    pub last_success: Option<jiff::Timestamp>,
    pub cost: Duration,
    pub interval: Duration,
    pub requests_per_month: Option<u64>,
}

/// What a source's lanes keep together, and what outlives them.
#[derive(Default)]
pub struct SweepCounts {
    sweeps: AtomicU64,
    failures: AtomicU64,
    /// An outage is logged once, and not by every lane.
    logged_error: Mutex<Option<Name>>,
}

impl SweepCounts {
    fn log_change(&self, source: &str, error: Option<&Name>) {
        let mut logged = self.logged_error.lock().unwrap_or_else(PoisonError::into_inner);
        match error {
            _ if logged.as_ref() == error => {}
            Some(error) => tracing::warn!(source, error = &**error, "cannot read a source"),
            None => tracing::info!(source, "a source answers again"),
        }
        *logged = error.cloned();
    }

    pub fn counts(&self) -> (u64, u64) {
        (self.sweeps.load(Relaxed), self.failures.load(Relaxed))
    }
}

pub struct Lane {
    probes: watch::Sender<Arc<[Probe]>>,
    status: watch::Receiver<Status>,
    _task: AbortOnDropHandle<()>,
}

impl Lane {
    pub fn start(
        link: Arc<Link>,
        probes: Vec<Probe>,
        sweeps: mpsc::Sender<Sweep>,
        sweep_counts: Arc<SweepCounts>,
    ) -> Self {
        let (probes, wanted) = watch::channel(probes.into());
        let (report, status) = watch::channel(Status::default());
        let pace = Pace::new(link.settings().kind.fastest);
        let task = tokio::spawn(Sweeper { link, pace, metering: None, report, sweep_counts }.run(wanted, sweeps));
        Self { probes, status, _task: AbortOnDropHandle::new(task) }
    }

    pub fn set_probes(&self, probes: Vec<Probe>) {
        if **self.probes.borrow() != *probes {
            self.probes.send_replace(probes.into());
        }
    }

    pub fn probe_count(&self) -> usize {
        self.probes.borrow().len()
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }
}

struct Sweeper {
    link: Arc<Link>,
    pace: Pace,
    metering: Option<Metering>,
    report: watch::Sender<Status>,
    sweep_counts: Arc<SweepCounts>,
}

impl Sweeper {
    async fn run(mut self, mut wanted: watch::Receiver<Arc<[Probe]>>, sweeps: mpsc::Sender<Sweep>) {
        loop {
            let probes = wanted.borrow_and_update().clone();
            let (outcome, started) = self.sweep(&probes).await;
            let interval = self.record(outcome.as_ref().err(), started.elapsed(), probes.len());
            let source = self.link.settings().name().clone();
            let sweep =
                Sweep { source, fresh_for: interval + Link::deadline(&probes), readings: readings(&probes, outcome) };
            if sweeps.send(sweep).await.is_err() {
                return;
            }
            // A change of probes ends the wait early.
            if let Ok(Err(_lane_dropped)) = timeout_at(started + interval, wanted.changed()).await {
                return;
            }
        }
    }

    /// Also says when the reading began, so that connecting is not counted as the cost of a sweep.
    async fn sweep(&mut self, probes: &[Probe]) -> (Result<Vec<Reading>, Name>, Instant) {
        let attempted = Instant::now();
        let source = match self.link.open().await {
            Ok(source) => source,
            Err(cause) => return (Err(cause), attempted),
        };
        let started = Instant::now();
        let outcome = self.link.read(probes).await;
        self.metering = source.metering();
        (outcome, started)
    }

    /// Returns the time from the start of this sweep to the start of the next.
    fn record(&mut self, error: Option<&Name>, cost: Duration, probes: usize) -> Duration {
        let source = &**self.link.settings().name();
        let mut status = self.report.borrow().clone();
        self.sweep_counts.sweeps.fetch_add(1, Relaxed);
        if status.error.as_ref() != error {
            self.sweep_counts.log_change(source, error);
        }
        if error.is_some() {
            self.sweep_counts.failures.fetch_add(1, Relaxed);
            status.interval = self.pace.after_failure();
        } else {
            status.last_success = Some(jiff::Timestamp::now());
            status.cost = cost;
            status.interval = self.pace.after_success(cost, probes);
            if let Some(Metering { interval, requests_per_sweep }) = self.metering {
                status.interval = interval.max(cost);
                status.requests_per_month = Some((requests_per_sweep * MONTH.div_duration_f64(status.interval)) as u64);
            }
        }
        status.error = error.cloned();
        let interval = status.interval;
        self.report.send_replace(status);
        interval
    }
}

/// Pairs probes with their answers. A failure makes them all unknown.
pub fn readings(probes: &[Probe], outcome: Result<Vec<Reading>, Name>) -> Vec<(Probe, Reading)> {
    let readings = outcome.unwrap_or_else(|cause| vec![Reading::Unknown(Unknown::failed(cause)); probes.len()]);
    probes.iter().cloned().zip(readings).collect()
}
