use super::*;

/// One queue, `jobs`, on a clock that counts seconds.
struct Story {
    ledger: Ledger,
    census: Option<Census>,
    start: Instant,
    node: &'static str,
}

impl Story {
    fn new() -> Self {
        Self { ledger: Ledger::default(), census: None, start: Instant::now() + Duration::from_secs(60), node: "one" }
    }

    fn at(&self, second: u64) -> Instant {
        self.start + Duration::from_secs(second)
    }

    fn census(&mut self, second: u64, kind: QueueType, state: &str, counts: Option<(u64, u64)>) {
        let (messages_ready, messages_unacknowledged) = counts.unzip();
        let (state, node) = (Some(state.into()), Some(self.node.into()));
        let queue = Totals { name: "jobs".into(), kind, state, node, messages_ready, messages_unacknowledged };
        self.census = Some(Census::of(self.at(second), [queue]));
    }

    fn due(&mut self, second: u64) -> Vec<Name> {
        self.ledger.due([&"jobs".into()].into_iter(), self.census.as_ref(), self.at(second))
    }

    fn sweep(&mut self, second: u64, answer: Answer) -> Result<Depth, Unknown> {
        let due = self.due(second);
        self.ledger.record(due.iter().zip([Some(answer)]), self.at(second));
        self.ledger.depth("jobs", self.census.as_ref(), self.at(second))
    }

    fn work(&mut self, second: u64, ready: u32, consumers: u32) -> f64 {
        match self.sweep(second, Answer::Counts { ready, consumers }) {
            Ok(Depth { ready, in_flight: InFlight::Counted(in_flight), .. }) => ready + in_flight,
            other => panic!("not all of the work is known: {other:?}"),
        }
    }
}

fn not_found(text: &str) -> Answer {
    Answer::Refused { code: 404, text: format!("NOT_FOUND - {text}") }
}

#[test]
fn messages_that_workers_just_took_are_not_a_zero() {
    let mut story = Story::new();
    story.census(0, QueueType::Classic, "running", Some((0, 0)));
    assert_eq!([story.work(1, 20, 0), story.work(2, 5, 3), story.work(3, 0, 4)], [20.0; 3]);
    story.census(4, QueueType::Classic, "running", Some((0, 7)));
    assert_eq!(story.work(5, 0, 4), 7.0);
}

#[test]
fn requeued_messages_are_not_counted_twice() {
    let mut story = Story::new();
    story.census(0, QueueType::Classic, "running", Some((0, 20)));
    assert_eq!([story.work(1, 0, 1), story.work(2, 20, 0)], [20.0; 2]);
}

#[test]
fn a_quorum_queue_is_empty_only_once_the_census_can_have_caught_up() {
    let mut story = Story::new();
    story.census(0, QueueType::Quorum, "running", Some((0, 0)));
    assert_eq!(story.work(1, 20, 1), 20.0);
    story.census(4, QueueType::Quorum, "running", Some((0, 0)));
    assert_eq!(story.work(5, 0, 1), 20.0);
    story.census(8, QueueType::Quorum, "running", Some((0, 0)));
    assert_eq!(story.work(9, 0, 1), 0.0);
}

#[test]
fn the_zeros_of_a_quorum_queue_with_no_leader_are_not_believed() {
    let mut story = Story::new();
    story.census(0, QueueType::Quorum, "running", Some((15, 0)));
    assert_eq!(story.work(20, 0, 0), 15.0);
    story.census(21, QueueType::Quorum, "down", Some((15, 0)));
    assert!(story.sweep(22, Answer::Counts { ready: 0, consumers: 0 }).unwrap_err().detail.contains("down"));
}

#[test]
fn the_first_counts_of_a_new_leader_are_not_believed() {
    let mut story = Story::new();
    story.census(0, QueueType::Quorum, "running", Some((0, 20)));
    assert_eq!(story.work(1, 0, 2), 20.0);
    story.node = "two";
    story.census(2, QueueType::Quorum, "running", Some((0, 0)));
    assert_eq!(story.sweep(3, Answer::Counts { ready: 0, consumers: 2 }).unwrap().in_flight, InFlight::LastSeen(20));
    story.census(9, QueueType::Quorum, "running", Some((0, 19)));
    assert_eq!(story.work(10, 0, 2), 19.0);
}

