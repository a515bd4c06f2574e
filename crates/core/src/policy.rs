//! How many pods each consumer should have. One pass takes every consumer through the named stages:
//! demand, spare, windows, brakes, bounds and budgets. Getting there is the job of [`crate::drain`].
//!
//! Each stage takes the count so far, returns a count, and adds a reason if it changed anything.

mod active;
mod activity;
mod anchor;
mod bounds;
mod brakes;
pub(crate) mod budgets;
mod consumer;
mod demand;
mod estimate;
mod forecast;
mod goal;
mod health;
mod learner;
mod metrics;
mod pace;
mod resources;
mod room;
mod schedule;
mod shares;
mod unfit;
mod wait;
mod work;
mod workers;

pub(crate) use consumer::Consumer;
pub(crate) use estimate::Retained;
pub(crate) use forecast::Patterns;
pub use forecast::{Expected, Outlook};
pub(crate) use health::Condition;

use self::budgets::{Claim, Ledger};
use self::estimate::Observation;
use self::health::progress::{self, Evidence};
use crate::decision::Stage;
use crate::drain::{Room, Tracked};
use crate::gauges::Gauges;
use crate::links::Queue;
use crate::reason::GuardReason;
use crate::rule::{Mode, Rounding};
use crate::settings::{Run, Settings};
use crate::time::Alarm;
use crate::{Decision, Reason, Rule};

/// Keeps 0.1 + 0.2 of work at threshold 0.3 from asking for two pods.
const ROUNDING_MARGIN: f64 = 1e-12;
const NO_WEBHOOK: &str = "Tidegate serves no webhook; set the chart's `guard.enabled`, or run it with `--guard`";

/// What a pass reads and does not change.
pub(crate) struct World<'a> {
    pub settings: &'a Settings,
    pub gauges: &'a Gauges,
    pub workloads: &'a [Tracked],
}

impl World<'_> {
    fn has_history(&self) -> bool {
        self.settings.run != Run::Plan
    }
}

/// One consumer's way through the stages.
struct Pass<'a> {
    rule: &'a Rule,
    world: &'a World<'a>,
    current: u32,
    decision: &'a mut Decision,
    alarm: &'a mut Alarm,
}

impl Pass<'_> {
    /// Gives a reason, and the count that it explains.
    fn because(&mut self, pods: u32, reason: Reason) -> u32 {
        self.decision.reasons.push(reason);
        pods
    }

    fn has_history(&self) -> bool {
        self.world.has_history()
    }

    /// The size that a demand must name to change nothing, since the spare pods are added to it again.
    fn current_without_spare(&self) -> u32 {
        self.current.saturating_sub(self.rule.spare)
    }

    fn round(&self, pods: f64) -> u32 {
        match self.rule.rounding.unwrap_or(self.world.settings.rounding) {
            Rounding::Up => round_up(pods),
            Rounding::Down => (pods * (1.0 + ROUNDING_MARGIN)).floor() as u32,
        }
    }
}

fn round_up(pods: f64) -> u32 {
    (pods * (1.0 - ROUNDING_MARGIN)).ceil() as u32
}

/// Takes every consumer as far as its budgets. [`conclude`] must follow for each.
pub(crate) fn decide(
    consumers: &mut [Consumer],
    queues: &mut [Queue],
    ledger: &mut Ledger,
    world: &World<'_>,
    alarm: &mut Alarm,
) {
    queues.iter_mut().for_each(|queue| queue.at_workers = Default::default());
    let mut sharing = Vec::new();
    for (at, consumer) in consumers.iter_mut().enumerate() {
        let tracked = &world.workloads[consumer.workload];
        consumer.memory.was_held = consumer.decision.desired < consumer.decision.after(Stage::Demand);
        consumer.decision.reasons.clear();
        consumer.bounds = bounds::in_force(&consumer.rule, &mut consumer.memory.schedule, tracked.visible(), alarm);
        consumer.observing = consumer.is_only_observed(tracked);
        consumer.memory.health.examine(tracked, world.has_history(), alarm);
        workers::hear(consumer, tracked, queues, alarm);
        // A large fleet does not fit the processor's caches, so each consumer is taken as far as it can go in one visit.
        if consumer.links.queues.iter().any(|&(queue, _)| queues[queue].is_shared()) {
            sharing.push(at);
        } else {
            shares::add_own_queues(consumer, queues, world, alarm);
            consumer.claim = claim(consumer, world, alarm);
        }
    }
    sharing.iter().for_each(|&at| shares::add_own_queues(&mut consumers[at], queues, world, alarm));
    shares::add_shared_queues(consumers, queues, world, alarm);
    sharing.iter().for_each(|&at| consumers[at].claim = claim(&mut consumers[at], world, alarm));
    ledger.allocate(consumers);
}

