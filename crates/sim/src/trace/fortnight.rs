//! Made-up fortnights from a Monday's midnight, for `forecast`: three with bursts that recur, and one with none that does.

use fastrand::Rng;

use super::Trace;
use super::example::{deal, exponential, normal};

const HOUR: f64 = 3_600.0;
const DAY: f64 = 24.0 * HOUR;
const DAYS: u32 = 14;
const END: f64 = DAYS as f64 * DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fortnight {
    /// A scheduler's jobs: 120 tasks of 8 s on the hour, and 60 of two minutes at 02:30.
    Beat,
    /// A task every 100 s, and on weekdays three partners who each send ten minutes of work at about their own time.
    Office,
    /// The scheduler's jobs, switched off after four days.
    Stops,
    /// As many bursts as `Beat` has hours, at random times.
    Unannounced,
}

impl Fortnight {
    pub const ALL: [Self; 4] = [Self::Beat, Self::Office, Self::Stops, Self::Unannounced];

    pub fn name(self) -> &'static str {
        ["beat", "office", "stops", "unannounced"][self as usize]
    }

    /// With its tasks dealt at random over these queues.
    pub fn trace(self, seed: u64, queues: &[&str]) -> Trace {
        let mut tasks = Tasks { random: Rng::with_seed(seed), all: Vec::new() };
        match self {
            Self::Beat => tasks.beat(DAYS),
            Self::Office => tasks.office(),
            Self::Stops => {
                tasks.beat(4);
                tasks.add(END - 60.0, 1.0);
            }
            Self::Unannounced => {
                for _ in 0..DAYS * 24 {
                    let at = tasks.between(0.0, END);
                    tasks.burst(at, 120.0, 8.0);
                }
            }
        }
        let Tasks { mut random, all } = tasks;
        Trace::from_tasks(all.into_iter().filter_map(|(arrival, seconds)| deal(arrival, seconds, queues, &mut random)))
    }
}

struct Tasks {
    random: Rng,
    /// Each arrival and duration.
    all: Vec<(f64, f64)>,
}

impl Tasks {
    fn beat(&mut self, days: u32) {
        (0..days * 24).for_each(|hour| self.burst(f64::from(hour) * HOUR, 120.0, 8.0));
        (0..days).for_each(|day| self.burst(f64::from(day) * DAY + 2.5 * HOUR, 60.0, 120.0));
    }

    fn office(&mut self) {
        self.stream(0.0, END, 0.01);
        for day in (0..DAYS).filter(|day| day % 7 < 5) {
            for hour in [8.0, 12.25, 16.75] {
                let start = f64::from(day) * DAY + hour * HOUR + self.between(-45.0, 45.0);
                self.stream(start, start + 600.0, 3.0);
            }
        }
    }

    fn burst(&mut self, at: f64, size: f64, mean_seconds: f64) {
        let start = at + self.between(0.0, 3.0);
        for _ in 0..(size * self.between(0.8, 1.2)).round() as u32 {
            let arrival = start + self.between(0.0, 2.0);
            self.add(arrival, mean_seconds);
        }
    }

    fn stream(&mut self, from: f64, to: f64, per_second: f64) {
        let mut at = from + exponential(&mut self.random) / per_second;
        while at < to {
            self.add(at, 10.0);
            at += exponential(&mut self.random) / per_second;
        }
    }

    /// Log-normal, with this mean.
    fn add(&mut self, arrival: f64, mean_seconds: f64) {
        const SPREAD: f64 = 0.5;
        self.all.push((arrival, mean_seconds * (SPREAD * normal(&mut self.random) - SPREAD.powi(2) / 2.0).exp()));
    }

    fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.random.f64()
    }
}
