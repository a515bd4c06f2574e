//! What is remembered of pods between calls, and which pod a name belongs to.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tidegate_core::Name;
use tidegate_core::worker::Call;
use tidegate_core::workload::WorkloadId;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::backoff::Backoff;
use super::format_trial::FormatTrial;
use super::node::Node;
use crate::Error;
use crate::broker::Format;

/// Idle pods are called every 15 s, so a pod that has missed three calls is gone.
const CLAIM_LASTS: Duration = Duration::from_secs(50);
const REMEMBERED: Duration = Duration::from_secs(600);
/// Longer, since a workload may spend the night at zero.
const FORMAT_REMEMBERED: Duration = Duration::from_secs(7 * 86_400);

/// What is known of a pod's workers. It starts afresh when the container restarts.
pub(super) struct Pod {
    pub first_seen: Instant,
    /// Only grows: a worker that was there once and is silent now may be busy.
    pub nodes: BTreeMap<Name, Node>,
    /// Mailboxes on its host whose workers have not answered. Such a worker may be busy, or gone for good.
    pub unheard: BTreeMap<Name, Backoff>,
    /// The format that its workers were found to accept.
    pub format: Option<Format>,
    /// Runs until `format` is known.
    pub format_trial: Option<FormatTrial>,
    /// We saw the container before this one.
    pub restarted: bool,
    pub was_idle: bool,
    /// The last look at its mailboxes found another worker of the same name, or failed.
    pub was_shared: bool,
}

impl Pod {
    pub fn has_answered(&self) -> bool {
        self.nodes.values().any(|node| node.stats.is_some())
    }
}

struct Entry {
    uid: Name,
    container: Name,
    called: Instant,
    pod: Arc<Mutex<Pod>>,
}

#[derive(Default)]
pub(super) struct KnownPods {
    /// By `namespace/name`.
    pods: HashMap<Name, Entry>,
    /// The pods that answer to each name, and when they were last called.
    claims: HashMap<Name, HashMap<Name, Instant>>,
    /// The most workers that answered in one pod of each family.
    families: HashMap<(WorkloadId, Name), (usize, Instant)>,
    /// The format that each workload last answered in, and the family of that pod.
    formats: HashMap<WorkloadId, (Format, Name, Instant)>,
    pruned: Option<Instant>,
}

fn key(call: &Call) -> Name {
    format!("{}/{}", call.workload.namespace, call.pod).into()
}

/// Pods made from one template: the name without its last part still holds a ReplicaSet's hash.
fn family(call: &Call) -> (WorkloadId, Name) {
    (call.workload.clone(), call.pod.rsplit_once('-').map_or(&*call.pod, |(family, _)| family).into())
}

impl KnownPods {
    pub fn pod(&mut self, call: &Call) -> Arc<Mutex<Pod>> {
        self.prune();
        let now = Instant::now();
        let fresh = |restarted| {
            let pod = Pod {
                first_seen: now,
                nodes: BTreeMap::new(),
                unheard: BTreeMap::new(),
                format: None,
                format_trial: None,
                restarted,
                was_idle: false,
                was_shared: false,
            };
            Entry { uid: call.uid.clone(), container: call.container.clone(), called: now, pod: Mutex::new(pod).into() }
        };
        let entry = self.pods.entry(key(call)).or_insert_with(|| fresh(false));
        if entry.uid != call.uid || entry.container != call.container {
            *entry = fresh(entry.uid == call.uid);
        }
        entry.called = now;
        entry.pod.clone()
    }

    /// Claims all the names for the call's pod, and fails if another pod claims one of them.
    pub fn claim<'a>(&mut self, call: &Call, names: impl Iterator<Item = &'a Name>) -> Result<(), Error> {
        let (pod, mut outcome) = (key(call), Ok(()));
        for name in names {
            let pods = self.claims.entry(name.clone()).or_default();
            pods.insert(pod.clone(), Instant::now());
            if let Some((other, _)) = pods.iter().find(|(other, at)| **other != pod && at.elapsed() < CLAIM_LASTS) {
                outcome = Err(Error::Claimed { node: name.clone(), other: other.clone() });
            }
        }
        outcome
    }

    pub fn usual_workers(&self, call: &Call) -> usize {
        self.families.get(&family(call)).map_or(0, |(workers, _)| *workers)
    }

    pub fn note_workers(&mut self, call: &Call, workers: usize) {
        if workers >= self.usual_workers(call) {
            self.families.insert(family(call), (workers, Instant::now()));
        }
    }

    /// The format to ask a new pod in, and whether a pod of its family has answered in it.
    pub fn usual_format(&self, call: &Call) -> (Format, bool) {
        let known = self.formats.get(&call.workload);
        known.map_or((Format::Json, false), |(format, answered, _)| (*format, *answered == family(call).1))
    }

    pub fn note_format(&mut self, call: &Call, format: Format) {
        let (workload, family) = family(call);
        self.formats.insert(workload, (format, family, Instant::now()));
    }

    fn prune(&mut self) {
        if self.pruned.is_some_and(|at| at.elapsed() < CLAIM_LASTS) {
            return;
        }
        self.pruned = Some(Instant::now());
        self.pods.retain(|_, entry| entry.called.elapsed() < REMEMBERED);
        self.families.retain(|_, (_, at)| at.elapsed() < REMEMBERED);
        self.formats.retain(|_, (_, _, at)| at.elapsed() < FORMAT_REMEMBERED);
        self.claims.retain(|_, pods| {
            pods.retain(|_, at| at.elapsed() < CLAIM_LASTS);
            !pods.is_empty()
        });
    }
}
