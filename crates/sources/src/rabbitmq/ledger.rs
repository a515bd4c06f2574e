//! Joins live ready counts with a census that is a little older.
//!
//! Adding the two would be wrong both ways. When workers take 20 messages, ready falls to 0 before the census shows them
//! unacknowledged: a false zero. When a worker dies, they are ready again while the census still shows them: 40. So work
//! is the largest of the census's total and of every ready count since. Each of those was true a moment ago.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tidegate_core::Name;
use tidegate_core::reading::{Depth, Unknown, UnknownKind};
use tokio::time::Instant;

use super::census::Census;
use super::endpoint::LONGEST_NAME;
use super::management::{QueueType, Totals};
use super::wire::Answer;

/// A quorum queue reports its counts every 5 s.
const QUORUM_DELAY: Duration = Duration::from_secs(6);
/// Each refused declare costs a channel and a line in the broker's log, so they are repeated sparingly.
const RETRY_AFTER: Duration = Duration::from_secs(2);
/// The census stands in meanwhile, as for an exclusive queue, which will never be ours to declare.
const RETRY_LISTED_AFTER: Duration = Duration::from_secs(30);
const RETRIES_PER_SWEEP: usize = 32;
/// A quorum queue with no leader answers "no messages, no consumers". With no census to ask, messages that vanish along
/// with every consumer are doubted for the time that an election may take.
const DOUBT: Duration = Duration::from_secs(10);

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
}

impl Ledger {
    /// Which of the wanted queues to declare now: those that answered before, then new ones, then a few that were refused.
    pub fn due<'a>(
        &mut self,
        wanted: impl Iterator<Item = &'a Name>,
        census: Option<&Census>,
        now: Instant,
    ) -> Vec<Name> {
        self.sweep += 1;
        let (mut sound, mut new, mut retries) = (Vec::new(), Vec::new(), Vec::new());
        for name in wanted {
            let entry = self.queues.entry(name.clone()).or_default();
            if std::mem::replace(&mut entry.wanted_in_sweep, self.sweep) == self.sweep {
                continue;
            }
            let listed = census.and_then(|census| census.queues.get(name));
            entry.forget_peaks_before(census.zip(listed).map_or(now, |(census, queue)| known_until(census, queue)));
            if unreadable(name, listed).is_some() {
                entry.state = State::Unasked;
                continue;
            }
            match &entry.state {
                State::Counted { .. } => sound.push(name.clone()),
                State::Unasked => new.push(name.clone()),
                State::Refused { at, why } => {
                    let is_due = match (why.kind, listed) {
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
        sound.append(&mut new);
        sound.extend(retries.into_iter().take(RETRIES_PER_SWEEP).map(|(_, name)| name.clone()));
        sound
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
                None if matches!(entry.state, State::Refused { .. }) => continue,
                None => State::Unasked,
            };
        }
        changed
    }

    pub fn depth(&self, name: &str, census: Option<&Census>, now: Instant) -> Result<Depth, Unknown> {
        let listed = census.and_then(|census| census.queues.get(name));
        if let Some(why) = unreadable(name, listed) {
            return Err(why);
        }
        let totals = listed.and_then(|queue| queue.messages_ready.zip(queue.messages_unacknowledged));
        let totals = totals.map(|(ready, unacknowledged)| (ready as f64, unacknowledged as f64));
        let entry = self.queues.get(name);
        let depth = match (entry.map_or(&State::Unasked, |entry| &entry.state), totals) {
            (&State::Counted { ready, .. }, Some((was_ready, unacknowledged))) => {
                let since = census.zip(listed).map_or(now, |(census, queue)| known_until(census, queue));
                let peak = entry.and_then(|entry| entry.peaks.iter().find(|(at, _)| *at > since));
                let work = (was_ready + unacknowledged).max(peak.map_or(ready, |(_, peak)| *peak).into());
                Depth::new(ready.into(), work - f64::from(ready))
            }
            (State::Counted { ready: 0, consumers: 0 }, None)
                if entry.and_then(|entry| entry.last_held_messages).is_some_and(|at| now < at + DOUBT) =>
            {
                let text = "its messages and consumers vanished at once, as when a quorum queue loses its leader";
                return Err(Unknown::failed(format!("queue `{name}`: {text}")));
            }
            (&State::Counted { ready, .. }, None) => Depth::ready_only(ready.into()),
            (State::Refused { at, why }, _)
                if census.is_none_or(|census| census.started <= *at) && why.kind == UnknownKind::Missing =>
            {
                return Err(why.clone());
            }
            // An exclusive queue, one that the user may not declare, or one that only a pattern names.
            (_, Some((ready, unacknowledged))) => Depth::new(ready, unacknowledged),
            (State::Refused { why, .. }, None) => return Err(why.clone()),
            (State::Unasked, None) => {
                return Err(Unknown::failed(format!("RabbitMQ gave no counts for queue `{name}`")));
            }
        };
        let finished = census.and_then(|census| census.acknowledged.as_ref()?.by_queue.get(name).copied());
        Ok(Depth { finished, ..depth })
    }
}

impl Entry {
    fn counts(&self) -> Option<(u32, u32)> {
        match self.state {
            State::Counted { ready, consumers } => Some((ready, consumers)),
            State::Unasked | State::Refused { .. } => None,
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
    let text = match listed.map(|queue| (queue.kind, queue.state.as_deref())) {
        _ if name.is_empty() || name.len() > LONGEST_NAME => {
            format!("a queue's name must be 1 to {LONGEST_NAME} bytes long")
        }
        Some((QueueType::Stream, _)) => {
            format!("`{name}` is a stream, whose length is no backlog; scale on its consumers' lag, from Prometheus")
        }
        Some((_, Some(state @ ("down" | "stopped" | "crashed" | "minority" | "terminated")))) => {
            format!("queue `{name}` is unavailable ({state}); check the broker's nodes")
        }
        _ => return None,
    };
    Some(Unknown::failed(text))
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
