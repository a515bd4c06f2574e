//! Faults of the leader and the API server. Nothing can be scaled during them, so the canary is tried in between.

use std::time::{Duration, Instant};

use fastrand::Rng;
use k8s_openapi::api::coordination::v1::Lease;
use tidegate_lab::{Mischief, Stall, eventually};
use tokio::time::sleep;

use super::journal::Journal;
use super::world::{Replica, World};
use super::{between, canary, deck};

/// Long enough for the other replica to take the Lease.
const PAST_THE_LEASE: Duration = Duration::from_secs(13);

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillLeader,
    RestartLeader,
    FreezeLeader,
    DeposeLeader,
    CutLeaderOff,
    StallLeader,
    ExpireWatches,
    Answer(Mischief),
    KillApiServer,
    RestartApiServer,
    FreezeApiServer,
    StallControllers(Stall),
}

const FAULTS: [Fault; 11] = [
    Fault::KillLeader,
    Fault::RestartLeader,
    Fault::FreezeLeader,
    Fault::DeposeLeader,
    Fault::CutLeaderOff,
    Fault::StallLeader,
    Fault::ExpireWatches,
    Fault::Answer(Mischief::Conflict),
    Fault::Answer(Mischief::TooManyRequests),
    Fault::Answer(Mischief::LostReply),
    Fault::FreezeApiServer,
];

/// Under the guard no scale-in waits for these, so they come as often as the others.
const UNDER_THE_GUARD: [Fault; 4] = [
    Fault::KillApiServer,
    Fault::RestartApiServer,
    Fault::StallControllers(Stall::Frozen),
    Fault::StallControllers(Stall::Killed),
];

/// Without it, each of these holds scale-in for two minutes, so they come seldom, or there would be no scale-in to judge.
const RESTARTS: [Fault; 2] = [Fault::KillApiServer, Fault::RestartApiServer];
const FIRST_RESTARTS_AFTER: Duration = Duration::from_secs(100);
const RESTARTS_EVERY: Duration = Duration::from_secs(300);

pub async fn run(world: &World, journal: &Journal, mut rng: Rng, until: Instant) {
    let mut restarts_at = Instant::now() + FIRST_RESTARTS_AFTER;
    let cards = if world.guard.is_some() { [&FAULTS[..], &UNDER_THE_GUARD].concat() } else { FAULTS.into() };
    let faults = deck(&cards, rng.fork()).flat_map(|fault| {
        let is_due = world.guard.is_none() && Instant::now() >= restarts_at;
        restarts_at += RESTARTS_EVERY * is_due.into();
        RESTARTS.into_iter().filter(move |_| is_due).chain([fault])
    });
    for fault in faults.take_while(|_| Instant::now() < until) {
        let leader = leader(world).await;
        let fault = match fault {
            Fault::KillLeader | Fault::RestartLeader if leader.identity == world.elder().identity => {
                Fault::DeposeLeader
            }
            _ => fault,
        };
        let length = between(&mut rng, 1..14);
        journal.fault(format_args!("{fault:?}, while {} leads", leader.identity));
        inflict(fault, world, leader, length).await;
        canary::recover(world, journal).await;
        for _ in 0..2 {
            canary::burst(world, journal, rng.i32(2..=9)).await;
        }
    }
}

async fn inflict(fault: Fault, world: &World, leader: &Replica, length: Duration) {
    let (controller, api_server) = (leader.controller(), world.cluster.server());
    let takes_the_api_away = matches!(fault, Fault::KillApiServer | Fault::RestartApiServer | Fault::FreezeApiServer);
    let _turn = if takes_the_api_away { Some(world.api_turn.lock().await) } else { None };
    match fault {
        Fault::StallControllers(how) => {
            world.cluster.controller_manager().stall(how);
            sleep(length).await;
            world.cluster.controller_manager().resume();
        }
        Fault::KillLeader => {
            controller.process().kill();
            leader.start_again().await;
        }
        Fault::RestartLeader => {
            controller.process().stop().await;
            leader.start_again().await;
        }
        Fault::FreezeLeader | Fault::DeposeLeader => {
            controller.process().freeze();
            sleep(if matches!(fault, Fault::DeposeLeader) { PAST_THE_LEASE } else { length }).await;
            controller.process().thaw();
        }
        Fault::CutLeaderOff | Fault::StallLeader => {
            if matches!(fault, Fault::StallLeader) {
                leader.api.wire.stall()
            } else {
                leader.api.wire.cut()
            }
            sleep(length).await;
            leader.api.wire.mend();
        }
        Fault::ExpireWatches => {
            for _ in 0..3 {
                world.replicas.iter().for_each(|replica| replica.api.expire_watches());
                sleep(length / 6).await;
            }
        }
        Fault::Answer(mischief) => {
            world.replicas.iter().for_each(|replica| replica.api.set_mischief(Some(mischief)));
            sleep(length).await;
            world.replicas.iter().for_each(|replica| replica.api.set_mischief(None));
        }
        Fault::KillApiServer => {
            api_server.kill();
            api_server.start().await;
        }
        Fault::RestartApiServer => api_server.restart().await,
        Fault::FreezeApiServer => {
            api_server.freeze();
            sleep(length).await;
            api_server.thaw();
        }
    }
    world.cluster.wait_until_ready().await;
}

async fn leader(world: &World) -> &Replica {
    eventually("a replica to hold the Lease", async || {
        let holder = world.namespace.api::<Lease>().get("tidegate").await.ok()?.spec?.holder_identity?;
        world.replicas.iter().find(|replica| holder.starts_with(replica.identity))
    })
    .await
}
