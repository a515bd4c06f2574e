//! One worker's lists of tasks, reduced to counts and times.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use tidegate_core::Name;
use tidegate_core::worker::Report;
use tokio::time::Instant;

use super::command::Binding;
use super::reply::{Route, Scheduled, Task};

/// `scheduled` sends every task with its arguments, and stalls the worker meanwhile. A long list is left alone for this
/// long per task, except for a proof.
const REST_PER_SCHEDULED: Duration = Duration::from_millis(10);
const LONGEST_REST: Duration = Duration::from_secs(60);
const LONG_SCHEDULE: u32 = 100;

pub(super) struct Tasks {
    pub asked: Instant,
    /// `None` if it was not asked for.
    pub scheduled: Option<Vec<Scheduled>>,
    pub reserved: Vec<Task>,
    pub active: Vec<Task>,
}

#[derive(Default)]
pub(super) struct TaskCounts {
    /// When the lists were last asked for.
    asked: Option<Instant>,
    /// By task id: when it was first seen to run, and its age then.
    running: HashMap<Name, (Instant, Duration)>,
    held: u32,
    by_queue: BTreeMap<Name, u32>,
    deferred: u32,
    /// When the schedule was last read, and how long its first task then had to wait.
    schedule: Option<(Instant, Option<Duration>)>,
}

fn count(items: usize) -> u32 {
    u32::try_from(items).unwrap_or(u32::MAX)
}

impl TaskCounts {
    pub fn wants_schedule(&self) -> bool {
        let rest = LONGEST_REST.min(REST_PER_SCHEDULED * self.deferred);
        self.deferred < LONG_SCHEDULE || self.schedule.is_none_or(|(read, _)| read.elapsed() >= rest)
    }

    pub fn update(&mut self, tasks: Tasks, bindings: &BTreeMap<Name, Binding>, now: Instant, clock: Timestamp) {
        let mut seen = HashSet::new();
        let active: Vec<_> = tasks.active.iter().filter(|task| seen.insert(&task.id)).collect();
        let held: Vec<_> = tasks.reserved.iter().filter(|task| seen.insert(&task.id)).collect();
        self.held = count(held.len());
        self.by_queue.clear();
        for queue in active.iter().chain(&held).filter_map(|task| queue_of(task.delivery_info.as_ref()?, bindings)) {
            *self.by_queue.entry(queue).or_default() += 1;
        }
        if let Some(scheduled) = &tasks.scheduled {
            let deferred: Vec<_> = scheduled.iter().filter(|entry| !seen.contains(&entry.request.id)).collect();
            // A time that cannot be read counts as now, so that a later task cannot hide this one.
            let due = |entry: &&Scheduled| entry.eta.as_ref().and_then(|eta| eta.parse().ok()).unwrap_or(clock);
            let first = deferred.iter().map(due).min();
            self.deferred = count(deferred.len());
            self.schedule = Some((now, first.map(|eta| seconds(epoch(eta) - epoch(clock)))));
        }
        // A task that the last lists did not show as running began after them, whatever the worker's clock says.
        let oldest = self.asked.replace(tasks.asked).map_or(Duration::MAX, |asked| now - asked);
        let start = |task: &Task| {
            let claimed = task.time_start.map_or(Duration::ZERO, |start| seconds(epoch(clock) - start));
            self.running.get(&task.id).copied().unwrap_or((now, claimed.min(oldest)))
        };
        self.running = active.iter().map(|task| (task.id.clone(), start(task))).collect();
    }

    pub fn add_to(&self, report: &mut Report, now: Instant) {
        report.running = report.running.saturating_add(count(self.running.len()));
        report.held = report.held.saturating_add(self.held);
        report.deferred = report.deferred.saturating_add(self.deferred);
        let due = self.schedule.and_then(|(read, wait)| Some(wait?.saturating_sub(now - read)));
        report.next_due = report.next_due.into_iter().chain(due).min();
        report.ages.extend(self.running.values().map(|(seen, age)| age.saturating_add(now - *seen)));
        let mut by_queue = self.by_queue.clone();
        for (queue, tasks) in report.by_queue.drain(..) {
            *by_queue.entry(queue).or_default() += tasks;
        }
        report.by_queue.extend(by_queue);
    }
}

