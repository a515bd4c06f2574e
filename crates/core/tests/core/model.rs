//! The drain against a simulated API server, ReplicaSet controller and workers, over seeded schedules of faults.
//!
//! Each schedule is a storm and then a calm. In the storm, demand jumps about; commands and replies are lost, late or
//! repeated; writes conflict, time out and land late; watches lag; containers restart; pods turn unready; rollouts run;
//! and the controller crashes between any two steps. No busy pod may ever be removed by a scale-in. In the calm the
//! count must reach what is wanted, with no worker left fenced.
//!
//! Two races are left out, because nothing outside Kubernetes can win them and the manual says so: between the write
//! that lowers `replicas` and the deletion, no pod turns unready and no worker finishes starting.

mod cluster;
mod worker;
mod world;

use world::{Safeguard, World};

const SCHEDULES: u64 = 10_000;

#[test]
fn no_busy_pod_is_removed_no_fence_is_left_and_the_count_is_reached() {
    let run = |seeds: std::ops::Range<u64>| {
        seeds.map(|seed| World::new(seed, None).run().unwrap_or_else(|fault| explain(seed, &fault))).sum::<u64>()
    };
    let removed = std::thread::scope(|scope| {
        let half = scope.spawn(|| run(0..SCHEDULES / 2));
        run(SCHEDULES / 2..SCHEDULES) + half.join().unwrap()
    });
    assert!(removed > 2 * SCHEDULES, "the schedules should exercise scale-in, but removed only {removed} pods");
}

/// Plays a failed schedule again, to show its last events.
fn explain(seed: u64, fault: &str) -> ! {
    let mut world = World::new(seed, None);
    world.trace = Some(Vec::new());
    let _ = world.run();
    let trace = world.trace.unwrap();
    panic!("{}\nseed {seed}: {fault}", trace[trace.len().saturating_sub(600)..].join("\n"));
}

fn removes_a_busy_pod(without: Safeguard) -> bool {
    (0..1000).any(|seed| World::new(seed, Some(without)).run().is_err_and(|fault| fault.contains("removed while busy")))
}

#[test]
fn without_the_fence_a_busy_pod_is_removed() {
    assert!(removes_a_busy_pod(Safeguard::Fence));
}

#[test]
fn without_the_proof_a_busy_pod_is_removed() {
    assert!(removes_a_busy_pod(Safeguard::Proof));
}

#[test]
fn without_conditional_writes_a_busy_pod_is_removed() {
    assert!(removes_a_busy_pod(Safeguard::ResourceVersions));
}
