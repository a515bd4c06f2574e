//! The `min` that a rule's schedules ask for.
//!
//! A schedule starts and ends at the first moment when the zone's clock shows that time or a later one. So it runs once
//! when clocks go back, and a time that they skip takes effect as they jump.

use std::ops::Range;
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::Time;
use crate::rule::{Schedule, TimeOfDay};
use crate::time::Alarm;

/// Shorter than any day, so that looking one day ahead finds every start.
const LOOK_AGAIN_WITHIN: Duration = Duration::from_secs(12 * 3600);

/// Zone arithmetic is slow, so it is done only when a schedule starts or ends.
#[derive(Debug, Default)]
pub struct ScheduleMemory {
    min: u32,
    /// On the wall clock, which can be set back as well as forward.
    valid: Range<Time>,
}

impl ScheduleMemory {
    pub fn min(&mut self, schedules: &[Schedule], alarm: &mut Alarm) -> u32 {
        if schedules.is_empty() {
            return 0;
        }
        let wall_clock = alarm.on_wall_clock(alarm.now);
        if !self.valid.contains(&wall_clock) {
            *self = Self::at(wall_clock, schedules);
        }
        alarm.wake_at(alarm.on_our_clock(self.valid.end));
        self.min
    }

    fn at(wall_clock: Time, schedules: &[Schedule]) -> Self {
        let mut next_change = Alarm::new(wall_clock);
        next_change.wake_at(wall_clock + LOOK_AGAIN_WITHIN);
        let mut min = 0;
        for schedule in schedules {
            let today = schedule.zone.to_datetime(wall_clock.timestamp()).date();
            let days = [today.yesterday().ok(), Some(today), today.tomorrow().ok()];
            for (start, end) in days.into_iter().filter_map(|day| run_on(schedule, day?)) {
                if !next_change.waits_for(start) && next_change.waits_for(end) {
                    min = min.max(schedule.min);
                }
            }
        }
        Self { min, valid: wall_clock..next_change.next }
    }
}

/// The run that starts on `day`, if there is one.
fn run_on(schedule: &Schedule, day: Date) -> Option<(Time, Time)> {
    if !schedule.days[usize::try_from(day.weekday().to_monday_zero_offset()).ok()?] {
        return None;
    }
    let last_day = if schedule.to > schedule.from { day } else { day.tomorrow().ok()? };
    Some((first_moment(&schedule.zone, day, schedule.from)?, first_moment(&schedule.zone, last_day, schedule.to)?))
}

fn first_moment(zone: &TimeZone, day: Date, time: TimeOfDay) -> Option<Time> {
    let on_the_clock = day.at(0, 0, 0, 0).checked_add(Duration::from_secs(u64::from(time.0) * 60)).ok()?;
    let candidates = zone.to_ambiguous_timestamp(on_the_clock);
    let skipped = matches!(candidates.offset(), AmbiguousOffset::Gap { .. });
    let earlier = candidates.earlier().ok()?;
    Some(if skipped { zone.following(earlier).next()?.timestamp() } else { earlier }.into())
}
