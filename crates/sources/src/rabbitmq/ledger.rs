//! Joins live ready counts with a census that is a little older.
//!
//! Adding the two would be wrong both ways. When workers take 20 messages, ready falls to 0 before the census shows them
//! unacknowledged: a false zero. When a worker dies, they are ready again while the census still shows them: 40. So work
//! is the largest of the census's total and of every ready count since. Each of those was true a moment ago.

mod leader;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tidegate_connect::amqp::Answer;
use tidegate_core::Name;
use tidegate_core::reading::{Depth, InFlight, Unknown, UnknownKind};
use tokio::time::Instant;

use self::leader::Leader;
use super::census::Census;
use super::endpoint::LONGEST_NAME;
use super::management::{QueueType, Totals};

/// A quorum queue reports its counts every 5 s.
const QUORUM_DELAY: Duration = Duration::from_secs(6);
/// Each refused declare costs a channel and a line in the broker's log, so they are repeated sparingly.
const RETRY_AFTER: Duration = Duration::from_secs(2);
/// The census stands in meanwhile, as for an exclusive queue, which will never be ours to declare.
const RETRY_LISTED_AFTER: Duration = Duration::from_secs(30);
/// Asking a silent queue may hold a sweep up, and most sweeps must stay quick, since they set the pace.
const RETRY_SILENT_AFTER: Duration = Duration::from_secs(1);
/// With no census, ready counts are kept for one that may have begun this long ago.
const OLDEST_CENSUS: Duration = Duration::from_secs(30);
/// A frozen node keeps the API from counting quorum queues for some 75 s.
const LAST_IN_FLIGHT_LASTS: Duration = Duration::from_secs(120);
const RETRIES_PER_SWEEP: usize = 32;
/// A quorum queue with no leader answers "no messages, no consumers". With no census to ask, messages that vanish along
/// with every consumer are doubted for the time that an election may take.
const ELECTION_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Ledger {
    queues: HashMap<Name, Entry>,
    sweep: u64,
}

#[derive(Default)]
struct Entry {
    state: State,
    /// Ready counts that the census may not know of, oldest and highest first.
    peaks: VecDeque<(Instant, u32)>,
    last_held_messages: Option<Instant>,
    /// The last count of unacknowledged messages that was believed.
    last_in_flight: Option<(Instant, u32)>,
    leader: Leader,
    wanted_in_sweep: u64,
}

#[derive(Default)]
enum State {
    #[default]
    Unasked,
    Counted {
        ready: u32,
        consumers: u32,
    },
    Refused {
        at: Instant,
        why: Unknown,
    },
    Silent {
        at: Instant,
    },
}

