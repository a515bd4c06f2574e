//! From a review to its answer: whose pod it is, the core's verdict, and whether the guard has to fail open.

use std::sync::Arc;

use tidegate_cluster::{Birth, Leadership};
use tidegate_core::guard::{Remover, Verdict, awaits_its_mark, judge};
use tidegate_core::workload::{Pod, WorkloadId};
use tidegate_core::{Name, Time};

use crate::answer::Answer;
use crate::pods::{Failure, Origin, Pods};
use crate::replica_sets::ReplicaSets;
use crate::review::{Preconditions, Review, Subject};
use crate::vacancy::Vacancy;

/// What this Tidegate answers for.
pub struct Scope {
    /// A pod that another installation has marked is left to that one's webhook.
    pub installation: Name,
    /// If empty, any.
    pub namespaces: Vec<Name>,
    pub leadership: Leadership,
    /// Whether the leader marks this workload's pods. It must not wait for the control loop.
    pub marks_pods_of: Box<dyn Fn(&WorkloadId) -> bool + Send + Sync>,
    /// Everything is allowed, and nothing is written.
    pub dry_run: bool,
}

pub struct Handler {
    pub scope: Scope,
    pub pods: Arc<Pods>,
    pub replica_sets: Arc<ReplicaSets>,
    pub vacancy: Arc<Vacancy>,
}

impl Handler {
    pub async fn answer(&self, review: &Review) -> Answer {
        let Scope { namespaces, .. } = &self.scope;
        if !namespaces.is_empty() && !namespaces.contains(&review.namespace) {
            return Answer::Allowed;
        }
        let answer = match &review.subject {
            Subject::Deletion { pod, birth, remover, replica_set } => {
                self.deletion(review, pod, birth.as_ref(), *remover, replica_set.as_ref())
            }
            Subject::Eviction { name, preconditions } => self.eviction(review, name, preconditions).await,
            Subject::Other => None,
        };
        match answer {
            // With no warning, which would pass for proof that the right webhook works.
            None => Answer::Allowed,
            Some(answer) if review.dry_run => self.why_open().map_or_else(|| answer.for_dry_run(), Answer::Open),
            Some(answer) => answer,
        }
    }

    /// `None` if the pod is not ours to answer for. It never waits: the API server asks inside its update of the pod.
    fn deletion(
        &self,
        review: &Review,
        pod: &Pod,
        birth: Option<&Birth>,
        remover: Option<Remover>,
        replica_set: Option<&Name>,
    ) -> Option<Answer> {
        if is_marked_by_another(pod, &self.scope.installation) {
            return None;
        }
        let Some(remover) = remover else { return Some(Answer::Allowed) };
        let (answer, needs_note) = self.verdict(review, pod, birth, remover);
        if needs_note {
            if let Some(cause) = self.pods.why_never_noted(&review.namespace, pod) {
                return Some(Answer::Open(cause));
            }
            self.pods.note_later(&review.namespace, pod.clone(), Origin::Review, remover);
        }
        if let (Answer::Kept(_), Some(replica_set)) = (&answer, replica_set)
            && let Some(cause) = self.follow_hold(review, pod, replica_set)
        {
            tracing::warn!(cause, pod = &*pod.name, "the guard's webhook lets this removal pass");
            return Some(Answer::Open(cause));
        }
        Some(answer)
    }

    /// Keeps track of a ReplicaSet that is refused a pod with no deadline of its own. Returns why that must end.
    fn follow_hold(&self, review: &Review, pod: &Pod, replica_set: &Name) -> Option<String> {
        if review.dry_run || pod.notes.retirement.is_some() {
            return None;
        }
        let key = (review.namespace.clone(), replica_set.clone());
        let cause = self.replica_sets.why_overdue(&key, pod.notes.guard.as_ref()?.timeout, wall_clock());
        self.replica_sets.look_later(key, &self.pods);
        cause
    }

