//! How tasks get from queues to workers. Nothing here looks at every pod or every queue.

use super::{EventKind, Message, Phase, Run, World};
use crate::clock;
use crate::trace::Task;

impl World {
    pub fn publish(&mut self, task: Task) {
        let message = Message { arrival: task.arrival, seconds: task.seconds, redelivered: false };
        self.queues[task.queue as usize].ready.push_back(message);
        self.progressed_at = self.now;
        self.offer(task.queue as usize);
    }

    /// Puts the task of a killed worker back.
    pub(super) fn redeliver(&mut self, run: Run) {
        let queue = &mut self.queues[run.queue];
        queue.ready.push_front(Message { redelivered: true, ..run.message });
        queue.unacknowledged -= 1;
        self.running -= 1;
        self.offer(run.queue);
    }

    /// Gives a queue's new message to the pod whose turn it is, or leaves it for the next free slot.
    fn offer(&mut self, queue: usize) {
        self.waiting += 1;
        self.changed_queues.insert(queue);
        let open = self.queues[queue].takers.iter().filter_map(|&(taker, _)| self.deployments[taker].open.front());
        if let Some(&pod) = open.min_by_key(|&&pod| self.pods[pod].opened) {
            self.deployments[self.pods[pod].deployment].open.pop_front();
            self.start_task(pod, queue);
            self.open(pod);
            return;
        }
        for (taker, listed) in &mut self.queues[queue].takers {
            if !*listed {
                *listed = true;
                self.deployments[*taker].backlogged.push_back(queue);
            }
        }
    }

    /// Fills the free slots of a pod that is not in `Deployment::open`, and adds it there if any are left.
    pub(super) fn open(&mut self, pod: usize) {
        let deployment = self.pods[pod].deployment;
        if self.pods[pod].phase != Phase::Ready || self.pods[pod].fenced {
            return;
        }
        while self.pods[pod].runs.len() < self.deployments[deployment].slots {
            let Some(queue) = self.next_backlogged(deployment) else {
                self.pods[pod].opened = self.next_serial();
                self.deployments[deployment].open.push_back(pod);
                return;
            };
            self.start_task(pod, queue);
        }
    }

    /// Stops the broker from giving the pod tasks.
    pub(super) fn close(&mut self, pod: usize) {
        let open = &mut self.deployments[self.pods[pod].deployment].open;
        if let Ok(at) = open.binary_search_by_key(&self.pods[pod].opened, |&other| self.pods[other].opened) {
            open.remove(at);
        }
    }

    fn next_backlogged(&mut self, deployment: usize) -> Option<usize> {
        let backlogged = &mut self.deployments[deployment].backlogged;
        loop {
            let index = backlogged.pop_front()?;
            let queue = &mut self.queues[index];
            if !queue.ready.is_empty() {
                backlogged.push_back(index);
                return Some(index);
            }
            queue.takers.iter_mut().filter(|(taker, _)| *taker == deployment).for_each(|(_, listed)| *listed = false);
        }
    }

    fn start_task(&mut self, pod: usize, queue: usize) {
        let Some(message) = self.queues[queue].ready.pop_front() else { return };
        self.queues[queue].unacknowledged += 1;
        self.changed_queues.insert(queue);
        self.waiting -= 1;
        self.running += 1;
        if !message.redelivered {
            self.queues[queue].waits.record(self.now - message.arrival);
            self.timeline.record_wait(self.now - message.arrival);
        }
        let serial = self.next_serial();
        self.pods[pod].runs.push(Run { queue, started_at: self.now, message, serial });
        self.pods[pod].started_tasks += 1;
        self.schedule(clock::from_seconds(message.seconds.into()), EventKind::TaskEnds, pod, serial);
    }

    pub(super) fn end_task(&mut self, index: usize, serial: u64) {
        let pod = &mut self.pods[index];
        let Some(place) = pod.runs.iter().position(|run| run.serial == serial) else { return };
        let deployment = &mut self.deployments[pod.deployment];
        let was_full = pod.runs.len() == deployment.slots;
        let run = pod.runs.swap_remove(place);
        deployment.useful_seconds += f64::from(run.message.seconds);
        self.queues[run.queue].unacknowledged -= 1;
        self.queues[run.queue].acknowledged += 1;
        self.changed_queues.insert(run.queue);
        self.running -= 1;
        self.progressed_at = self.now;
        if pod.phase == Phase::Terminating && pod.runs.is_empty() {
            let serial = pod.serial;
            self.schedule(self.shutdown, EventKind::PodExits, index, serial);
        } else if was_full {
            self.open(index);
        }
    }
}