impl Ledger {
    /// Begins a sweep: applies the census, and forgets the queues that are no longer wanted. Returns the queues to
    /// declare: those that answered before, then new ones, then a few that were refused or silent.
    pub fn due<'a>(
        &mut self,
        wanted: impl Iterator<Item = &'a Name>,
        census: Option<&Census>,
        now: Instant,
    ) -> Vec<Name> {
        self.sweep += 1;
        let (mut answering, mut new, mut retries) = (Vec::new(), Vec::new(), Vec::new());
        for name in wanted {
            let entry = self.queues.entry(name.clone()).or_default();
            let is_repeated = entry.wanted_in_sweep == self.sweep;
            if is_repeated {
                continue;
            }
            entry.wanted_in_sweep = self.sweep;
            let census = census.filter(|census| census.covers(name));
            let listed = census.and_then(|census| census.queues.get(name));
            if census.is_none() {
                entry.leader.miss_census(now);
            }
            if let Some((census, queue)) = census.zip(listed) {
                entry.follow(census, queue, now);
            } else {
                entry.forget_peaks_before(now.checked_sub(OLDEST_CENSUS).unwrap_or(now));
            }
            if unreadable(name, listed).is_some() {
                entry.state = State::Unasked;
                continue;
            }
            match &entry.state {
                State::Counted { .. } => answering.push(name.clone()),
                State::Unasked => new.push(name.clone()),
                State::Silent { at } if now >= *at + RETRY_SILENT_AFTER => retries.push((*at, name)),
                State::Silent { .. } => {}
                State::Refused { at, why } => {
                    let is_due = match (why.kind, listed) {
                        // A census taken since the refusal shows whether the queue has been created.
                        (UnknownKind::Missing, _) if census.is_some_and(|census| census.started > *at) => {
                            listed.is_some()
                        }
                        (UnknownKind::Failed, Some(_)) => now >= *at + RETRY_LISTED_AFTER,
                        _ => now >= *at + RETRY_AFTER,
                    };
                    if is_due {
                        retries.push((*at, name));
                    }
                }
            }
        }
        self.queues.retain(|_, entry| entry.wanted_in_sweep == self.sweep);
        retries.sort_unstable();
        let retries = retries.into_iter().take(RETRIES_PER_SWEEP).map(|(_, name)| name.clone());
        answering.into_iter().chain(new).chain(retries).collect()
    }

    /// Takes an answer for each queue that was due, or `None` where time ran out. Returns whether any count changed.
    pub fn record<'a>(&mut self, answers: impl Iterator<Item = (&'a Name, Option<Answer>)>, now: Instant) -> bool {
        let mut changed = false;
        for (name, answer) in answers {
            let Some(entry) = self.queues.get_mut(name) else { continue };
            entry.state = match answer {
                Some(Answer::Counts { ready, consumers }) => {
                    changed |= entry.counts() != Some((ready, consumers));
                    entry.note(ready, consumers, now);
                    State::Counted { ready, consumers }
                }
                Some(Answer::Refused { code, text }) => State::Refused { at: now, why: refusal(name, code, &text) },
                Some(Answer::Silent) => State::Silent { at: now },
                None if matches!(entry.state, State::Refused { .. } | State::Silent { .. }) => continue,
                None => State::Unasked,
            };
        }
        changed
    }

    pub fn has_answered(&self, queue: &str) -> bool {
        self.queues.get(queue).is_some_and(|entry| entry.counts().is_some())
    }

    pub fn silent(&self) -> impl Iterator<Item = &Name> {
        self.queues.iter().filter(|(_, entry)| matches!(entry.state, State::Silent { .. })).map(|(name, _)| name)
    }

    pub fn depth(&self, name: &str, census: Option<&Census>, now: Instant) -> Result<Depth, Unknown> {
        let census = census.filter(|census| census.covers(name));
        let listed = census.and_then(|census| census.queues.get(name));
        if let Some(why) = unreadable(name, listed) {
            return Err(why);
        }
        let unasked = Entry::default();
        let entry = self.queues.get(name).unwrap_or(&unasked);
        // What the census had ready, and all of the work that there may be now.
        let totals = census.zip(listed).and_then(|(census, queue)| {
            let (ready, unacknowledged) = queue.messages_ready.zip(queue.messages_unacknowledged)?;
            let peak = entry.peak_since(known_until(census, queue)).unwrap_or(0);
            let work = (ready as f64 + unacknowledged as f64).max(peak.into());
            // A new leader reports zeros until it has counted.
            let is_reliable = !entry.leader.is_new_in(census, queue);
            is_reliable.then_some((ready as f64, work))
        });
        match (&entry.state, totals) {
            (&State::Counted { ready, .. }, Some((_, work))) => {
                Ok(Depth::new(ready.into(), (work - f64::from(ready)).max(0.0)))
            }
            (State::Counted { ready: 0, consumers: 0 }, None)
                if entry.last_held_messages.is_some_and(|at| now < at + ELECTION_TIME) =>
            {
                let text = "its messages and consumers vanished at once, as when a quorum queue loses its leader";
                Err(Unknown::failed(format!("queue `{name}`: {text}")))
            }
            (&State::Counted { ready, .. }, None) => {
                Ok(Depth { in_flight: entry.last_seen_in_flight(now), ..Depth::ready_only(ready.into()) })
            }
            (State::Refused { at, why }, _)
                if census.is_none_or(|census| census.started <= *at) && why.kind == UnknownKind::Missing =>
            {
                Err(why.clone())
            }
            // An exclusive queue, one that the user may not declare, a slow one, or one that only a pattern names.
            (_, Some((ready, work))) => Ok(Depth::new(ready, work - ready)),
            (State::Refused { why, .. }, None) => Err(why.clone()),
            (State::Silent { .. }, None) => {
                Err(Unknown::failed(format!("queue `{name}` is unavailable (no answer); check the broker's nodes")))
            }
            (State::Unasked, None) => {
                Err(Unknown::failed(format!("RabbitMQ gave no counts for queue `{name}`; check the broker's nodes")))
            }
        }
    }
}

