//! The HPA model against what Kubernetes 1.34's controller did. `./dev bench hpa-model` makes the recording.

use std::time::Duration;

use serde_json::Value;
use tidegate_sim::hpa::{Behavior, Hpa, SYNC_PERIOD};

#[test]
fn the_model_gives_every_count_that_the_real_controller_gave() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("hpa_recording.json")).unwrap();
    assert_eq!(cases.len(), 5);
    let count = |value: &Value| value.as_u64().map(|count| count as u32);
    for case in cases {
        let (given, default) = (&case["behavior"], Behavior::default());
        let behavior = given.is_object().then(|| Behavior {
            up_window: given["up_window"].as_u64().map_or(default.up_window, Duration::from_secs),
            down_window: given["down_window"].as_u64().map_or(default.down_window, Duration::from_secs),
            up_step: count(&given["up_step"]),
            down_step: count(&given["down_step"]),
        });
        let mut hpa = Hpa::new(count(&case["min"]).unwrap(), count(&case["max"]).unwrap(), behavior);
        let mut replicas = count(&case["start"]).unwrap();
        let modelled = (0..).zip(case["values"].as_array().unwrap()).map(|(sync, value)| {
            replicas =
                hpa.sync(SYNC_PERIOD * sync, replicas, value.as_f64().unwrap() / case["target"].as_f64().unwrap());
            replicas
        });
        assert_eq!(modelled.collect::<Value>(), case["replicas"], "{}", case["name"]);
    }
}
