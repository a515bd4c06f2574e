//! The API server's objects, and the choice that a ReplicaSet or StatefulSet controller makes.

use tidegate_core::Name;
use tidegate_core::action::{Change, Outcome, Write};
use tidegate_core::workload::{Pod, Removal, Stage, Workload};

#[derive(Default)]
pub struct Cluster {
    pub workload: Workload,
    pub pods: Vec<Pod>,
    pub owner: Name,
    versions: u32,
}

impl Cluster {
    pub fn next_version(&mut self) -> Name {
        self.versions += 1;
        self.versions.to_string().into()
    }

    pub fn live(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| !pod.terminating)
    }

    pub fn edit_pod(&mut self, uid: &Name, edit: impl FnOnce(&mut Pod)) {
        let version = self.next_version();
        if let Some(pod) = self.pods.iter_mut().find(|pod| pod.uid == *uid) {
            edit(pod);
            pod.version = version;
        }
    }

    pub fn edit_workload(&mut self, edit: impl FnOnce(&mut Workload)) {
        edit(&mut self.workload);
        self.workload.version = self.next_version();
    }

    pub fn apply(&mut self, write: &Write, conditional: bool) -> Outcome {
        let version = match &write.change {
            Change::Annotate { uid, .. } => self.pods.iter().find(|pod| pod.uid == *uid).map(|pod| &pod.version),
            _ => Some(&self.workload.version),
        };
        if conditional && version != Some(&write.version) {
            return Outcome::Conflict;
        }
        match &write.change {
            Change::Annotate { uid, notes, .. } => self.edit_pod(uid, |pod| pod.notes = notes.clone()),
            Change::Scale { to, .. } => self.edit_workload(|it| (it.replicas, it.unobserved) = (*to, true)),
            Change::RecordScaleIn(count) => self.edit_workload(|it| (it.scale_in, it.unobserved) = (*count, true)),
        }
        Outcome::Done
    }

    /// Adds one pod if one is lacking, and returns its uid.
    pub fn create_pod(&mut self) -> Option<Name> {
        let uid = self.next_version();
        let name = if self.workload.removal == Removal::ByCost {
            (self.live().count() < self.workload.replicas as usize).then(|| format!("pod-{uid}x"))?
        } else {
            let mut names = (0..self.workload.replicas).map(|ordinal| format!("pod-{ordinal}"));
            names.find(|name| self.pods.iter().all(|pod| *pod.name != **name))?
        };
        let owner = self.owner.clone();
        self.pods.push(Pod {
            name: name.into(),
            uid: uid.clone(),
            version: uid.clone(),
            owner,
            stage: Stage::Pending,
            ..Pod::default()
        });
        Some(uid)
    }

    /// The pod that goes next, if there is one too many.
    pub fn surplus_pod(&self, rng: &mut fastrand::Rng) -> Option<Name> {
        let replicas = self.workload.replicas;
        let victim = if self.workload.removal != Removal::ByCost {
            self.live().find(|pod| pod.name[4..].parse::<u32>().is_ok_and(|ordinal| ordinal >= replicas))
        } else if self.live().count() <= replicas as usize {
            None
        } else if self.workload.rolling_out {
            self.live().min_by_key(|_| rng.u8(..))
        } else {
            self.live().min_by_key(|pod| (pod.stage, !pod.notes.leaving, rng.u8(..)))
        };
        victim.map(|pod| pod.uid.clone())
    }
}