impl Entry {
    fn follow(&mut self, census: &Census, queue: &Totals, now: Instant) {
        self.forget_peaks_before(known_until(census, queue));
        self.leader.follow(queue, now);
        if let Some(count) = queue.messages_unacknowledged
            && !self.leader.is_new_in(census, queue)
        {
            self.last_in_flight = Some((census.started, count.try_into().unwrap_or(u32::MAX)));
        }
    }

    fn last_seen_in_flight(&self, now: Instant) -> InFlight {
        match self.last_in_flight {
            Some((at, count)) if count > 0 && now < at + LAST_IN_FLIGHT_LASTS => InFlight::LastSeen(count),
            _ => InFlight::Unseen,
        }
    }

    fn counts(&self) -> Option<(u32, u32)> {
        match self.state {
            State::Counted { ready, consumers } => Some((ready, consumers)),
            State::Unasked | State::Refused { .. } | State::Silent { .. } => None,
        }
    }

    fn note(&mut self, ready: u32, consumers: u32, now: Instant) {
        while self.peaks.pop_back_if(|(_, peak)| *peak <= ready).is_some() {}
        if ready > 0 {
            self.peaks.push_back((now, ready));
            self.last_held_messages = Some(now);
        } else if consumers > 0 {
            self.last_held_messages = None;
        }
    }

    fn peak_since(&self, time: Instant) -> Option<u32> {
        self.peaks.iter().find(|(at, _)| *at > time).map(|(_, peak)| *peak)
    }

    fn forget_peaks_before(&mut self, time: Instant) {
        while self.peaks.pop_front_if(|(at, _)| *at <= time).is_some() {}
    }
}

/// The census accounts for every message that the queue held up to this time.
fn known_until(census: &Census, queue: &Totals) -> Instant {
    let delay = if queue.kind == QueueType::Classic { Duration::ZERO } else { QUORUM_DELAY };
    census.started.checked_sub(delay).unwrap_or(census.started)
}

/// Why a queue's counts would mean nothing, whatever a declare says.
fn unreadable(name: &str, listed: Option<&Totals>) -> Option<Unknown> {
    if name.is_empty() || name.len() > LONGEST_NAME {
        return Some(Unknown::failed(format!("a queue's name must be 1 to {LONGEST_NAME} bytes long")));
    }
    if listed?.kind == QueueType::Stream {
        let advice = "scale on its consumers' lag, from Prometheus";
        return Some(Unknown::failed(format!("`{name}` is a stream, whose length is no backlog; {advice}")));
    }
    listed?.unavailable()
}

fn refusal(name: &str, code: u16, text: &str) -> Unknown {
    // A queue whose node is down is also 404. Only the words differ.
    match code {
        404 if text.starts_with("NOT_FOUND - no queue") => Unknown::missing(format!(
            "queue `{name}` does not exist; check its name, and the vhost in the source's URL"
        )),
        403 => Unknown::failed(format!("the user may not look at queue `{name}`; grant it `read` permission ({text})")),
        405 => Unknown::failed(format!("queue `{name}` is exclusive, so only the management API can count it")),
        _ => Unknown::failed(format!("queue `{name}` is unavailable: {text}")),
    }
}

#[cfg(test)]
mod tests;
