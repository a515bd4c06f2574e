//! The loop: takes in rules, readings, cluster updates and replies, lets the core decide, and starts its actions.
//!
//! Nothing in it waits for a server, so nothing that is slow or down can hold up anything else.

mod adoption;
mod departures;
mod journal;
mod keeper;
mod observed;
mod rules;
mod standing;
mod troubles;
mod warnings;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tidegate_core::fleet::RuleEdit;
use tidegate_core::reading::Sweep;
use tidegate_core::rule::Mode;
use tidegate_core::{Fleet, Name, Run, Settings};
use tokio::sync::mpsc;
use tokio::task::JoinError;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use self::adoption::Adoption;
use self::departures::Departures;
use self::journal::Journal;
use self::keeper::Keeper;
use self::observed::Observed;
use self::rules::RulesInForce;
use self::standing::Standing;
use self::troubles::Troubles;
use self::warnings::Warnings;
use crate::ports::{Archive, Failure, Observation, Ports, RuleUpdate, Rules, Sources, Watch};
use crate::{ArchiveHealth, Clock, Effects, Finished, Shared, State};

/// Inputs that come within this time of a pass share the next one.
const LEAST_REST: Duration = Duration::from_millis(5);
/// The loop rests this many times as long as a pass took, so deciding never takes much over a tenth of a core.
const REST_PER_PASS: u32 = 9;
/// A term's first pass waits this long for every source and for the archive, so that a count is not set twice.
const FIRST_READINGS_WITHIN: Duration = Duration::from_millis(300);
const HOUSEKEEPING_EVERY: Duration = Duration::from_secs(1);
/// How long a stop waits for fences to be lifted. In an election the next leader finishes the job, and work waits for it.
const STOP_WITHIN: Duration = Duration::from_secs(10);
const HAND_OVER_WITHIN: Duration = Duration::from_secs(1);
const FLUSH_WITHIN: Duration = Duration::from_secs(2);

pub struct Options {
    /// The settings that the fleet in [`Shared`] was made with.
    pub settings: Settings,
    /// The only namespaces that rules may name; if empty, any.
    pub namespaces: Vec<Name>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Rules(Failure),
    #[error("an action failed")]
    Action(#[from] JoinError),
}

pub struct Controller {
    shared: Arc<Shared>,
    run: Run,
    clock: Clock,
    feed: Box<dyn Rules>,
    rules: RulesInForce,
    sources: Arc<dyn Sources>,
    sweeps: mpsc::Receiver<Sweep>,
    unheard_sources: HashSet<Name>,
    first_readings_by: Instant,
    watch: Box<dyn Watch>,
    watched_count: usize,
    adoption: Adoption,
    standing: Standing,
    effects: Effects,
    journal: Journal,
    archive: Option<Arc<dyn Archive>>,
    keeper: Option<Keeper>,
    troubles: Troubles,
    warnings: Warnings,
    departures: Departures,
    observed: Observed,
    next_housekeeping: Instant,
}

impl Controller {
    pub fn new(options: Options, ports: Ports, shared: Arc<Shared>) -> Self {
        let run = options.settings.run;
        Self {
            run,
            clock: Clock::beside(ports.wall_clock),
            feed: ports.rules,
            rules: RulesInForce::new(options.settings.namespace.clone()),
            effects: Effects::new(ports.writer, ports.workers, Some(ports.sources.clone())),
            sources: ports.sources,
            sweeps: ports.sweeps,
            unheard_sources: HashSet::new(),
            first_readings_by: Instant::now(),
            watch: ports.watch,
            watched_count: 0,
            adoption: Adoption::new(options),
            standing: Standing::new(ports.election),
            journal: Journal::start(ports.history, run, shared.clone()),
            archive: None,
            keeper: None,
            shared,
            troubles: Troubles::default(),
            warnings: Warnings::default(),
            departures: Departures::default(),
            observed: Observed::default(),
            next_housekeeping: Instant::now(),
        }
    }

    /// Keeps what is learned across terms. Without an archive, each term learns anew.
    pub fn with_archive(self, archive: Arc<dyn Archive>) -> Self {
        Self { archive: Some(archive), ..self }
    }

