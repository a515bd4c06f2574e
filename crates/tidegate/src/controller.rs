//! The loop: takes in rules, readings, cluster updates and replies, lets the core decide, and starts its actions.
//!
//! Nothing in it waits for a server, so nothing that is slow or down can hold up anything else.

mod journal;
mod troubles;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tidegate_cluster::{Leadership, Update, Watch};
use tidegate_core::reading::Sweep;
use tidegate_core::{Fleet, Name, RuleSet, Run, Settings, Time};
use tidegate_sources::Sources;
use tidegate_store::{Feed, Snapshot};
use tidegate_web::{Leader, Role, Shared, SourceHealth, State};
use tidegate_workers::Caller;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use self::journal::Journal;
use self::troubles::Troubles;
use crate::args::fleet::Setup;
use crate::clock::Clock;
use crate::effects::{self, Effects};

/// Inputs that come within this time of a pass share the next one.
const LEAST_REST: Duration = Duration::from_millis(5);
/// The loop rests this many times as long as a pass took, so deciding never takes much over a tenth of a core.
const REST_PER_PASS: u32 = 9;
/// A term's first pass waits this long for every source, so that a count is not set from `min` and then again from work.
const FIRST_READINGS_WITHIN: Duration = Duration::from_millis(300);
const HOUSEKEEPING_EVERY: Duration = Duration::from_secs(1);
/// How long a stop waits for fences to be lifted. In an election the next leader finishes the job, and work waits for it.
const STOP_WITHIN: Duration = Duration::from_secs(10);
const HAND_OVER_WITHIN: Duration = Duration::from_secs(1);
const FLUSH_WITHIN: Duration = Duration::from_secs(2);

pub struct Controller {
    shared: Arc<Shared>,
    settings: Settings,
    clock: Clock,
    feed: Feed,
    rules: Option<Arc<RuleSet>>,
    sources: Arc<Sources>,
    sweeps: mpsc::Receiver<Sweep>,
    unheard_sources: HashSet<Name>,
    first_readings_by: Instant,
    watch: Watch,
    watched_count: usize,
    /// Where a fence that no rule accounts for is ours to lift, and not another Tidegate's.
    own_namespaces: HashSet<Name>,
    allowed_namespaces: Vec<Name>,
    leadership: Leadership,
    is_elected: bool,
    /// The term that the fleet's memory belongs to.
    term: Option<u64>,
    effects: Effects,
    journal: Journal,
    troubles: Troubles,
    next_housekeeping: Instant,
}

impl Controller {
    pub fn new(setup: Setup, shared: Arc<Shared>, election: Option<Leadership>) -> Self {
        let (is_elected, leadership) = (election.is_some(), election.unwrap_or_else(Leadership::sole));
        let (sources, sweeps) = Sources::start(&setup.sources);
        let sources = Arc::new(sources);
        let writer = setup.cluster.writer(leadership.clone());
        Self {
            journal: Journal::start(setup.store.history(), shared.clone()),
            shared,
            settings: setup.settings,
            clock: Clock::start(),
            rules: None,
            effects: Effects::new(writer, Caller::new(&setup.sources), Some(sources.clone())),
            sources,
            sweeps,
            unheard_sources: HashSet::new(),
            first_readings_by: Instant::now(),
            watch: setup.cluster.watch(&setup.context.namespaces),
            watched_count: 0,
            own_namespaces: HashSet::new(),
            allowed_namespaces: setup.context.namespaces.clone(),
            feed: setup.store.watch(setup.context),
            leadership,
            is_elected,
            term: None,
            troubles: Troubles::default(),
            next_housekeeping: Instant::now(),
        }
    }

    /// Runs until `stop`, then lifts its fences and gives up the Lease.
    pub async fn run(mut self, stop: CancellationToken) -> anyhow::Result<()> {
        let outcome = self.turn_until(stop).await;
        self.effects.abandon();
        self.leadership.resign().await;
        let _ =
            timeout(FLUSH_WITHIN, async { tokio::join!(self.effects.writer().flush(), self.journal.close()) }).await;
        outcome
    }

