//! What `forecast` may and may not do to a count. How well it predicts is tested in the simulator.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tidegate_core::fleet::Outlook;
use tidegate_core::rule::Brake;
use tidegate_core::{Rule, Run};

use crate::story::{Story, consumer_id, query, rule, secs};

const PERIOD: u64 = 600;
const BURST_SECONDS: u64 = 40;

fn forecasting(max: u32) -> Rule {
    Rule { forecast: true, ..rule("mail", 0, max) }
}

fn burst(story: &mut Story) -> &mut Story {
    story.ready("mail", 20).wait(10).ready("mail", 0).wait(BURST_SECONDS - 10)
}

/// Leaves the story at the very time of the next burst.
fn after_bursts(story: &mut Story, count: u32) -> &mut Story {
    story.wait(1);
    for _ in 0..count {
        burst(story).wait(PERIOD - BURST_SECONDS);
    }
    story
}

fn outlook(story: &Story) -> Outlook {
    story.fleet.consumer(&consumer_id("mail")).unwrap().outlook().unwrap()
}

#[test]
fn pods_are_ready_for_a_burst_and_the_reason_says_what_is_expected() {
    let mut story = Story::new([forecasting(50)]);
    assert_eq!(after_bursts(&mut story, 4).replicas("mail"), 20);
    let expected = format!("has 20 ready for about 20 tasks expected at {}, as every 10m", story.now);
    assert!(story.decision("mail").sentence().contains(&expected), "{}", story.decision("mail").sentence());
    assert_eq!(story.codes("mail"), ["demand", "forecast"]);

    let hits = outlook(&story).hits;
    assert_eq!(burst(&mut story).replicas("mail"), 0);
    assert_eq!(outlook(&story).next.unwrap().at, story.now + secs(PERIOD - BURST_SECONDS));
    assert_eq!((outlook(&story).hits, outlook(&story).misses), (hits + 1, 0));
}

#[test]
fn without_the_key_nothing_is_foreseen_and_taking_it_away_frees_the_pods() {
    assert_eq!(after_bursts(&mut Story::new([rule("mail", 0, 50)]), 4).replicas("mail"), 0);
    let mut story = Story::new([forecasting(50)]);
    after_bursts(&mut story, 4).edit_rules(|rules| rules.consumers[0].forecast = false);
    assert_eq!(story.settle().replicas("mail"), 0);
}

#[test]
fn max_and_a_brake_hold_it_and_spare_pods_do_not_compound_it() {
    assert_eq!(after_bursts(&mut Story::new([forecasting(7)]), 4).replicas("mail"), 7);
    assert_eq!(after_bursts(&mut Story::new([Rule { spare: 2, ..forecasting(50) }]), 4).replicas("mail"), 20);

    let brake = Brake { name: "lag".into(), query: query("lag"), hold_above: Some(10.0), shed_above: None };
    let mut story = Story::new([Rule { brakes: vec![brake], ..forecasting(50) }]);
    burst(after_bursts(story.value("lag", 0.0), 4)).value("lag", 99.0).wait(PERIOD - BURST_SECONDS);
    assert!(story.replicas("mail") <= 1 && story.codes("mail").contains(&"brake_hold"), "{:?}", story.codes("mail"));
}

#[test]
fn real_work_of_a_lower_priority_takes_the_budget_from_a_forecast() {
    let using = |rule: Rule, priority| Rule { uses: [("search".into(), 1)].into(), priority, ..rule };
    let mut story =
        Story::with_budgets([using(forecasting(50), 10), using(rule("index", 0, 50), 0)], &[("search", 25)]);
    assert_eq!(after_bursts(&mut story, 4).replicas("mail"), 20);
    story.ready("index", 15).settle();
    assert_eq!((story.replicas("mail"), story.replicas("index")), (10, 15));
    story.ready("mail", 20).settle();
    assert_eq!((story.replicas("mail"), story.replicas("index")), (20, 5));
}

#[test]
fn it_stops_paying_after_two_bursts_that_do_not_come() {
    let mut story = Story::new([forecasting(50)]);
    after_bursts(&mut story, 8);
    assert_eq!([0; 3].map(|_| story.wait(PERIOD).replicas("mail")), [20, 0, 0]);
    assert_eq!((outlook(&story).misses, outlook(&story).next), (2, None));
}

#[test]
fn bursts_that_could_not_be_seen_are_no_misses() {
    let mut story = Story::new([forecasting(50)]);
    burst(after_bursts(&mut story, 4)).fail("mail").wait(3 * PERIOD).ready("mail", 0).wait(PERIOD - BURST_SECONDS);
    assert_eq!((story.replicas("mail"), outlook(&story).misses), (20, 0));
}

#[test]
fn the_next_leader_goes_on_from_what_was_saved_even_after_a_day_without_one() {
    for (is_restored, pods) in [(true, 20), (false, 0)] {
        let mut story = Story::new([forecasting(50)]);
        let learned = burst(after_bursts(&mut story, 4)).fleet.learned(|_| is_restored);
        story.now = story.now + secs(144 * PERIOD);
        story.restart(Run::Live).restore(learned).wait(PERIOD - BURST_SECONDS);
        assert_eq!((story.replicas("mail"), outlook(&story).misses), (pods, 0));
    }
}

#[test]
fn a_rule_that_is_gone_for_an_hour_keeps_what_it_learned() {
    let mut story = Story::new([forecasting(50)]);
    burst(after_bursts(&mut story, 4)).edit_rules(|rules| rules.consumers.clear()).wait(6 * PERIOD);
    story.edit_rules(|rules| rules.consumers.push(forecasting(50))).wait(PERIOD - BURST_SECONDS);
    assert_eq!(story.replicas("mail"), 20);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn it_only_ever_adds_pods_within_max_and_all_that_it_learns_can_be_loaded(
        steps in prop::collection::vec((prop::sample::select(vec![0_u32, 0, 3, 20, 90]), 0_usize..4), 20..80),
        max in 1_u32..40,
    ) {
        let mut stories = [forecasting(max), rule("mail", 0, max)].map(|rule| Story::new([rule]));
        for (messages, gap) in steps {
            for (messages, seconds) in [(messages, 10), (0, 35), (0, [15, 75, 75, 3_555][gap] - 2), (0, 2)] {
                let [with, without] = stories.each_mut().map(|story| {
                    story.ready("mail", messages).settle();
                    story.now = story.now + secs(seconds);
                    story.settle().replicas("mail")
                });
                prop_assert!((without..=max).contains(&with));
            }
            prop_assert!(stories[0].fleet.learned(|_| true)[0].1.is_plausible());
        }
    }
}