    /// Runs until `stop`, then lifts its fences and gives up the Lease.
    pub async fn run(mut self, stop: CancellationToken) -> Result<(), Error> {
        let outcome = self.run_until(stop).await;
        self.effects.abandon();
        if let Some(keeper) = self.keeper.take() {
            let _ = timeout(HAND_OVER_WITHIN, keeper.finish()).await;
        }
        self.standing.resign().await;
        let flushed = async { tokio::join!(self.effects.writer().flush(), self.journal.close()) };
        let _ = timeout(FLUSH_WITHIN, flushed).await;
        outcome
    }

    async fn run_until(&mut self, stop: CancellationToken) -> Result<(), Error> {
        let mut next_pass = Instant::now();
        let mut rested_at = Instant::now();
        let mut stop_by = None;
        loop {
            tokio::select! {
                () = sleep_until(next_pass) => {
                    let started = Instant::now();
                    let wait = self.pass(stop_by.is_some());
                    if stop_by.is_some_and(|deadline| self.has_stopped(deadline)) {
                        return Ok(());
                    }
                    let rest = (started.elapsed() * REST_PER_PASS).clamp(LEAST_REST, HOUSEKEEPING_EVERY);
                    rested_at = Instant::now() + rest;
                    next_pass = (started + wait).min(stop_by.unwrap_or(self.next_housekeeping)).max(rested_at);
                    continue;
                }
                () = stop.cancelled(), if stop_by.is_none() => {
                    tracing::info!("stopping");
                    let patience = if self.standing.has_election() { HAND_OVER_WITHIN } else { STOP_WITHIN };
                    stop_by = Some(Instant::now() + patience);
                }
                () = self.standing.changed() => {}
                update = self.feed.next() => self.take_rules(update.map_err(Error::Rules)?),
                observations = self.watch.next() => self.take_observations(observations),
                Some(sweep) = self.sweeps.recv() => self.take_sweep(sweep),
                finished = self.effects.next() => self.take_outcome(finished?),
            }
            next_pass = rested_at;
        }
    }

    /// Returns how long the next pass may wait if nothing comes in.
    fn pass(&mut self, stopping: bool) -> Duration {
        let shared = self.shared.clone();
        let state = &mut *shared.lock();
        let now = self.clock.now();
        self.follow_election(state);
        state.record_wall_clock(self.clock.wall_time_at(now), now);
        if self.rules.update() {
            self.edit_rules(state);
        }
        let mut wake_at = now + HOUSEKEEPING_EVERY;
        let patience = self.first_readings_by.saturating_duration_since(Instant::now());
        if !self.unheard_sources.is_empty() && !patience.is_zero() {
            wake_at = now + patience;
        } else if state.archive.is_loading && !patience.is_zero() {
            wake_at = now + LEAST_REST;
        } else if self.standing.leads() {
            if stopping {
                state.fleet.stand_down();
            }
            let step = state.fleet.decide(now);
            wake_at = wake_at.min(step.wake_at).min(step.ask_at);
            self.effects.start(step, &state.fleet);
            self.follow_workloads(&state.fleet);
        }
        state.passed(now);
        if Instant::now() >= self.next_housekeeping {
            self.next_housekeeping = Instant::now() + HOUSEKEEPING_EVERY;
            self.keep_house(state);
        }
        wake_at.since(now)
    }

    fn keep_house(&mut self, state: &mut State) {
        state.sources = self.sources.health();
        self.shared.publish_workloads_to_mark(&state.fleet);
        self.standing.log_problem();
        self.troubles.log(&state.fleet);
        self.observed.log_rivals(&state.fleet);
        if self.run == Run::Live {
            self.warnings.send(&state.fleet, self.effects.writer());
        } else {
            self.observed.log_dry_run(&state.fleet);
        }
        for change in self.observed.new_changes(state) {
            self.journal.record(change, state);
        }
    }

    fn has_stopped(&self, deadline: Instant) -> bool {
        let has_fences = self.standing.leads() && self.run == Run::Live && self.shared.read().fleet.has_fences();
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
        if self.standing.update() {
            self.effects.abandon();
            if let Some(term) = self.standing.term() {
                self.effects.begin_term(term);
            }
            self.troubles = Troubles::default();
            self.departures = Departures::default();
            state.fleet = state.fleet.for_next_term();
            self.start_keeper(state);
            self.apply_rules(&mut state.fleet);
            if self.rules.get().is_some() {
                self.journal.reload();
            }
        }
        state.role = self.standing.role(self.run);
    }