    async fn turn_until(&mut self, stop: CancellationToken) -> anyhow::Result<()> {
        let (mut next_pass, mut rested_at) = (Instant::now(), Instant::now());
        let mut stop_by = None;
        loop {
            tokio::select! {
                () = sleep_until(next_pass) => {
                    let started = Instant::now();
                    let wait = self.pass(stop_by.is_some());
                    if stop_by.is_some_and(|deadline| self.has_stopped(deadline)) {
                        return Ok(());
                    }
                    rested_at = Instant::now() + (started.elapsed() * REST_PER_PASS).clamp(LEAST_REST, HOUSEKEEPING_EVERY);
                    next_pass = (started + wait).min(stop_by.unwrap_or(self.next_housekeeping)).max(rested_at);
                    continue;
                }
                () = stop.cancelled(), if stop_by.is_none() => {
                    tracing::info!("stopping");
                    stop_by = Some(Instant::now() + if self.is_elected { HAND_OVER_WITHIN } else { STOP_WITHIN });
                }
                () = self.leadership.changed() => {}
                snapshot = self.feed.next() => self.take_rules(snapshot)?,
                updates = self.watch.next() => self.take_updates(updates),
                Some(sweep) = self.sweeps.recv() => {
                    self.unheard_sources.remove(&sweep.source);
                    self.shared.lock().fleet.record_sweep(sweep, self.clock.now());
                }
                finished = self.effects.next() => {
                    let (finished, now, state) = (finished?, self.clock.now(), &mut *self.shared.lock());
                    self.journal.note(&finished, state, now);
                    finished.record(&mut state.fleet, now);
                }
            }
            next_pass = rested_at;
        }
    }

    /// Returns how long the next pass may wait if nothing comes in.
    fn pass(&mut self, stopping: bool) -> Duration {
        let shared = self.shared.clone();
        let (state, now) = (&mut *shared.lock(), self.clock.now());
        self.follow_election(state);
        let mut wake_at = now + HOUSEKEEPING_EVERY;
        let patience = self.first_readings_by.saturating_duration_since(Instant::now());
        if !self.unheard_sources.is_empty() && !patience.is_zero() {
            wake_at = now + patience;
        } else if self.term.is_some() {
            if stopping {
                state.fleet.stand_down();
            }
            let step = state.fleet.decide(now);
            self.effects.start(step.actions, &state.fleet);
            wake_at = wake_at.min(step.wake_at).min(step.ask_at);
        }
        if state.fleet.workloads().len() != self.watched_count {
            self.aim_watch(&state.fleet);
        }
        if Instant::now() >= self.next_housekeeping {
            self.next_housekeeping = Instant::now() + HOUSEKEEPING_EVERY;
            state.sources = self.sources.health().into_iter().map(source_health).collect();
            self.troubles.log(state, self.leadership.problem());
        }
        state.passed(now);
        wake_at.since(now)
    }

    fn has_stopped(&self, deadline: Instant) -> bool {
        let has_fences = self.term.is_some() && self.settings.run == Run::Live && self.shared.lock().fleet.has_fences();
        let is_late = Instant::now() >= deadline;
        if has_fences && is_late {
            tracing::warn!(
                "some workers may still be fenced; the next leader, or `tidegate release --all`, lifts that"
            );
        }
        is_late || !(has_fences || self.effects.is_writing())
    }

