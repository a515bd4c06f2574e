//! Joins the events of each task into runs.
//!
//! One worker's events come in order, but those of a sender and a worker do not. A retry keeps its task's id, and is
//! sent, and may even start, before the run that failed has ended.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use serde::Deserialize;
use tidegate_core::Name;
use tokio::time::Instant;

use crate::broker::LARGEST_MESSAGE;
use crate::celery::from_python;

const MOST_TASKS: usize = 1_000_000;
/// The queues of at least this many ended tasks are remembered, and of at most twice as many.
const ENDED_REMEMBERED: usize = 100_000;

/// Names only what is used, so arguments, results and tracebacks are skipped and never held.
#[derive(Deserialize)]
pub(crate) struct Event {
    #[serde(rename = "type")]
    kind: String,
    timestamp: f64,
    hostname: Option<Name>,
    uuid: Option<Name>,
    retries: Option<u32>,
    eta: Option<String>,
    queue: Option<Name>,
    runtime: Option<f64>,
}

/// Times are seconds since the epoch.
#[derive(Debug, PartialEq)]
pub(crate) struct Run {
    pub arrival: f64,
    pub seconds: f64,
    /// `None` if the sender did not announce it.
    pub queue: Option<Name>,
    pub node: Name,
}

struct Attempt {
    retries: u32,
    due: f64,
    started: Option<f64>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// By task and number of retries: when it became due, and its queue.
    sent: HashMap<(Name, u32), (f64, Option<Name>)>,
    /// By task and worker, oldest first.
    fetched: HashMap<(Name, Name), Vec<Attempt>>,
    ended: VecDeque<(Instant, (Name, u32), Run)>,
    /// A message that is delivered again is not announced again. The older half comes first.
    former_queues: [HashMap<Name, Name>; 2],
    pub overflow: u64,
}

impl Event {
    /// A message holds one event or, from a worker on RabbitMQ, a batch.
    pub fn all_in(body: &[u8]) -> Option<Vec<Self>> {
        match body.trim_ascii_start() {
            _ if body.len() > LARGEST_MESSAGE => None,
            [b'[', ..] => from_python(body),
            _ => from_python(body).map(|event| vec![event]),
        }
    }

    /// A task with a countdown is not work until that has run out.
    fn due(&self) -> f64 {
        let eta = self.eta.as_ref().and_then(|eta| eta.parse::<jiff::Timestamp>().ok());
        eta.map_or(self.timestamp, |eta| self.timestamp.max(eta.as_duration().as_secs_f64()))
    }
}

impl Ledger {
    /// Returns the worker, if it has fetched a task whose queue nobody has named.
    pub fn note(&mut self, event: Event, now: Instant) -> Option<Name> {
        let (due, retries) = (event.due(), event.retries.unwrap_or(0));
        let (task, node) = (event.uuid?, event.hostname.unwrap_or_default());
        let key = (task.clone(), node.clone());
        match event.kind.as_str() {
            "task-sent" | "task-received" if self.sent.len().max(self.fetched.len()) >= MOST_TASKS => {
                self.overflow += 1
            }
            "task-sent" => _ = self.sent.insert((task, retries), (due, event.queue.filter(|name| !name.is_empty()))),
            "task-received" => {
                self.fetched.entry(key).or_default().push(Attempt { retries, due, started: None });
                return (!self.sent.contains_key(&(task, retries))).then_some(node);
            }
            "task-started" => {
                let attempt = self.fetched.get_mut(&key)?.iter_mut().find(|attempt| attempt.started.is_none())?;
                attempt.started = Some(event.timestamp);
            }
            "task-succeeded" | "task-failed" | "task-retried" | "task-revoked" | "task-rejected" => {
                let Some(attempts) = self.fetched.get_mut(&key) else {
                    self.take_announcement(&(task, 0));
                    return None;
                };
                // The end of a run that began before we listened must not be taken for that of its retry.
                if attempts.first()?.started.is_none() && event.kind == "task-retried" {
                    return None;
                }
                let Attempt { retries, due, started } = attempts.remove(0);
                if attempts.is_empty() {
                    self.fetched.remove(&key);
                }
                let Some(started) = started else {
                    self.take_announcement(&(task, retries));
                    return None;
                };
                let seconds = event.runtime.unwrap_or(event.timestamp - started).max(0.0);
                self.ended.push_back((now, (task, retries), Run { arrival: due, seconds, queue: None, node }));
            }
            _ => {}
        }
        None
    }

