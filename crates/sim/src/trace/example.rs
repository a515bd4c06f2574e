//! A made-up working day, the same on every run: a load that follows office hours, batches on top, and a few long tasks.

use std::f64::consts::TAU;

use fastrand::Rng;

use super::Trace;

const SEED: u64 = 1;
const DAY: f64 = 86_400.0;
/// Tasks a second, at 03:00 and at 15:00.
const NIGHT_RATE: f64 = 0.01;
const PEAK_RATE: f64 = 0.6;
const MEAN_SECONDS_BETWEEN_BATCHES: f64 = 2_400.0;
const LONG_TASK_SHARE: f64 = 0.004;

impl Trace {
    /// `example:day`, with its tasks dealt at random over these queues.
    pub fn example_day(queues: &[&str]) -> Self {
        let mut random = Rng::with_seed(SEED);
        let mut arrivals = steady_arrivals(&mut random);
        arrivals.extend(batch_arrivals(&mut random));
        Self::from_tasks(
            arrivals.into_iter().filter_map(|arrival| deal(arrival, duration(&mut random), queues, &mut random)),
        )
    }
}

/// A task in one of the queues.
pub(super) fn deal<'a>(
    arrival: f64,
    seconds: f64,
    queues: &[&'a str],
    random: &mut Rng,
) -> Option<(f64, f64, &'a str)> {
    let queue = queues.get((random.f64() * queues.len() as f64) as usize)?;
    // Whole milliseconds hide the last bits of `ln` and `cos`, which differ between platforms.
    Some(((arrival * 1e3).round() / 1e3, (seconds * 1e3).round() / 1e3, *queue))
}

/// A Poisson process at the peak rate, thinned to the rate of the hour.
fn steady_arrivals(random: &mut Rng) -> Vec<f64> {
    let mut arrivals = poisson(random, 1.0 / PEAK_RATE);
    arrivals.retain(|at| {
        let daylight = (1.0 - (TAU * (at / DAY - 3.0 / 24.0)).cos()) / 2.0;
        random.f64() * PEAK_RATE < NIGHT_RATE + (PEAK_RATE - NIGHT_RATE) * daylight.powi(2)
    });
    arrivals
}

/// Each batch is 30 to 300 tasks, published within 5 to 60 seconds.
fn batch_arrivals(random: &mut Rng) -> Vec<f64> {
    let mut arrivals = Vec::new();
    for start in poisson(random, MEAN_SECONDS_BETWEEN_BATCHES) {
        let spread = 5.0 + 55.0 * random.f64();
        arrivals.extend((0..random.u32(30..=300)).map(|_| start + spread * random.f64()));
    }
    arrivals
}

fn poisson(random: &mut Rng, mean_gap: f64) -> Vec<f64> {
    let mut at = 0.0;
    let times = std::iter::repeat_with(|| {
        at += mean_gap * exponential(random);
        at
    });
    times.take_while(|&at| at < DAY).collect()
}

/// Log-normal around 6 s, but for the few that take 5 to 20 minutes.
fn duration(random: &mut Rng) -> f64 {
    if random.f64() < LONG_TASK_SHARE {
        return 300.0 + 900.0 * random.f64();
    }
    6.0 * (0.7 * normal(random)).exp()
}

pub(super) fn normal(random: &mut Rng) -> f64 {
    (2.0 * exponential(random)).sqrt() * (TAU * random.f64()).cos()
}

pub(super) fn exponential(random: &mut Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}
