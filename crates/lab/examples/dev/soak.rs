//! Two replicas of Tidegate scale real Celery pods under load, while everything around them fails.
//!
//! Two tracks of faults run at once: one against the leader and the API server, one against the broker, the rule
//! database and the rules. Under the guard a third rolls the workers out and drains them. The promises are judged
//! from the tasks' own records and from a watch that bypasses the faulty network.
//! Under the guard, a task may lose its pod only while the API server's log shows that neither webhook answered.
//! A seed fixes the order and length of faults and tasks, though not how the machine interleaves them.

mod canary;
mod clustered;
mod control_faults;
mod data_faults;
mod guard;
mod journal;
mod load;
mod observer;
mod pod_faults;
mod verdict;
mod world;

use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::future::OptionFuture;

use self::journal::Journal;
use self::observer::Observer;
use self::world::{Setup, World};

#[derive(clap::Args)]
pub struct Args {
    /// How long faults go on; there are about ten a minute
    #[arg(long, default_value_t = 60.0)]
    minutes: f64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Use Redis as Celery's broker, in place of RabbitMQ
    #[arg(long)]
    redis: bool,
    /// Lose RabbitMQ nodes and Redis primaries, in place of the other faults
    #[arg(long, conflicts_with = "redis")]
    clustered: bool,
    /// Guard the workers, put Celery on a RabbitMQ cluster and BullMQ beside it, and add rollouts, drains, pods that
    /// cannot start and a stalled controller manager to the faults
    #[arg(long, conflicts_with_all = ["redis", "clustered"])]
    guarded: bool,
}

pub async fn run(args: Args) -> bool {
    let (length, seeds) = (Duration::from_secs_f64(args.minutes * 60.0), Rng::with_seed(args.seed));
    let passed = match args {
        Args { clustered: true, .. } => clustered::run(length, seeds).await,
        Args { guarded: true, .. } => under_faults(Setup::Guarded, length, seeds).await,
        Args { redis: true, .. } => under_faults(Setup::Redis, length, seeds).await,
        _ => under_faults(Setup::RabbitMq, length, seeds).await,
    };
    println!("Seed {}", args.seed);
    if !passed {
        println!("TIDEGATE_LAB_KEEP=1 keeps the logs of Tidegate, the servers and the pods.");
    }
    passed
}

async fn under_faults(setup: Setup, length: Duration, mut seeds: Rng) -> bool {
    let world = World::start(setup).await;
    let journal = Journal::default();
    let observer = Observer::new(&world.namespace, &journal);
    let until = Instant::now() + length;
    let scenario = async {
        tokio::join!(
            load::send_bursts(&world, seeds.fork(), until),
            control_faults::run(&world, &journal, seeds.fork(), until),
            data_faults::run(&world, &journal, seeds.fork(), until),
            verdict::sample(&world, &journal, until),
            OptionFuture::from(world.guard.as_ref().map(|_| pod_faults::run(&world, &journal, seeds.fork(), until))),
        );
        load::settle(&world.namespace, [&world.app; 2], &journal).await;
        load::settle_second_framework(&world, &journal).await;
    };
    tokio::select! {
        () = scenario => {}
        () = observer.watch() => {}
    }
    verdict::give(&world, &observer, &journal)
}

/// Deals every card once before any is dealt again, so that a short run has variety too.
fn deck<T: Copy>(cards: &[T], mut rng: Rng) -> impl Iterator<Item = T> {
    let shuffled = move || {
        let mut cards = cards.to_vec();
        rng.shuffle(&mut cards);
        cards
    };
    std::iter::repeat_with(shuffled).flatten()
}

fn between(rng: &mut Rng, seconds: std::ops::Range<u64>) -> Duration {
    Duration::from_millis(rng.u64(seconds.start * 1000..seconds.end * 1000))
}