fn epoch(time: Timestamp) -> f64 {
    time.as_duration().as_secs_f64()
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

/// A task names its exchange and routing key, but not its queue.
fn queue_of(route: &Route, bindings: &BTreeMap<Name, Binding>) -> Option<Name> {
    let key = route.routing_key.as_ref();
    let Some(exchange) = route.exchange.as_ref().filter(|exchange| !exchange.is_empty()) else { return key.cloned() };
    let bound = || bindings.iter().filter(|(_, binding)| binding.exchange == *exchange);
    let exact = bound().find(|(_, binding)| Some(&binding.routing_key) == key);
    let only = if bound().count() == 1 { bound().next() } else { None };
    exact.or(only).map(|(queue, _)| queue.clone())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Our clock says 1,000 s after the epoch.
    fn update(counts: &mut TaskCounts, now: Instant, [scheduled, reserved, active]: [Value; 3]) -> Report {
        let bind = |exchange: &str, key: &str| Binding {
            exchange: exchange.into(),
            exchange_type: "topic".into(),
            routing_key: key.into(),
        };
        let bindings = [("images", bind("media", "image.#")), ("eu", bind("bills", "eu")), ("us", bind("bills", "us"))];
        let tasks = Tasks {
            asked: now,
            scheduled: from_value(scheduled).unwrap(),
            reserved: from_value(reserved).unwrap(),
            active: from_value(active).unwrap(),
        };
        let bindings = bindings.into_iter().map(|(queue, binding)| (queue.into(), binding)).collect();
        counts.update(tasks, &bindings, now, Timestamp::from_second(1000).unwrap());
        let mut report = Report::default();
        counts.add_to(&mut report, now);
        report
    }

    #[test]
    fn a_task_that_moves_through_all_three_lists_counts_once() {
        let due = |id, eta| json!({"eta": eta, "request": {"id": id}});
        let scheduled = json!([due("a", "1970-01-01T00:16:39+00:00"), due("c", "1970-01-01T02:17:00+02:00")]);
        let lists = [scheduled, json!([{"id": "a"}, {"id": "b"}]), json!([{"id": "a"}])];
        let report = update(&mut TaskCounts::default(), Instant::now(), lists);
        assert_eq!((report.running, report.held, report.deferred, report.next_due), (1, 1, 1, Some(20 * SECOND)));
    }

    #[test]
    fn a_task_whose_time_cannot_be_read_may_be_due_now() {
        let due = |id, eta| json!({"eta": eta, "request": {"id": id}});
        let scheduled = json!([due("a", "1970-01-02T00:00:00+00:00"), due("b", "1970-01-01T00:16:41")]);
        let report = update(&mut TaskCounts::default(), Instant::now(), [scheduled, json!([]), json!([])]);
        assert_eq!((report.deferred, report.next_due), (2, Some(Duration::ZERO)));
    }

    #[test]
    fn a_skewed_clock_cannot_age_a_task_beyond_what_was_seen() {
        let (mut counts, start) = (TaskCounts::default(), Instant::now());
        let running = |start: f64| [json!([]), json!([]), json!([{"id": start.to_string(), "time_start": start}])];
        assert_eq!(update(&mut counts, start, running(900.0)).ages, [100 * SECOND]);
        assert_eq!(update(&mut counts, start + SECOND, running(400.0)).ages, [SECOND]);
        assert_eq!(update(&mut counts, start + 2 * SECOND, running(5000.0)).ages, [Duration::ZERO]);
        assert_eq!(update(&mut counts, start + 9 * SECOND, running(5000.0)).ages, [7 * SECOND]);
    }

    #[test]
    fn a_task_is_put_down_to_a_queue_only_where_its_route_leaves_no_doubt() {
        let routes = [("", "mail"), ("media", "image.png"), ("bills", "us"), ("bills", "asia")];
        let tasks = routes.map(|(to, key)| json!({"id": key, "delivery_info": {"exchange": to, "routing_key": key}}));
        let report = update(&mut TaskCounts::default(), Instant::now(), [json!([]), json!(tasks), json!([])]);
        assert_eq!(report.held, 4);
        assert_eq!(report.by_queue, [("images".into(), 1), ("mail".into(), 1), ("us".into(), 1)]);
    }

    #[test]
    fn a_long_schedule_is_not_asked_for_again_at_once_and_still_counts() {
        let mut counts = TaskCounts::default();
        let scheduled: Vec<_> = (0..6000).map(|id| json!({"request": {"id": id.to_string()}})).collect();
        update(&mut counts, Instant::now(), [json!(scheduled), json!([]), json!([])]);
        assert!(!counts.wants_schedule());
        assert_eq!(update(&mut counts, Instant::now(), [Value::Null, json!([]), json!([])]).deferred, 6000);
    }
}
