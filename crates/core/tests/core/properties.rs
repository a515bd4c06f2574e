//! What holds for any rules, sizes and readings.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tidegate_core::rule::{Combine, OnUnknown, QueueRule};
use tidegate_core::{Rule, Run};

use crate::story::{Story, rule, secs};

const QUEUES: usize = 4;
const BUDGETS: [&str; 2] = ["first", "second"];

#[derive(Clone, Debug)]
struct Case {
    consumers: Vec<(Rule, u32)>,
    limits: [u32; 2],
    depths: [u32; QUEUES],
}

prop_compose! {
    fn consumer(budgets: usize)(
        (min, above, current) in (0..3_u32, 0..12_u32, 0..12_u32),
        queues in prop::collection::btree_map(0..QUEUES, (prop::sample::select(vec![0.5, 1.0, 3.0]), 1..4_u32), 1..3),
        units in prop::collection::vec(0..3_u32, budgets),
        (priority, weight, spare, highest) in (0..2_i32, 1..4_u32, 0..2_u32, any::<bool>()),
        fallback in prop::option::of(0..9_u32),
    ) -> (Rule, u32) {
        let queue = |(queue, (threshold, share)): (usize, (f64, u32))| {
            QueueRule { share: share.into(), ..QueueRule::named(format!("queue-{queue}"), threshold) }
        };
        let rule = Rule {
            queues: queues.into_iter().map(queue).collect(),
            combine: if highest { Combine::Max } else { Combine::Sum },
            uses: BUDGETS.iter().map(|&name| name.into()).zip(units).collect(),
            on_unknown: fallback.map(|replicas| OnUnknown { replicas, after: secs(0) }),
            priority,
            weight: weight.into(),
            spare,
            ..rule("unnamed", min, min + above)
        };
        (rule, current)
    }
}

prop_compose! {
    fn case(budgets: usize)(
        mut consumers in prop::collection::vec(consumer(budgets), 1..6),
        limits in [0..30_u32, 0..30_u32],
        depths in prop::array::uniform4(0..25_u32),
    ) -> Case {
        consumers.iter_mut().enumerate().for_each(|(at, (rule, _))| rule.name = format!("app-{at}").into());
        Case { consumers, limits, depths }
    }
}

impl Case {
    fn story(&self) -> Story {
        let rules: Vec<_> = self.consumers.iter().map(|(rule, _)| rule.clone()).collect();
        let mut story = Story::with_budgets(rules, &[(BUDGETS[0], self.limits[0]), (BUDGETS[1], self.limits[1])]);
        self.consumers.iter().for_each(|(rule, current)| _ = story.resize(&rule.name, *current));
        self.depths.iter().enumerate().for_each(|(queue, depth)| _ = story.ready(&format!("queue-{queue}"), *depth));
        story
    }

    fn desired(&self, story: &mut Story) -> Vec<u32> {
        story.restart(Run::Dry).pass();
        story.apps.keys().map(|name| story.decision(name).desired).collect()
    }

    /// Units of a budget that all pods hold, terminating ones too.
    fn used(&self, story: &Story, budget: usize) -> u32 {
        let units = |rule: &Rule| rule.uses.get(BUDGETS[budget]).copied().unwrap_or(0);
        self.consumers.iter().map(|(rule, _)| units(rule) * story.apps[&rule.name].workers.len() as u32).sum()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn growth_never_exceeds_a_bound_or_a_budget(case in case(2), later in prop::collection::vec((0..QUEUES, 0..40_u32), 6)) {
        let mut story = case.story();
        story.apps.values_mut().for_each(|app| app.slow_to_stop = true);
        for (queue, depth) in later {
            let before = [0, 1].map(|budget| case.used(&story, budget));
            let pods: Vec<_> = story.apps.values().map(|app| app.workers.len()).collect();
            story.pass();
            for (budget, before) in before.into_iter().enumerate() {
                prop_assert!(case.used(&story, budget) <= before.max(case.limits[budget]));
            }
            for ((rule, _), pods) in case.consumers.iter().zip(pods) {
                prop_assert!(story.apps[&rule.name].workers.len() <= pods.max(rule.max as usize));
            }
            let queue = format!("queue-{queue}");
            match depth {
                0..30 => _ = story.ready(&queue, depth),
                30..35 => _ = story.fail(&queue),
                _ => story.apps.values_mut().for_each(|app| app.workers.retain(|worker| !worker.pod.terminating)),
            }
        }
    }

    #[test]
    fn more_work_never_gives_a_consumer_fewer_pods(case in case(0), queue in 0..QUEUES, more in 1..30_u32) {
        let before = case.desired(&mut case.story());
        let after = case.desired(case.story().ready(&format!("queue-{queue}"), case.depths[queue] + more));
        prop_assert!(before.iter().zip(&after).all(|(before, after)| after >= before), "{before:?} {after:?}");
    }

    #[test]
    fn under_a_budget_more_of_its_own_work_never_gives_a_consumer_fewer_pods(mut case in case(2), own in 0..20_u32, more in 1..30_u32) {
        case.consumers[0].0.queues = vec![QueueRule::named("own", 1.0)];
        let before = case.desired(case.story().ready("own", own));
        prop_assert!(case.desired(case.story().ready("own", own + more))[0] >= before[0]);
    }

    #[test]
    fn making_a_reading_unknown_never_causes_a_shrink(case in case(2), queue in 0..QUEUES) {
        let mut story = case.story();
        let known: Vec<_> = story.settle().apps.values().map(|app| app.workload.replicas).collect();
        story.fail(&format!("queue-{queue}")).wait(2);
        let unknown: Vec<_> = story.apps.values().map(|app| app.workload.replicas).collect();
        prop_assert!(known.iter().zip(&unknown).all(|(known, unknown)| unknown >= known), "{known:?} {unknown:?}");
    }

    #[test]
    fn the_order_of_rules_does_not_matter(case in case(2), seed in any::<u64>()) {
        let mut shuffled = case.story();
        shuffled.edit_rules(|rules| {
            fastrand::Rng::with_seed(seed).shuffle(&mut rules.consumers);
            rules.budgets.reverse();
        });
        prop_assert_eq!(case.desired(&mut case.story()), case.desired(&mut shuffled));
    }

    #[test]
    fn steady_input_settles_and_then_writes_nothing_and_wastes_no_unit(case in case(2)) {
        let mut story = case.story();
        story.settle().writes.clear();
        prop_assert_eq!(&story.wait(3).writes, &[]);
        for (rule, _) in &case.consumers {
            let waits = story.replicas(&rule.name) < story.decision(&rule.name).after(tidegate_core::decision::Stage::Bounds);
            let fits = (0..2).all(|at| case.used(&story, at) + rule.uses[BUDGETS[at]] <= case.limits[at]);
            prop_assert!(!(waits && fits), "{} waits beside free units", rule.name);
        }
    }
}
