//! Brakes hold or reverse growth, so that a struggling database does not get more writers.

use std::time::Duration;

use super::Pass;
use crate::{Reason, Time};

/// With no scale-down window, a brake would otherwise shed every pod before its reading could change.
const LEAST_BETWEEN_SHEDS: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct BrakeMemory {
    /// When a pod was last given up, and the count that this left. Kept while the brake flickers.
    shed: Option<(Time, u32)>,
}

impl BrakeMemory {
    /// Returns the count, and whether every brake is known. `inherited` pods are not shed.
    pub fn apply(&mut self, pass: &mut Pass<'_>, mut pods: u32, gauges: &[usize], inherited: u32) -> (u32, bool) {
        let mut all_known = true;
        for (brake, &gauge) in pass.rule.brakes.iter().zip(gauges) {
            let gauge = pass.world.gauges.get(gauge);
            pass.alarm.wake_at(gauge.fresh_until());
            let name = || brake.name.clone();
            let value = match gauge.value(brake.query.empty, pass.alarm.now) {
                Ok(value) => value,
                Err(unknown) => {
                    all_known = false;
                    let reason = Reason::BrakeUnknown { name: name(), cause: unknown.detail.clone() };
                    pods = pass.because(pods.min(pass.current), reason);
                    continue;
                }
            };
            if let Some(limit) = brake.shed_above.filter(|&limit| value > limit) {
                let ceiling = if inherited >= pass.current { pass.current } else { self.shed(pass) };
                if pods > ceiling {
                    pods = pass.because(ceiling, Reason::BrakeShed { pods: ceiling, name: name(), value, limit });
                }
            } else if let Some(limit) = brake.hold_above.filter(|&limit| value > limit && pods > pass.current) {
                pods = pass.because(pass.current, Reason::BrakeHold { pods: pass.current, name: name(), value, limit });
            }
        }
        (pods, all_known)
    }

    fn shed(&mut self, pass: &mut Pass<'_>) -> u32 {
        let period = pass.rule.shed_period().max(LEAST_BETWEEN_SHEDS);
        let one_fewer = pass.current.saturating_sub(1);
        let (at, left) = match self.shed {
            // The period runs from when the pod really went, which a drain may put off.
            Some((at, left)) if left >= pass.current && pass.alarm.now < at + period => (at, left),
            _ => (pass.alarm.now, one_fewer),
        };
        self.shed = Some((at, left));
        pass.alarm.wake_at(at + period);
        left.min(pass.current)
    }
}
