//! What a ReplicaSet and the kubelet do with a replica count.

use super::{EventKind, Phase, Pod, World};

impl World {
    pub fn scale(&mut self, deployment: usize, replicas: u32) {
        let before = std::mem::replace(&mut self.deployments[deployment].replicas, replicas);
        self.deployments[deployment].changes += u64::from(replicas != before);
        (before..replicas).for_each(|_| self.add_pod(deployment));
        if replicas >= before {
            return;
        }
        let startup = self.deployments[deployment].startup;
        let living = self.deployments[deployment].pods.iter().map(|&index| (index, &self.pods[index]));
        // Not ready first, then the cheapest, then the youngest on a log scale, then by uid, which is random.
        let mut order: Vec<_> = living
            .filter(|(_, pod)| pod.phase != Phase::Terminating)
            .map(|(index, pod)| {
                let ready = pod.phase == Phase::Ready;
                let age = self.now - pod.created_at - if ready { startup } else { 0 };
                (ready, !pod.leaving, age.max(1).ilog2(), fastrand::Rng::with_seed(pod.serial).u64(..), index)
            })
            .collect();
        let surplus = (before - replicas) as usize;
        order.select_nth_unstable(surplus - 1);
        order[..surplus].iter().for_each(|&(.., index)| self.delete_pod(index));
    }

    pub fn set_fence(&mut self, pod: usize, fenced: bool) {
        match (std::mem::replace(&mut self.pods[pod].fenced, fenced), fenced) {
            (false, true) => self.close(pod),
            (true, false) => self.open(pod),
            _ => {}
        }
    }

    fn add_pod(&mut self, deployment: usize) {
        let serial = self.next_serial();
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.pods.push(Pod::default());
            self.pods.len() - 1
        });
        self.pods[index] = Pod { serial, deployment, phase: Phase::Starting, created_at: self.now, ..Pod::default() };
        let owner = &mut self.deployments[deployment];
        owner.pods.push(index);
        owner.peak_pods = owner.peak_pods.max(owner.pods.len());
        self.changed_deployments.insert(deployment);
        self.schedule(self.deployments[deployment].startup, EventKind::PodIsReady, index, serial);
    }

    pub(super) fn make_ready(&mut self, pod: usize) {
        self.pods[pod].phase = Phase::Ready;
        self.changed_deployments.insert(self.pods[pod].deployment);
        self.open(pod);
    }

    fn delete_pod(&mut self, index: usize) {
        self.close(index);
        let pod = &mut self.pods[index];
        pod.phase = Phase::Terminating;
        self.changed_deployments.insert(pod.deployment);
        let exits_in = if pod.runs.is_empty() { self.shutdown.min(self.grace) } else { self.grace };
        let serial = pod.serial;
        self.schedule(exits_in, EventKind::PodExits, index, serial);
    }

    pub(super) fn remove_pod(&mut self, index: usize) {
        let listed = &mut self.deployments[self.pods[index].deployment].pods;
        listed.remove(listed.partition_point(|&other| self.pods[other].serial < self.pods[index].serial));
        let pod = std::mem::take(&mut self.pods[index]);
        self.vacant.push(index);
        self.changed_deployments.insert(pod.deployment);
        let deployment = &mut self.deployments[pod.deployment];
        deployment.pod_seconds += crate::clock::seconds(self.now - pod.created_at);
        deployment.interrupted += pod.runs.len() as u64;
        deployment.last_exit = self.now;
        pod.runs.into_iter().for_each(|run| self.redeliver(run));
    }
}