    /// Each term starts with an empty memory, because another leader may have changed anything in between.
    fn follow_election(&mut self, state: &mut State) {
        let term = self.leadership.term();
        if std::mem::replace(&mut self.term, term) != term {
            if self.is_elected {
                tracing::info!("{}", if term.is_some() { "leading" } else { "no longer leading" });
            }
            self.effects.abandon();
            self.troubles = Troubles::default();
            state.fleet = state.fleet.for_next_term();
            self.apply_rules(&mut state.fleet);
            if self.rules.is_some() {
                self.journal.reload();
            }
        }
        let holder = self.leadership.holder().map(|holder| Leader {
            identity: holder.identity.to_string(),
            address: holder.address.as_deref().map(str::to_owned),
        });
        state.role = match (term, holder) {
            _ if self.settings.run != Run::Live => Role::DryRun,
            _ if !self.is_elected => Role::Sole,
            (Some(_), holder) => Role::Leader { identity: holder.map(|holder| holder.identity).unwrap_or_default() },
            (None, holder) => Role::Follower(holder),
        };
    }

    fn take_rules(&mut self, snapshot: Result<Snapshot, tidegate_store::Error>) -> anyhow::Result<()> {
        let shared = self.shared.clone();
        let state = &mut *shared.lock();
        let (rules, problems) = match snapshot {
            Ok(Snapshot { rules, problems }) => {
                (Some(rules), problems.into_iter().map(|problem| problem.text).collect())
            }
            Err(error) if error.may_pass() => (None, vec![format!("{:#}", anyhow::Error::from(error))]),
            Err(error) => return Err(error.into()),
        };
        troubles::log_new_problems(&state.problems, &problems);
        state.problems = problems;
        let Some(rules) = rules.filter(|new| self.rules.as_ref().is_none_or(|old| !Arc::ptr_eq(old, new))) else {
            return Ok(());
        };
        tracing::info!(consumers = rules.consumers.len(), budgets = rules.budgets.len(), "rules loaded");
        state.ready |= rules.consumers.is_empty();
        if self.rules.replace(rules).is_none() {
            self.journal.reload();
        }
        self.apply_rules(&mut state.fleet);
        Ok(())
    }

    fn apply_rules(&mut self, fleet: &mut Fleet) {
        let Some(rules) = &self.rules else { return };
        let is_first = fleet.consumers().len() == 0;
        fleet.set_rules(RuleSet::clone(rules));
        let named = fleet.consumers().map(|consumer| &consumer.id.namespace).chain([&self.settings.namespace]);
        self.own_namespaces = named.chain(&self.allowed_namespaces).cloned().collect();
        // A follower keeps its watches warm, and leaves the brokers alone.
        let probes = if self.term.is_some() { fleet.probes() } else { Default::default() };
        if is_first {
            self.unheard_sources = probes.keys().cloned().collect();
            self.first_readings_by = Instant::now() + FIRST_READINGS_WITHIN;
        }
        self.sources.set_probes(probes);
        self.aim_watch(fleet);
    }

    fn aim_watch(&mut self, fleet: &Fleet) {
        self.watched_count = fleet.workloads().len();
        self.watch.want(fleet.workloads().map(|(id, needs_usage)| (id.clone(), needs_usage)));
    }

    fn take_updates(&mut self, updates: Vec<Update>) {
        let (state, now) = (&mut *self.shared.lock(), self.clock.now());
        state.ready = true;
        for update in updates {
            // Its rule was deleted while no controller ran. For a workload that has a rule, this changes nothing.
            if let Update::Workload(id, Ok((_, pods))) = &update
                && self.own_namespaces.contains(&id.namespace)
                && pods.iter().any(|pod| !pod.terminating && pod.notes != Default::default())
            {
                state.fleet.release(id.clone());
            }
            effects::record_update(update, &mut state.fleet, now);
        }
    }
}

fn source_health(health: tidegate_sources::Health) -> SourceHealth {
    SourceHealth {
        name: health.name,
        kind: health.kind,
        error: health.error,
        last_success: health.last_success.map(Time::from),
        sweep_cost: health.sweep_cost,
        sweeps: health.sweeps,
        failures: health.failures,
    }
}
