//! An HPA's `behavior`, which a ScaledObject may carry too.

use std::time::Duration;

use tidegate_core::rule::Pace;

use crate::field::Field;
use crate::translation::Translation;

/// The HPA's own, which the manual lists among the differences.
const DEFAULT_TOLERANCE: f64 = 0.1;

#[derive(Clone, Copy)]
struct Step {
    pods: u32,
    seconds: u32,
}

impl Step {
    fn rate(self) -> f64 {
        f64::from(self.pods) / f64::from(self.seconds)
    }

    fn limit(self, pace: &mut Pace) {
        pace.step = Some(self.pods);
        pace.cooldown = Duration::from_secs(self.seconds.into());
    }
}

/// The rule's `min` must be set.
pub fn translate(behavior: &Field, to: &mut Translation) -> Result<(), String> {
    let (up, down) = (behavior.get("scaleUp"), behavior.get("scaleDown"));
    to.rule.scale_up.window = up.get("stabilizationWindowSeconds").seconds()?.or(to.rule.scale_up.window);
    to.rule.scale_down.window = down.get("stabilizationWindowSeconds").seconds()?.or(to.rule.scale_down.window);
    for select in [up.get("selectPolicy"), down.get("selectPolicy")] {
        if select.is("Disabled") {
            to.cannot_carry(&select, "a rule cannot turn off one direction");
        }
    }
    let tolerance = down.get("tolerance");
    if tolerance.quantity()?.is_some_and(|tolerance| tolerance > DEFAULT_TOLERANCE) {
        to.cannot_carry(&tolerance, "Tidegate has no tolerance band, so it would shrink sooner");
    }
    for tolerance in [up.get("tolerance"), tolerance] {
        to.drop(&tolerance, "Tidegate has no tolerance band");
    }
    limit_growth(&up, to)?;
    limit_shrinking(&down, to)
}

fn limit_growth(direction: &Field, to: &mut Translation) -> Result<(), String> {
    let (by_pods, by_percent): (Vec<_>, Vec<_>) =
        direction.get("policies").items().partition(|policy| policy.get("type").is("Pods"));
    let mut steps = Vec::new();
    for policy in &by_pods {
        let seconds = policy.get("periodSeconds").required_count()?;
        steps.push((Step { pods: policy.get("value").required_count()?, seconds }, policy));
    }
    steps.sort_by(|(a, _), (b, _)| a.rate().total_cmp(&b.rate()));
    let chosen = match direction.get("selectPolicy").is("Min") {
        true => (!steps.is_empty()).then(|| steps.remove(0)),
        // The HPA takes whichever policy allows more, so beside a Percent policy this one is no limit.
        false if !by_percent.is_empty() => None,
        false => steps.pop(),
    };
    if let Some((step, _)) = chosen {
        step.limit(&mut to.rule.scale_up);
    }
    for (_, policy) in steps {
        to.drop(policy, "the HPA often follows another policy, and a rule has one step");
    }
    for policy in by_percent {
        to.drop(&policy, "a Percent policy; `step` limits a change in pods");
    }
    Ok(())
}

/// Finds a step that is at no size faster than the policies.
fn limit_shrinking(direction: &Field, to: &mut Translation) -> Result<(), String> {
    let (mut steps, mut allows_all, mut has_percent) = (Vec::new(), false, false);
    for policy in direction.get("policies").items() {
        let (value, seconds) = (policy.get("value").required_count()?, policy.get("periodSeconds").required_count()?);
        if policy.get("type").is("Pods") {
            steps.push(Step { pods: value, seconds });
        } else if value >= 100 {
            allows_all = true;
        } else {
            // A percentage allows least at the smallest size that can shrink. The HPA rounds what it removes up.
            let smallest = to.rule.min.max(1).saturating_add(1);
            steps.push(Step { pods: smallest.saturating_mul(value).div_ceil(100), seconds });
            has_percent = true;
        }
    }
    let within_both = |a: Step, b: Step| Step { pods: a.pods.min(b.pods), seconds: a.seconds.max(b.seconds) };
    let chosen = match direction.get("selectPolicy").is("Min") {
        true => steps.iter().copied().reduce(within_both),
        false if allows_all => None,
        false => steps.iter().copied().max_by(|a, b| a.rate().total_cmp(&b.rate())),
    };
    let Some(step) = chosen else { return Ok(()) };
    step.limit(&mut to.rule.scale_down);
    if has_percent || steps.len() > 1 {
        to.note(format!(
            "{}.policies became one `step` in pods, which is never faster and may be slower; consider raising it",
            direction.path
        ));
    }
    Ok(())
}