    /// Takes the runs that ended at least `grace` ago.
    pub fn ended(&mut self, now: Instant, grace: Duration) -> Vec<Run> {
        let past_grace = self.ended.partition_point(|(at, ..)| *at + grace <= now);
        let ended: Vec<_> = self.ended.drain(..past_grace).collect();
        let announce = |(_, key, run)| match self.take_announcement(&key) {
            Some((arrival, queue)) => Run { arrival, queue, ..run },
            None => Run { queue: self.former_queues.iter().find_map(|half| half.get(&key.0)).cloned(), ..run },
        };
        ended.into_iter().map(announce).collect()
    }

    fn take_announcement(&mut self, key: &(Name, u32)) -> Option<(f64, Option<Name>)> {
        let announcement = self.sent.remove(key)?;
        let [older, newer] = &mut self.former_queues;
        if newer.len() >= ENDED_REMEMBERED {
            *older = std::mem::take(newer);
        }
        newer.extend(announcement.1.clone().map(|queue| (key.0.clone(), queue)));
        Some(announcement)
    }

    pub fn unfinished(&self) -> u64 {
        let unannounced = |((task, _), attempts): (&(Name, Name), &Vec<Attempt>)| {
            attempts.iter().filter(|attempt| !self.sent.contains_key(&(task.clone(), attempt.retries))).count()
        };
        (self.sent.len() + self.fetched.iter().map(unannounced).sum::<usize>()) as u64
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Arrival, duration and queue of each run of one task on one worker, and the number left unfinished.
    fn runs(events: &[(&str, f64, Value)]) -> (Vec<(f64, f64, Option<Name>)>, u64) {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        for (kind, timestamp, fields) in events {
            let mut event =
                json!({"type": format!("task-{kind}"), "timestamp": timestamp, "uuid": "t", "hostname": "w"});
            event.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap());
            ledger.note(serde_json::from_value(event).unwrap(), now);
        }
        let runs = ledger.ended(now, Duration::ZERO);
        (runs.into_iter().map(|run| (run.arrival, run.seconds, run.queue)).collect(), ledger.unfinished())
    }

    #[test]
    fn an_announcement_that_comes_after_the_end_still_counts() {
        let events = [
            ("received", 2.0, json!({})),
            ("started", 3.0, json!({})),
            ("succeeded", 4.0, json!({"runtime": 0.5})),
            ("sent", 1.0, json!({"queue": "q"})),
        ];
        assert_eq!(runs(&events), (vec![(1.0, 0.5, Some("q".into()))], 0));
    }

    #[test]
    fn a_retry_is_a_run_of_its_own_that_arrives_when_it_is_due() {
        let retry = json!({"queue": "q", "retries": 1, "eta": "1970-01-01T00:01:00+00:00"});
        let events = [
            ("received", 2.0, json!({})),
            ("started", 3.0, json!({})),
            ("sent", 4.0, retry.clone()),
            ("received", 4.5, retry),
            ("retried", 5.0, json!({})),
            ("started", 61.0, json!({})),
            ("failed", 64.0, json!({})),
        ];
        assert_eq!(runs(&events), (vec![(2.0, 2.0, None), (60.0, 3.0, Some("q".into()))], 0));
    }

    #[test]
    fn a_task_that_is_delivered_again_keeps_its_queue() {
        let sent = ("sent", 1.0, json!({"queue": "q"}));
        let run = |at: f64| [("received", at, json!({})), ("started", at, json!({})), ("failed", at + 1.0, json!({}))];
        let twice = [&[sent.clone()][..], &run(2.0), &run(5.0)].concat();
        assert_eq!(runs(&twice), (vec![(1.0, 1.0, Some("q".into())), (5.0, 1.0, Some("q".into()))], 0));
        let given_back = [&[sent, ("received", 2.0, json!({})), ("rejected", 3.0, json!({}))][..], &run(5.0)].concat();
        assert_eq!(runs(&given_back), (vec![(5.0, 1.0, Some("q".into()))], 0));
    }

    #[test]
    fn a_clock_that_steps_back_makes_no_negative_run() {
        let events = [("received", 8.0, json!({})), ("started", 9.0, json!({})), ("failed", 7.0, json!({}))];
        assert_eq!(runs(&events), (vec![(8.0, 0.0, None)], 0));
    }

    #[test]
    fn a_task_that_was_not_seen_to_run_from_start_to_end_has_no_row() {
        let (sent, received) = (("sent", 1.0, json!({})), ("received", 2.0, json!({})));
        assert_eq!(runs(&[("succeeded", 4.0, json!({"runtime": 9.0}))]), (vec![], 0));
        assert_eq!(runs(&[sent.clone(), received.clone(), ("revoked", 3.0, json!({}))]), (vec![], 0));
        assert_eq!(runs(&[sent, received, ("started", 3.0, json!({}))]), (vec![], 1));
    }
}
