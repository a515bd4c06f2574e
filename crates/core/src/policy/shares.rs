//! Deals each queue's work out to the consumers that list it: all of it, and each message once.
//!
//! A shared queue is split by `share`, and what one consumer has no room for spills over to the others. Queues with one
//! consumer are dealt first, since they decide how much room is left.
//!
//! A consumer that is only observed, or whose new pods would not work, has room only in its working pods. It is still
//! told of its full share: else it would want no more than it has, and would never show what it lacks.

use super::work::{self, Tally, Work};
use super::{Consumer, World};
use crate::links::{Listing, Queue};
use crate::reading::{Depth, InFlight, Partitions, Unknown, UnknownKind};
use crate::reason::KeepOne;
use crate::rule::{Combine, MetricKind, QueueRule, QueueSelector};
use crate::time::Alarm;
use crate::{Name, Reason};

/// A pattern can match thousands of queues. The first few say enough.
const MOST_QUEUE_REASONS: usize = 3;

/// The workers of every consumer that shares a queue with this one must have been heard.
pub fn add_own_queues(consumer: &mut Consumer, queues: &mut [Queue], world: &World<'_>, alarm: &mut Alarm) {
    prepare(consumer, queues, world, alarm);
    for link in 0..consumer.links.queues.len() {
        let (queue, entry) = consumer.links.queues[link];
        let queue = &queues[queue];
        match read(queue, world, alarm) {
            _ if queue.is_shared() => {}
            Ok(depth) => add(consumer, entry, queue, depth, work::of(queue, depth)),
            Err(unknown) => add_unknown(consumer, entry, "queue", &queue.name, unknown),
        }
    }
}

pub fn add_shared_queues(consumers: &mut [Consumer], queues: &[Queue], world: &World<'_>, alarm: &mut Alarm) {
    for queue in queues.iter().filter(|queue| queue.is_shared()) {
        match read(queue, world, alarm) {
            Ok(depth) => split(consumers, queue, depth, world),
            Err(unknown) => {
                for listing in &queue.listings {
                    add_unknown(&mut consumers[listing.consumer], listing.entry, "queue", &queue.name, unknown);
                }
            }
        }
    }
}

fn read<'a>(queue: &Queue, world: &World<'a>, alarm: &mut Alarm) -> Result<&'a Depth, &'a Unknown> {
    let gauge = world.gauges.get(queue.gauge);
    alarm.wake_at(gauge.fresh_until());
    gauge.depth(queue.position, alarm.now)
}

/// Notes the patterns that could not be listed, and the deferred tasks that the workers hold.
fn prepare(consumer: &mut Consumer, queues: &mut [Queue], world: &World<'_>, alarm: &mut Alarm) {
    consumer.tally.partitions = (!consumer.links.queues.is_empty()).then_some(Partitions { total: 0, with_work: 0 });
    for entry in 0..consumer.rule.queues.len() {
        let QueueSelector::Pattern(pattern) = &consumer.rule.queues[entry].selector else { continue };
        let gauge = world.gauges.get(consumer.links.queue_gauges[entry]);
        alarm.wake_at(gauge.fresh_until());
        if let Err(unknown) = gauge.reading(alarm.now) {
            add_unknown(consumer, entry, "pattern", &pattern.clone(), unknown);
        }
    }
    let mut deferred = f64::from(consumer.tally.workers.deferred);
    if deferred > 0.0 {
        consumer.tally.keep_one = Some(KeepOne::DeferredTasks);
        let mut book_all = |book: fn(&mut Queue, &Depth, &mut f64), unbooked: &mut f64| {
            for &(queue, _) in &consumer.links.queues {
                let queue = &mut queues[queue];
                if let Ok(depth) = world.gauges.get(queue.gauge).depth(queue.position, alarm.now) {
                    book(queue, depth, unbooked);
                }
            }
        };
        book_all(work::book_deferred, &mut deferred);
        book_all(work::book_returning, &mut deferred.min(consumer.tally.workers.returning.into()));
    }
}

fn threshold(consumer: &Consumer, entry: &QueueRule) -> f64 {
    entry.threshold.unwrap_or(consumer.memory.demand.work_per_pod.max(1.0))
}

fn add(consumer: &mut Consumer, entry: usize, queue: &Queue, depth: &Depth, work: Work) {
    let pods = work.total / threshold(consumer, &consumer.rule.queues[entry]);
    let tally = &mut consumer.tally;
    tally.flow.add(depth, if queue.is_shared() { work::of(queue, depth).total } else { work.total });
    tally.queues_read += 1;
    tally.work += work.total;
    tally.waiting += work.waiting;
    tally.unconfirmed += work.unconfirmed;
    tally.hides_running |= queue.counts_ready_only || !matches!(depth.in_flight, InFlight::Counted(_));
    tally.shares_a_queue |= queue.is_shared();
    if let Some(finished) = depth.finished {
        *tally.finished.get_or_insert(0.0) += finished;
    }
    let combined = |so_far: f64| match consumer.rule.combine {
        Combine::Sum => so_far + pods,
        Combine::Max => so_far.max(pods),
    };
    tally.pods = combined(tally.pods);
    if consumer.rule.queues[entry].kind == MetricKind::Level {
        tally.level = combined(tally.level);
    }
    if tally.heaviest.as_ref().is_none_or(|(_, most)| pods > *most) {
        tally.heaviest = Some((queue.name.clone(), pods));
    }
    // The default assignor gives a pod the same partition of every topic, so the largest topic sets the cap.
    tally.partitions = tally.partitions.zip(depth.partitions).map(|(so_far, more)| Partitions {
        total: so_far.total.max(more.total),
        with_work: so_far.with_work.saturating_add(more.with_work),
    });
    if depth.needs_a_pod {
        tally.keep_one = Some(KeepOne::NoCommit);
    } else if depth.deferred.is_some_and(|deferred| deferred > 0.0) {
        tally.keep_one = Some(KeepOne::DeferredTasks);
    }
    if depth.unsettled {
        tally.unsettled.get_or_insert_with(|| queue.name.clone());
    }
    tally.partial |= depth.cut_short || work.partial;
    if depth.cut_short {
        note(consumer, || Reason::CutShort { queue: queue.name.clone() });
    }
    if work.partial {
        note(consumer, || Reason::ReadyOnly { queue: queue.name.clone() });
    }
}

