//! Tidegate scales real Celery pods on a RabbitMQ cluster and on Redis behind Sentinels, while nodes and primaries
//! die, freeze and return.
//!
//! Beside the workers' queues there are queues whose work is known. They show whether a reading is right, and how soon
//! new work is served while a node is lost. A reading may lack a new message for 7 s, and the message must be served
//! within 10 s: of the loss, or for a queue that moved, of the end of the broker's own election.

mod known;
mod rabbitmq;
mod redis;
mod world;

use std::time::{Duration, Instant};

use fastrand::Rng;
use tidegate_lab::Server;

use self::world::World;
use super::journal::{Journal, Promise};
use super::observer::Observer;
use super::{load, verdict};
use crate::seconds;

#[derive(Clone, Copy, Debug)]
enum Loss {
    Stop,
    Kill,
    Freeze,
}

const LOSSES: [Loss; 3] = [Loss::Stop, Loss::Kill, Loss::Freeze];

impl Loss {
    async fn begin(self, server: &Server) {
        match self {
            Self::Stop => server.stop().await,
            Self::Kill => server.kill(),
            Self::Freeze => server.freeze(),
        }
    }

    async fn end(self, server: &Server) {
        match self {
            Self::Stop | Self::Kill => server.start().await,
            Self::Freeze => server.thaw(),
        }
    }
}

pub async fn run(length: Duration, mut seeds: Rng) -> bool {
    let world = World::start().await;
    let journal = Journal::default();
    let observer = Observer::new(&world.namespace, &journal);
    let until = Instant::now() + length;
    let scenario = async {
        tokio::join!(
            rabbitmq::run(&world, &journal, seeds.fork(), until),
            redis::run(&world, &journal, seeds.fork(), until),
        );
        load::settle(&world.namespace, [&world.mail, &world.reports], &journal).await;
    };
    tokio::select! {
        () = scenario => {}
        () = observer.watch() => {}
        () = known::check_readings(&world, &journal) => {}
    }
    give_verdict(&world, &observer, &journal)
}

fn give_verdict(world: &World, observer: &Observer, journal: &Journal) -> bool {
    println!("\n{} faults", journal.faults.get());
    for (broker, app) in [("RabbitMQ", &world.mail), ("Redis", &world.reports)] {
        let truth = app.truth();
        verdict::judge_removals(&truth, observer, journal, |_| false);
        verdict::judge_limits(&truth, journal);
        let interrupted = truth.interrupted();
        journal.check(Promise::NoInterruption, interrupted.is_empty(), || format!("interrupted: {interrupted:?}"));
        println!("On {broker}: {truth}; {} tasks ran twice", truth.run_twice().len());
    }
    let (readings, removed) = (journal.readings_seen.get(), observer.removed.borrow().len());
    let (reactions, recoveries) = (journal.reactions.borrow(), journal.recoveries.borrow());
    let spread = |times| format!("p50 {:.1} s, longest {:.1} s", seconds(times, 0.5), seconds(times, 1.0));
    let on_healthy_nodes = format!("queues on healthy nodes were served within 10 s of a loss: {}", spread(&reactions));
    let moved = format!("queues that moved were served within 10 s of taking work again: {}", spread(&recoveries));
    verdict::judge_promises(
        journal,
        [
            (Promise::UnknownIsNotZero, readings, format!("none of {readings} known readings was wrong")),
            (Promise::Contained, reactions.len(), on_healthy_nodes),
            (Promise::Noticed, recoveries.len(), moved),
            (Promise::NoInterruption, removed, format!("none of {removed} removed pods had a task")),
            (Promise::Limits, removed, "no limit was exceeded".into()),
            (Promise::NoFenceLeft, removed, "no pod was left fenced".into()),
        ],
    )
}
