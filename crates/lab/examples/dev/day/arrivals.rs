//! The workload: each minute has a burst of ten tasks and three stray ones. One task in five is long.

pub struct Arrival {
    /// Seconds into the day.
    pub time: f64,
    pub seconds: f64,
}

pub struct Day {
    /// In order.
    pub arrivals: Vec<Arrival>,
    /// When the last task would end if none had to wait, in seconds.
    pub length: f64,
}

impl Day {
    pub fn generate(minutes: u32, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut between = |low: f64, high: f64| low + (high - low) * random.f64();
        let mut arrivals = Vec::new();
        for start in (0..minutes).map(|minute| f64::from(minute) * 60.0) {
            let burst = start + between(2.0, 40.0);
            for index in 0..13 {
                let time = if index < 10 { between(burst, burst + 2.0) } else { between(start, start + 60.0) };
                // Long tasks outlast Kubernetes' default grace period of 30 s.
                let seconds = if between(0.0, 1.0) < 0.2 { between(45.0, 100.0) } else { between(2.0, 10.0) };
                arrivals.push(Arrival { time, seconds });
            }
        }
        arrivals.sort_by(|a, b| a.time.total_cmp(&b.time));
        let length = arrivals.iter().map(|arrival| arrival.time + arrival.seconds).fold(0.0, f64::max);
        Self { arrivals, length }
    }
}
