//! Stored learned state: what was saved comes back, and nothing else gets in.

use std::time::Duration;

use serde_json::{Value, json};
use tidegate_core::learned::Learned;
use tidegate_core::reading::{Catalog, Depth, Probe, Reading, Sweep};
use tidegate_core::rule::QueueRule;
use tidegate_core::workload::{Pod, Workload};
use tidegate_core::{ConsumerId, Fleet, Rule, RuleSet, Settings, Time};
use tidegate_formats::learned::{self, Error, MOST_BYTES};

/// As version 1 stores it. Every later release must read this.
const RELEASED: &str = include_str!("learned/version-1.json");

fn fleet() -> Fleet {
    let mut fleet = Fleet::new(Settings::new("jobs", Catalog::default()));
    let rule = Rule { forecast: true, queues: vec![QueueRule::named("mail", 1.0)], ..Rule::new("mail", 0, 50) };
    fleet.set_rules(RuleSet { consumers: vec![rule], budgets: Vec::new() });
    fleet
}

/// A burst at the start of each hour, on one pod.
fn live_through(fleet: &mut Fleet, hours: std::ops::Range<u32>) {
    let workload = fleet.workloads().next().unwrap().0.clone();
    for hour in hours {
        for (second, ready, finished) in [(0, 0, 0), (5, 9, 0), (20, 5, 4), (40, 0, 9), (90, 0, 9)] {
            let now = Time::from_millis(1_800_000_000_000) + Duration::from_secs(3_600 * u64::from(hour) + second);
            let depth = Depth { finished: Some((9 * hour + finished).into()), ..Depth::new(ready.into(), 0.0) };
            let readings = vec![(Probe::queue("mail"), Reading::Queue(depth))];
            fleet.record_sweep(Sweep { source: "default".into(), fresh_for: Duration::MAX, readings }, now);
            fleet.record_workload(&workload, Ok((Workload::default(), vec![Pod::default()])), now);
            fleet.decide(now);
        }
    }
}

fn learned(hours: u32) -> (ConsumerId, Learned) {
    let mut fleet = fleet();
    live_through(&mut fleet, 0..hours);
    fleet.learned(|_| true).remove(0)
}

#[test]
fn what_is_packed_comes_back() {
    let saved = vec![learned(3)];
    let packed = learned::pack(saved.clone()).unwrap();
    assert!(!packed.is_shortened);
    let [before, after] = [saved, learned::unpack(&packed.bytes).unwrap().consumers].map(|all| json!(all[0].1));
    assert_eq!(before["forecast"], after["forecast"]);
    assert_eq!(before["usage"], after["usage"]);
}

#[test]
fn the_released_form_is_read_and_its_forecast_goes_on() {
    let (id, saved) = learned::read(RELEASED).unwrap().consumers.remove(0);
    let mut fleet = fleet();
    fleet.restore(id.clone(), saved);
    live_through(&mut fleet, 3..4);
    let outlook = fleet.consumer(&id).unwrap().outlook().unwrap();
    assert_eq!((outlook.bursts_seen, outlook.hits, outlook.next.unwrap().every.as_secs()), (4, 2, 3_600));
}

#[test]
fn other_bytes_and_other_versions_are_refused() {
    let packed = learned::pack(vec![learned(3)]).unwrap().bytes;
    for bytes in [&b""[..], b"{}", &packed[..packed.len() - 9]] {
        assert_eq!(learned::unpack(bytes).unwrap_err(), Error::Corrupt);
    }
    assert_eq!(learned::read(r#"{"version": 2, "consumers": 7}"#).unwrap_err(), Error::OtherVersion(2));
}

#[test]
fn too_much_history_is_shortened_to_fit() {
    let (id, learned) = learned(48);
    let mut text = json!(learned);
    // Numbers that pack badly, as real ones do.
    let mut noise = (1..).map(|step| (f64::from(step) * 0.37).sin().abs() * 1e4);
    let many = (0..1_500).map(|number| {
        for period in text["usage"].as_array_mut().unwrap() {
            (period["pod_seconds"], period["task_seconds"]) = (noise.next().into(), noise.next().into());
        }
        (ConsumerId { name: format!("c{number}").into(), ..id.clone() }, serde_json::from_value(text.clone()).unwrap())
    });
    let packed = learned::pack(many.collect()).unwrap();
    assert!(packed.is_shortened && packed.bytes.len() <= MOST_BYTES);
    assert_eq!(learned::unpack(&packed.bytes).unwrap().consumers.len(), 1_500);
}

fn numbers(value: &Value, path: String, found: &mut Vec<String>) {
    match value {
        Value::Number(_) => found.push(path),
        Value::Array(all) => all.iter().enumerate().for_each(|(at, it)| numbers(it, format!("{path}/{at}"), found)),
        Value::Object(all) => all.iter().for_each(|(key, it)| numbers(it, format!("{path}/{key}"), found)),
        _ => {}
    }
}

#[test]
fn any_number_that_is_wrong_is_refused_or_does_no_harm() {
    let released: Value = serde_json::from_str(RELEASED).unwrap();
    let mut paths = Vec::new();
    numbers(&released["consumers"], "/consumers".into(), &mut paths);
    let extremes = [json!(0), json!(-1), json!(1e300), json!(9e14), json!(u32::MAX), json!(i64::MAX), json!(i64::MIN)];
    let mut refused = 0;
    for (path, extreme) in paths.iter().flat_map(|path| extremes.iter().map(move |extreme| (path, extreme))) {
        let mut changed = released.clone();
        *changed.pointer_mut(path).unwrap() = extreme.clone();
        let unpacked = learned::read(&changed.to_string()).unwrap();
        refused += unpacked.corrupt;
        let mut fleet = fleet();
        unpacked.consumers.into_iter().for_each(|(id, saved)| fleet.restore(id, saved));
        live_through(&mut fleet, 3..5);
        assert!(fleet.consumers().all(|consumer| consumer.decision.desired <= 50), "{path}: {extreme}");
    }
    assert!(refused > paths.len(), "{refused}");
}