/// Takes a consumer through the stages that concern it alone.
fn claim(consumer: &mut Consumer, world: &World<'_>, alarm: &mut Alarm) -> Claim {
    let Consumer { rule, links, tally, bounds, memory, learner, decision, .. } = consumer;
    let tracked = &world.workloads[consumer.workload];
    let workload = tracked.visible();
    let current = workload.map_or(0, |workload| workload.replicas);
    let mut pass = Pass { rule, world, current, decision, alarm };
    let max = bounds.max;
    if tally.waiting > 0.0 {
        bounds.make_room_beside(tally.workers.spent);
    }

    let observation = Observation { rule, tally, tracked, current, was_held: memory.was_held };
    let estimates = learner.observe(&observation, pass.alarm);
    let demand = demand::ask(&mut pass, tally, estimates.as_ref(), links, tracked, &mut memory.demand);
    let spared = demand::add_spare(&mut pass, &demand);
    *pass.decision = Decision {
        current,
        desired: current,
        known: demand.is_complete && workload.is_some(),
        work: tally.work,
        min: bounds.min,
        max,
        reasons: std::mem::take(&mut pass.decision.reasons),
        after: Default::default(),
    };
    memory.activity.observe(tally, pass.alarm.now);
    let (occupied, visibility) = (tracked.occupied(pass.alarm), tracked.visibility(pass.alarm));
    if workload.is_none() {
        memory.pace.lose_sight(visibility);
        memory.active = Default::default();
        return Claim { occupied, visibility, ..Claim::default() };
    }
    let scheduled = active::add_schedule(&mut pass, spared, bounds.scheduled);
    let (paced, inherited) = memory.pace.apply(&mut pass, scheduled);
    let paced = memory.active.apply(&mut pass, paced, &demand, bounds.scheduled);
    let paced = memory.activity.keep_one(&mut pass, paced, tally);
    let ready_ahead = learner.add_forecast(&mut pass, paced);
    let (braked, brakes_known) = memory.brakes.apply(&mut pass, ready_ahead, &links.brake_gauges, inherited);
    let braked = memory.health.hold(&mut pass, braked);
    let partitions = if demand.is_complete { tally.partitions } else { None };
    let wanted = bounds.apply(&mut pass, braked, partitions.map(|partitions| partitions.total));
    pass.decision.known &= brakes_known;
    pass.decision.after = [demand.pods, spared, ready_ahead, braked, wanted, wanted, wanted];

    let is_meant_to_rest = bounds.paused.is_some() || bounds.max == 0 || (paced == 0 && current == 0);
    // The share that such a consumer is shown with has gone to the others.
    let has_no_real_share = consumer.observing && current == 0 && tally.shares_a_queue;
    let is_excused = is_meant_to_rest || has_no_real_share;
    let evidence = Evidence { tally, health: &memory.health, activity: &memory.activity, is_excused };
    memory.progress.observe(&mut pass, &evidence);

    let known_need = if brakes_known { demand.known_pods.saturating_add(rule.spare) } else { 0 };
    let is_all_known = pass.decision.known && inherited == 0;
    let may_make_room = pass.decision.known && bounds.paused.is_none() && tracked.is_guard_working();
    let room = if may_make_room { tracked.room() } else { Room::default() };
    let real = if ready_ahead > paced && bounds.paused.is_none() { paced.max(bounds.min).min(wanted) } else { wanted };
    let mut claim = Claim {
        current,
        occupied,
        visibility,
        promised: tracked.promised(pass.alarm).max(tracked.kept_pods()),
        floor: bounds.min.min(wanted),
        firm: if is_all_known { real } else { known_need.max(bounds.min).min(real) },
        real,
        wanted,
        keep: if pass.decision.known { inherited } else { current }.min(wanted),
        has_unknown: !pass.decision.known,
        reach: room::reach(bounds, &demand, tracked, current, room),
        room,
        is_over_budget: false,
        allowance: None,
        fixed: 0,
    };
    if consumer.observing {
        claim.fixed = current;
    } else if bounds.paused.is_some() {
        claim = Claim { fixed: wanted.min(current), floor: wanted, firm: wanted, ..claim };
    } else {
        claim.allowance = memory.health.allowance;
    }
    claim
}

/// Sets the desired count from the budgets' grant, and adds the reasons why the workload may not reach it.
pub(crate) fn conclude(consumer: &mut Consumer, tracked: &Tracked) {
    let standstill = progress::trouble(consumer);
    let decision = &mut consumer.decision;
    let Some(workload) = tracked.visible() else {
        decision.reasons.push(Reason::NoWorkload { cause: tracked.why_invisible() });
        return;
    };
    room::apply(decision, &consumer.claim, tracked);
    if consumer.lacks_webhook && !consumer.observing {
        decision.reasons.push(Reason::Guard(GuardReason::Down { cause: NO_WEBHOOK.into() }));
    }
    let troubles = consumer.memory.health.troubles.drain(..).chain(standstill);
    decision.reasons.extend(troubles.map(Reason::Health));
    if let Some(goal) = consumer.rule.wait {
        wait::note_limit(decision, goal);
    }
    if consumer.rule.mode == Mode::Observe {
        decision.reasons.push(Reason::Observing);
    } else {
        decision.reasons.extend(workload.rivals.iter().map(|rival| Reason::Rival { rival: rival.clone() }));
        decision.reasons.extend(consumer.duplicate_rule.clone().map(|rival| Reason::DuplicateRule { rival }));
    }
}