fn add_unknown(consumer: &mut Consumer, entry: usize, what: &'static str, name: &Name, unknown: &Unknown) {
    match unknown.kind {
        _ if unknown.is_zero_under(consumer.rule.queues[entry].empty) => {
            // It is a whole reading, of a queue that has no partitions.
            consumer.tally.partitions = None;
            return;
        }
        UnknownKind::Missing => consumer.tally.keep_one = Some(KeepOne::MissingQueue),
        UnknownKind::Empty | UnknownKind::NotFinite | UnknownKind::Failed => {}
    }
    consumer.tally.has_unknown = true;
    note(consumer, || Reason::Unknown { what, name: name.clone(), cause: unknown.detail.clone() });
}

fn note(consumer: &mut Consumer, reason: impl FnOnce() -> Reason) {
    if consumer.decision.reasons.len() < MOST_QUEUE_REASONS {
        consumer.decision.reasons.push(reason());
    }
}

fn split(consumers: &mut [Consumer], queue: &Queue, depth: &Depth, world: &World<'_>) {
    let work = work::of(queue, depth);
    // A consumer that cannot see all its own work may be taking more than it has room for, and the others too little.
    let unsure = |tally: &Tally| tally.has_unknown || tally.partial;
    let in_doubt = work.total > 0.0 && queue.listings.iter().any(|listing| unsure(&consumers[listing.consumer].tally));
    for (&listing, part) in queue.listings.iter().zip(parts(consumers, queue, work.total, world)) {
        let consumer = &mut consumers[listing.consumer];
        let fraction = if part > 0.0 { part / work.total } else { 0.0 };
        let (waiting, unconfirmed) = (work.waiting * fraction, work.unconfirmed * fraction);
        add(consumer, listing.entry, queue, depth, Work { total: part, waiting, unconfirmed, ..work });
        consumer.tally.partial |= in_doubt;
        if work.total > 0.0 {
            note(consumer, || Reason::Share { queue: queue.name.clone(), part, work: work.total });
        }
    }
}

/// The work for each of the queue's listings.
fn parts(consumers: &[Consumer], queue: &Queue, work: f64, world: &World<'_>) -> Vec<f64> {
    let split_within = |most_pods: fn(&Consumer) -> u32| {
        let taker = |listing: &Listing| {
            let consumer = &consumers[listing.consumer];
            taker(consumer, listing, most_pods(consumer), world)
        };
        spill(work, &queue.listings.iter().map(taker).collect::<Vec<_>>())
    };
    let mut parts = split_within(|consumer| consumer.bounds.max);
    let is_stuck = |listing: &Listing| is_stuck_at_its_size(&consumers[listing.consumer]);
    if queue.listings.iter().any(is_stuck) {
        for (at, real_part) in split_within(usable_pods).into_iter().enumerate() {
            if !is_stuck(&queue.listings[at]) {
                parts[at] = real_part;
            }
        }
    }
    parts
}

fn is_stuck_at_its_size(consumer: &Consumer) -> bool {
    consumer.observing || consumer.memory.health.is_unable_to_grow()
}

fn usable_pods(consumer: &Consumer) -> u32 {
    let max = consumer.bounds.max;
    if is_stuck_at_its_size(consumer) { consumer.memory.health.working.min(max) } else { max }
}

struct Taker {
    share: f64,
    /// Work that it can still take.
    room: f64,
}

fn taker(consumer: &Consumer, listing: &Listing, most_pods: u32, world: &World<'_>) -> Taker {
    let entry = &consumer.rule.queues[listing.entry];
    let can_grow = consumer.bounds.paused.is_none() && !world.workloads[consumer.workload].is_lost();
    let taken = if consumer.rule.combine == Combine::Sum { consumer.tally.pods } else { 0.0 };
    let pods = if can_grow { (f64::from(most_pods) - taken).max(0.0) } else { 0.0 };
    Taker { share: entry.share, room: pods * threshold(consumer, entry) }
}

/// Splits `work` by share, up to each taker's room. What nobody has room for is split by share too, so that each
/// consumer's reason still says how much it would want.
fn spill(work: f64, takers: &[Taker]) -> Vec<f64> {
    let mut soonest_full: Vec<_> = takers.iter().enumerate().collect();
    soonest_full.sort_by(|(_, a), (_, b)| (a.room / a.share).total_cmp(&(b.room / b.share)));
    let all_shares: f64 = takers.iter().map(|taker| taker.share).sum();
    let (mut left, mut shares_left) = (work, all_shares);
    let mut parts = vec![0.0; takers.len()];
    for (at, taker) in soonest_full {
        parts[at] = (left * (taker.share / shares_left.max(taker.share))).min(taker.room);
        left -= parts[at];
        shares_left -= taker.share;
    }
    if left > work * 1e-12 {
        parts.iter_mut().zip(takers).for_each(|(part, taker)| *part += left * taker.share / all_shares);
    }
    parts
}
