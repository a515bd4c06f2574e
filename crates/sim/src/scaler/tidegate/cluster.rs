//! The pods as the API server shows them, and as their Celery workers answer.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use tidegate_core::Name;
use tidegate_core::action::{Change, Outcome, Write};
use tidegate_core::rule::Target;
use tidegate_core::worker::{Report, Request, Silence, Subscription};
use tidegate_core::workload::{Pod, Stage, Workload, WorkloadId};

use super::source::COUNTER_PERIOD;
use crate::Scenario;
use crate::clock;
use crate::world::{Phase, World};

pub struct Cluster {
    /// Sorted, each with its deployment.
    ids: Vec<(WorkloadId, usize)>,
    deployments: Vec<Deployment>,
    /// At the same places as the world's pods, each with the serial of the pod that it shows.
    pods: Vec<(u64, Pod)>,
    queue_names: Vec<Name>,
    no_intake: Arc<[Subscription]>,
    versions: u64,
}

struct Deployment {
    id: WorkloadId,
    workload: Workload,
    intake: Arc<[Subscription]>,
    /// Reports leave out the lists that the rule has no use for, since making them is much of a call's cost.
    reads_several_queues: bool,
    times_its_tasks: bool,
}

impl Cluster {
    pub fn new(scenario: &Scenario, namespace: &Name) -> Self {
        let deployments = scenario.rules.consumers.iter().zip(&scenario.intakes).map(|(rule, intakes)| {
            let target = Target::deployment(rule.name.clone());
            Deployment {
                id: WorkloadId { namespace: rule.id(namespace).namespace, target },
                workload: Workload::default(),
                intake: [Subscription::whole_pod()].into(),
                reads_several_queues: intakes.len() > 1,
                times_its_tasks: rule.wait.is_some() || rule.forecast || rule.protect_after.is_some(),
            }
        });
        let deployments: Vec<_> = deployments.collect();
        let mut ids: Vec<_> = deployments.iter().map(|deployment| deployment.id.clone()).zip(0..).collect();
        ids.sort_unstable();
        let queue_names = scenario.queues.clone();
        Self { ids, deployments, pods: Vec::new(), queue_names, no_intake: Arc::new([]), versions: 0 }
    }

    pub fn watch(&mut self, world: &World, index: usize) -> (&WorkloadId, (Workload, Vec<Pod>)) {
        self.pods.resize_with(world.pods.len(), Default::default);
        let pods = world.deployments[index].pods.iter().map(|&place| {
            let (pod, (serial, shown)) = (&world.pods[place], &mut self.pods[place]);
            if *serial != pod.serial {
                *serial = pod.serial;
                // Names sort by age, and uids lead back to the pod.
                let name: Name = format!("{:012}", pod.serial).into();
                let uid = format!("{place} {name}").into();
                let (version, ip) = (name.clone(), Some(address(place)));
                *shown = Pod { uid, version, name, ip, stage: Stage::Pending, ..Pod::default() };
            }
            if pod.phase == Phase::Ready && shown.container.is_none() {
                shown.stage = Stage::Ready;
                shown.container = Some(shown.name.clone());
            }
            shown.terminating = pod.phase == Phase::Terminating;
            shown.clone()
        });
        let pods = pods.collect();
        let deployment = &mut self.deployments[index];
        deployment.workload.replicas = world.deployments[index].replicas;
        (&deployment.id, (deployment.workload.clone(), pods))
    }

    pub fn write(&mut self, world: &mut World, write: &Write) -> Outcome {
        let Ok(at) = self.ids.binary_search_by(|(id, _)| id.cmp(&write.workload)) else { return Outcome::Conflict };
        let index = self.ids[at].1;
        world.changed_deployments.insert(index);
        self.versions += 1;
        let version = self.versions.to_string().into();
        match &write.change {
            Change::Annotate { uid, notes, .. } => {
                let Some(place) = self.place(world, uid) else { return Outcome::Conflict };
                world.pods[place].leaving = notes.leaving || notes.preferred;
                let (_, shown) = &mut self.pods[place];
                shown.notes = notes.clone();
                shown.version = version;
                return Outcome::Done;
            }
            Change::Detach { .. } | Change::Remove { .. } => return Outcome::Failed("no guard is simulated".into()),
            Change::RecordScaleIn(count) => self.deployments[index].workload.scale_in = *count,
            Change::Scale { to, .. } => world.scale(index, *to),
        }
        self.deployments[index].workload.version = version;
        Outcome::Done
    }

    /// The broker's figures for each connection are seconds old: a task that began since then does not show.
    pub fn survey(&self, world: &World) -> HashMap<IpAddr, u64> {
        let seen_at = clock::next_beat(world.now, COUNTER_PERIOD) - COUNTER_PERIOD;
        let held = world.pods.iter().map(|pod| pod.runs.iter().filter(|run| run.started_at <= seen_at).count() as u64);
        held.enumerate().filter(|&(_, held)| held > 0).map(|(place, held)| (address(place), held)).collect()
    }

    pub fn call(&self, world: &mut World, uid: &Name, request: &Request) -> Result<Report, Silence> {
        let place = self.place(world, uid).filter(|&place| world.pods[place].phase == Phase::Ready);
        let place = place.ok_or_else(|| Silence("no worker answered".into()))?;
        match request {
            Request::Inspect => {}
            Request::Fence(_) => world.set_fence(place, true),
            Request::Unfence(_) => world.set_fence(place, false),
        }
        let pod = &world.pods[place];
        let deployment = &self.deployments[pod.deployment];
        let runs_if = |wanted: bool| if wanted { pod.runs.iter() } else { [].iter() };
        Ok(Report {
            intake: if pod.fenced { &self.no_intake } else { &deployment.intake }.clone(),
            running: pod.runs.len() as u32,
            by_queue: runs_if(deployment.reads_several_queues)
                .map(|run| (self.queue_names[run.queue].clone(), 1))
                .collect(),
            ages: runs_if(deployment.times_its_tasks).map(|run| clock::duration(world.now - run.started_at)).collect(),
            slots: Some(world.deployments[pod.deployment].slots as u32),
            started: Some(pod.started_tasks),
            held: 0,
            deferred: 0,
            next_due: None,
        })
    }

    fn place(&self, world: &World, uid: &Name) -> Option<usize> {
        let digits = uid.bytes().take_while(u8::is_ascii_digit);
        let place = digits.fold(0, |place, digit| place * 10 + usize::from(digit - b'0'));
        let (serial, shown) = self.pods.get(place)?;
        (shown.uid == *uid && world.pods[place].serial == *serial).then_some(place)
    }
}

fn address(place: usize) -> IpAddr {
    Ipv4Addr::from_bits(place as u32).into()
}