/// A frozen node holds a census up, so the leader that it shows may be much younger than its start.
#[test]
fn a_leader_is_new_from_when_it_was_seen() {
    let mut story = Story::new();
    story.census(0, QueueType::Quorum, "running", Some((0, 20)));
    assert_eq!(story.work(1, 0, 2), 20.0);
    story.node = "two";
    for (started, seen) in [(2, 15), (15, 16)] {
        story.census(started, QueueType::Quorum, "running", Some((0, 0)));
        let depth = story.sweep(seen, Answer::Counts { ready: 0, consumers: 2 }).unwrap();
        assert_eq!(depth.in_flight, InFlight::LastSeen(20));
    }
}

#[test]
fn a_leader_that_is_first_seen_after_an_outage_may_be_new() {
    let mut story = Story::new();
    let counts = || Answer::Counts { ready: 2, consumers: 2 };
    for second in [0, 14] {
        story.sweep(second, counts()).unwrap();
    }
    story.census(15, QueueType::Quorum, "running", Some((0, 0)));
    assert_eq!(story.sweep(15, counts()).unwrap().in_flight, InFlight::Unseen);
    story.census(21, QueueType::Quorum, "running", Some((2, 2)));
    assert_eq!(story.work(22, 2, 2), 4.0);
}

#[test]
fn with_no_census_the_last_count_in_flight_stands_for_two_minutes() {
    let mut story = Story::new();
    story.census(0, QueueType::Quorum, "running", Some((0, 20)));
    assert_eq!(story.work(1, 0, 2), 20.0);
    story.census = None;
    let mut in_flight = |second| story.sweep(second, Answer::Counts { ready: 1, consumers: 2 }).unwrap().in_flight;
    assert_eq!([in_flight(119), in_flight(120)], [InFlight::LastSeen(20), InFlight::Unseen]);
}

#[test]
fn a_census_that_comes_late_hides_no_message_that_was_seen_meanwhile() {
    let mut story = Story::new();
    story.sweep(1, Answer::Counts { ready: 20, consumers: 1 }).unwrap();
    story.sweep(2, Answer::Counts { ready: 0, consumers: 1 }).unwrap();
    story.census(0, QueueType::Classic, "running", Some((0, 0)));
    assert_eq!(story.work(10, 0, 1), 20.0);
}

#[test]
fn with_no_census_vanished_messages_are_doubted_for_a_while() {
    let mut story = Story::new();
    let zeros = Answer::Counts { ready: 0, consumers: 0 };
    assert_eq!(story.sweep(0, zeros.clone()), Ok(Depth::ready_only(0.0)));
    assert_eq!(story.sweep(1, Answer::Counts { ready: 15, consumers: 2 }), Ok(Depth::ready_only(15.0)));
    assert_eq!(story.sweep(2, zeros.clone()).unwrap_err().kind, UnknownKind::Failed);
    assert_eq!(story.sweep(12, zeros), Ok(Depth::ready_only(0.0)));
}

#[test]
fn a_stopped_queue_is_not_a_missing_one() {
    let kind = |text| Story::new().sweep(0, not_found(text)).unwrap_err().kind;
    assert_eq!(kind("no queue 'jobs' in vhost '/'"), UnknownKind::Missing);
    assert_eq!(kind("queue 'no queue' in vhost '/' process is stopped by supervisor"), UnknownKind::Failed);
}

#[test]
fn a_missing_queue_is_asked_for_again_rarely_or_once_the_census_lists_it() {
    let mut story = Story::new();
    story.sweep(0, not_found("no queue 'jobs'")).unwrap_err();
    assert_eq!([story.due(1).len(), story.due(2).len()], [0, 1]);
    story.census = Some(Census::of(story.at(3), []));
    assert!(story.due(60).is_empty());
    story.census(61, QueueType::Classic, "running", Some((0, 0)));
    assert_eq!(story.due(61).len(), 1);
}
