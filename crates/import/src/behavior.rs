//! An HPA's `behavior`, which a ScaledObject may carry too.

use std::time::Duration;

use tidegate_core::rule::Pace;

use crate::field::Field;
use crate::translation::Translation;

pub fn translate(behavior: &Field, to: &mut Translation) -> Result<(), String> {
    to.rule.scale_up = pace(&behavior.get("scaleUp"), to.rule.scale_up, to)?;
    to.rule.scale_down = pace(&behavior.get("scaleDown"), to.rule.scale_down, to)?;
    Ok(())
}

fn pace(direction: &Field, mut pace: Pace, to: &mut Translation) -> Result<Pace, String> {
    let seconds = |count: u32| Duration::from_secs(count.into());
    pace.window = direction.get("stabilizationWindowSeconds").count()?.map(seconds).or(pace.window);
    let select = direction.get("selectPolicy");
    if select.is("Disabled") {
        to.cannot_carry(&select, "a rule cannot turn off one direction");
    }
    let (by_pods, by_percent): (Vec<_>, Vec<_>) =
        direction.get("policies").items().partition(|policy| policy.get("type").is("Pods"));

    let mut steps = Vec::new();
    for policy in &by_pods {
        steps.push((
            policy.get("value").required_count()?,
            policy.get("periodSeconds").required_count()?,
            &policy.path,
        ));
    }
    let rate = |(pods, period, _): &(u32, u32, _)| f64::from(*pods) / f64::from(*period);
    steps.sort_by(|a, b| rate(a).total_cmp(&rate(b)));
    let chosen = match select.is("Min") {
        true => steps.first(),
        // The HPA takes whichever policy allows more, so beside a Percent policy this one is no limit.
        false => steps.last().filter(|_| by_percent.is_empty()),
    };
    if let Some((pods, period, _)) = chosen {
        (pace.step, pace.cooldown) = (Some(*pods), seconds(*period));
    }
    for (.., path) in steps.iter().filter(|step| Some(*step) != chosen) {
        to.note(format!("dropped {path}: the HPA often follows another policy, and a rule has one step"));
    }
    for policy in by_percent {
        policy.settle();
        to.note(format!("dropped {}: a Percent policy; `step` limits a change in pods", policy.path));
    }
    Ok(pace)
}