    /// `None` if the pod is not ours to answer for.
    async fn eviction(&self, review: &Review, name: &Name, preconditions: &Preconditions) -> Option<Answer> {
        let namespace = &review.namespace;
        let (pod, birth) = match self.pods.look_up(namespace, name).await {
            Ok(Some((pod, _))) if is_marked_by_another(&pod, &self.scope.installation) => return None,
            Ok(Some((pod, birth))) if preconditions.hold_for(&pod) => (pod, birth),
            // The API server turns it down by itself, in the words that the caller expects.
            Ok(_) => return Some(Answer::Allowed),
            Err(failure) => return Some(self.without_pod(review, failure)),
        };
        let (answer, needs_note) = self.verdict(review, &pod, birth.as_ref(), Remover::Eviction);
        if needs_note {
            if !self.pods.has_failed_to_note(namespace, &pod) {
                self.pods.note_later(namespace, pod, Origin::ApiServer, Remover::Eviction);
            } else if let Err(Failure::Lasting(cause)) =
                self.pods.note(namespace, pod, Origin::ApiServer, Remover::Eviction).await
            {
                return Some(Answer::Open(cause));
            }
        }
        Some(answer)
    }

    /// Returns the answer, and whether the retirement must still be noted on the pod for the leader to see.
    fn verdict(&self, review: &Review, pod: &Pod, birth: Option<&Birth>, remover: Remover) -> (Answer, bool) {
        if birth.is_some_and(|birth| self.is_about_to_be_marked(&review.namespace, pod, birth)) {
            return (self.why_open().map_or_else(|| Answer::kept_until_marked(pod), Answer::Open), false);
        }
        let Verdict::Refuse { note } = judge(pod, remover, wall_clock()) else { return (Answer::Allowed, false) };
        if let Some(cause) = self.why_open() {
            return (Answer::Open(cause), false);
        }
        let until = note.as_ref().or(pod.notes.retirement.as_deref()).map(|retirement| retirement.until);
        (Answer::kept(&review.namespace, pod, until), note.is_some() && !review.dry_run)
    }

    fn is_about_to_be_marked(&self, namespace: &Name, pod: &Pod, birth: &Birth) -> bool {
        let workload = WorkloadId { namespace: namespace.clone(), target: birth.parent.clone() };
        awaits_its_mark(pod, birth.time, wall_clock()) && (self.scope.marks_pods_of)(&workload)
    }

    fn without_pod(&self, review: &Review, failure: Failure) -> Answer {
        if let Some(cause) = self.why_open() {
            return Answer::Open(cause);
        }
        match failure {
            Failure::Lasting(cause) => Answer::Open(cause),
            // A dry run reports the failure at once, so that a lost permission shows before a real drain meets it.
            Failure::Recent(cause) if review.dry_run => Answer::Open(cause),
            Failure::Recent(cause) => {
                Answer::Unknown(format!("Tidegate {cause}. If that lasts for a minute, it lets evictions pass"))
            }
            Failure::Busy => Answer::Unknown("Tidegate is asked about too many pods at once; try again".to_owned()),
        }
    }

    /// Why the guard must allow every removal, if it must: no leader would ever remove a pod that it kept.
    fn why_open(&self) -> Option<String> {
        if self.scope.dry_run {
            return Some("Tidegate runs with --dry-run".to_owned());
        }
        self.vacancy.check_open().then(|| match self.scope.leadership.problem() {
            Some(problem) => format!("no replica has held the Lease for a minute: {problem}"),
            None => "no replica has held the Lease for a minute".to_owned(),
        })
    }
}

pub fn is_marked_by_another(pod: &Pod, installation: &Name) -> bool {
    let by = pod.notes.guard.as_ref().and_then(|mark| mark.by.as_ref());
    by.is_some_and(|by| by != installation)
}

pub fn wall_clock() -> Time {
    jiff::Timestamp::now().into()
}
