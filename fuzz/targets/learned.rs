//! Stored state: what is let in must do a running fleet no harm.

use std::time::Duration;

use tidegate_core::reading::{Catalog, Depth, Reading, Sweep};
use tidegate_core::rule::QueueRule;
use tidegate_core::workload::Workload;
use tidegate_core::{Fleet, Rule, RuleSet, Settings, Time};
use tidegate_formats::learned;

/// Soon after the seed was saved.
const START: Time = Time::from_millis(1_800_007_400_000);

pub fn state(input: &[u8]) {
    let _ = learned::unpack(input);
    let Ok(unpacked) = learned::read(&String::from_utf8_lossy(input)) else { return };
    let Some((id, saved)) = unpacked.consumers.into_iter().next() else { return };
    let queues = vec![QueueRule { threshold: None, ..QueueRule::named("mail", 1.0) }];
    let rule =
        Rule { wait: Some(Duration::from_secs(30)), forecast: true, queues, ..Rule::new(id.name.clone(), 0, 50) };
    let mut fleet = Fleet::new(Settings::new(id.namespace.clone(), Catalog::default()));
    fleet.set_rules(RuleSet { consumers: vec![rule], budgets: Vec::new() });
    fleet.record_wall_clock(START, START);
    fleet.restore(id, saved);

    let workload = fleet.workloads().next().unwrap().0.clone();
    let (source, probes) = fleet.probes().pop_first().unwrap();
    for (second, ready, finished) in [(0, 0.0, 0.0), (3_405, 9.0, 0.0), (3_440, 0.0, 9.0), (9_000, 0.0, 9.0)] {
        let now = START + Duration::from_secs(second);
        let depth = Depth { finished: Some(finished), ..Depth::new(ready, 0.0) };
        let readings = vec![(probes[0].clone(), Reading::Queue(depth))];
        fleet.record_sweep(Sweep { source: source.clone(), fresh_for: Duration::MAX, readings }, now);
        fleet.record_workload(&workload, Ok((Workload::default(), Vec::new())), now);
        fleet.decide(now);
        let decision = fleet.consumers().next().unwrap().decision;
        assert!(decision.desired <= 50, "{}", decision.sentence());
    }
    learned::pack(fleet.learned(|_| true)).unwrap();
}