    fn start_keeper(&mut self, state: &mut State) {
        self.keeper = self.archive.clone().zip(self.standing.term()).map(|(archive, term)| {
            Keeper::start(archive, self.shared.clone(), (self.run == Run::Live).then_some(term))
        });
        state.archive = ArchiveHealth { is_loading: self.keeper.is_some(), ..ArchiveHealth::default() };
    }

    fn take_rules(&mut self, RuleUpdate { rules, problems, rejected, may_be_partial }: RuleUpdate) {
        let shared = self.shared.clone();
        let state = &mut *shared.lock();
        troubles::log_new_problems(&state.problems, &problems);
        state.problems = problems;
        state.rejected = rejected;
        let Some(rules) = rules else { return };
        let is_first = self.rules.get().is_none();
        state.ready |= rules.consumers.is_empty();
        let has_changed = self.rules.offer(rules, may_be_partial);
        if is_first {
            self.journal.reload();
            self.apply_rules(&mut state.fleet);
        } else if has_changed {
            self.edit_rules(state);
        }
    }

    fn apply_rules(&mut self, fleet: &mut Fleet) -> Vec<RuleEdit> {
        let Some(rules) = self.rules.get() else { return Vec::new() };
        let is_first = fleet.consumers().len() == 0;
        let edited = fleet.update_rules(rules);
        self.shared.publish_workloads_to_mark(fleet);
        if is_first || edited.changes_probes {
            // A follower keeps its watches running, to take over quickly, but polls no source.
            let probes = if self.standing.leads() { fleet.probes() } else { Default::default() };
            if is_first {
                self.unheard_sources = probes.keys().cloned().collect();
                self.first_readings_by = Instant::now() + FIRST_READINGS_WITHIN;
            }
            self.sources.set_probes(probes);
        }
        // Updating the watch has every workload reported anew, which is much of what one changed rule would cost.
        if is_first || edited.changes_workloads {
            self.adoption.follow_rules(fleet);
            self.update_watch(fleet);
        }
        edited.edits
    }

    /// Applies a change in the store, and records it in the history.
    fn edit_rules(&mut self, state: &mut State) {
        let edits = self.apply_rules(&mut state.fleet);
        if self.standing.leads() {
            self.journal.note_edits(&edits, state);
        }
    }

    /// Call after each step that only adds workloads, or only removes them: then their number shows any change.
    fn follow_workloads(&mut self, fleet: &Fleet) {
        if fleet.workloads().len() != self.watched_count {
            self.update_watch(fleet);
        }
    }

    fn update_watch(&mut self, fleet: &Fleet) {
        self.watched_count = fleet.workloads().len();
        self.watch.want(fleet.workloads().map(|(id, needs_usage)| (id.clone(), needs_usage)).collect());
        self.watch.want_replica_sets(fleet.guarded_workloads().cloned().collect());
        self.departures.retain(|id| fleet.workloads().any(|(followed, _)| followed == id));
    }

    fn take_observations(&mut self, observations: Vec<Observation>) {
        let shared = self.shared.clone();
        let state = &mut *shared.lock();
        let now = self.clock.now();
        state.ready = true;
        for observation in observations {
            if let Observation::Workload(id, Ok((workload, pods))) = &observation {
                let is_ours = match state.fleet.consumer_of(id) {
                    Some(consumer) => {
                        self.rules.see_size(consumer.id, consumer.rule, workload.replicas);
                        consumer.rule.mode != Mode::Observe
                    }
                    None => self.adoption.consider(id, pods, &mut state.fleet),
                };
                if is_ours && self.standing.leads() && self.run == Run::Live {
                    self.departures.see(id, pods, self.clock.wall_time_at(now), self.effects.writer());
                }
            }
            // A ReplicaSet can outlive its Deployment, and the webhook would keep its pods for good.
            if let Observation::Missing(id, pods) = &observation
                && pods.iter().any(|pod| pod.notes.guard.is_some() && !pod.terminating)
                && state.fleet.consumer_of(id).is_none()
            {
                self.adoption.consider(id, pods, &mut state.fleet);
            }
            observation.record(&mut state.fleet, now);
        }
        self.follow_workloads(&state.fleet);
    }

    fn take_sweep(&mut self, sweep: Sweep) {
        self.unheard_sources.remove(&sweep.source);
        self.shared.lock().fleet.record_sweep(sweep, self.clock.now());
    }

    fn take_outcome(&mut self, finished: Finished) {
        let now = self.clock.now();
        let state = &mut *self.shared.lock();
        self.journal.note(&finished, state, now);
        finished.record(&mut state.fleet, now);
    }
}
