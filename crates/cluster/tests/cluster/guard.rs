//! The guard's notes and writes.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tidegate_cluster::{Leadership, ReviewedPod};
use tidegate_core::Time;
use tidegate_core::action::{Change, Means, Outcome, Write};
use tidegate_core::guard::{GuardMark, Retirement, RetirementCause};
use tidegate_core::workload::{Notes, Pod, Stage, WorkloadId};
use tidegate_lab::{Workload, eventually};

use crate::scene::{Observer, connect, kubectl};
use crate::write::{Mailer, annotate, scale};

const HOUR: Duration = Duration::from_hours(1);

pub fn marked() -> Notes {
    Notes { guard: Some(GuardMark { timeout: HOUR, by: Some("ops/tidegate".into()) }.into()), ..Notes::default() }
}

fn retirement() -> Retirement {
    let since = Time::from(Timestamp::now());
    Retirement { cause: RetirementCause::Rollout, since, until: since + HOUR }
}

fn detach(id: &WorkloadId, pod: &Pod, retirement: Retirement) -> Write {
    let notes = Notes { retirement: Some(retirement.into()), ..marked() };
    let change = Change::Detach { pod: pod.name.clone(), uid: pod.uid.clone(), notes };
    Write { workload: id.clone(), version: pod.version.clone(), change }
}

fn remove(id: &WorkloadId, pod: &Pod, by: Means) -> Write {
    let change = Change::Remove { pod: pod.name.clone(), uid: pod.uid.clone(), by };
    Write { workload: id.clone(), version: pod.version.clone(), change }
}

pub fn budget(name: &str, min_available: u32) -> Value {
    let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": "mailer"}}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})
}

impl Mailer {
    pub async fn running(replicas: i32) -> Self {
        let mut mailer = Self::of(Workload::new("mailer").replicas(replicas).grace_period(60).manifest()).await;
        let are_ready = |pods: &[Pod]| pods.iter().all(|pod| pod.stage == Stage::Ready);
        mailer.observer.until(&mailer.id, |it, pods| it.counted_ready == Some(it.replicas) && are_ready(pods)).await;
        mailer
    }

    pub async fn first_pod(&mut self) -> Pod {
        self.observer.first(&self.id).await.unwrap().1.remove(0)
    }

    async fn until_pod(&mut self, pod: &Pod, holds: impl Fn(&Pod) -> bool) -> Pod {
        let is_so = |it: &Pod| it.uid == pod.uid && holds(it);
        let (_, pods) = self.observer.until(&self.id, |_, pods| pods.iter().any(is_so)).await;
        pods.into_iter().find(is_so).unwrap()
    }

    async fn manifest(&self, pod: &Pod) -> Value {
        serde_json::from_str(&kubectl(&self.namespace, &["get", "pod", &pod.name, "-o", "json"]).await).unwrap()
    }

    async fn patch(&mut self, pod: &Pod, patch: Value) -> Pod {
        let patch = ["patch", "pod", &pod.name, "-p", &patch.to_string(), "-o", "jsonpath={.metadata.resourceVersion}"];
        let version = kubectl(&self.namespace, &patch).await;
        self.until_pod(pod, |it| *it.version == version).await
    }
}

fn seconds_after(timestamp: &Value, time: Time) -> u64 {
    let began = Time::from(timestamp.as_str().unwrap().parse::<Timestamp>().unwrap());
    time.since(began).as_millis().div_ceil(1000).try_into().unwrap()
}

#[tokio::test]
async fn a_mark_alone_shows_a_workload_that_has_no_rule_and_goes_without_a_trace() {
    let mut mailer = Mailer::with(1, json!({})).await;
    let pod = mailer.first_pod().await;
    let before = mailer.manifest(&pod).await["metadata"].take();
    mailer.write(|id, _, pods| annotate(id, &pods[0], marked())).await;
    let selected = kubectl(&mailer.namespace, &["get", "pods", "-l", "tidegate/guard=true", "-o", "name"]).await;
    assert_eq!(selected, format!("pod/{}\n", pod.name));
    Observer::of(&mailer.namespace, &[]).until(&mailer.id, |_, pods| pods[0].notes == marked()).await;

    mailer.write(|id, _, pods| annotate(id, &pods[0], Notes::default())).await;
    let after = mailer.manifest(&pod).await["metadata"].take();
    assert_eq!((&after["labels"], &after["annotations"]), (&before["labels"], &before["annotations"]));
}

#[tokio::test]
async fn a_bare_label_and_mangled_records_are_found_and_cleared() {
    let mut mailer = Mailer::with(1, json!({})).await;
    let (cluster, allowed) = (connect(mailer.namespace.kubeconfig()), [mailer.id.namespace.clone()]);
    let pod = mailer.first_pod().await;
    let pod = mailer.patch(&pod, json!({"metadata": {"labels": {"tidegate/guard": "true"}}})).await;
    assert_eq!(pod.notes.guard.as_ref().unwrap().timeout, 24 * HOUR);
    assert_eq!(cluster.marked_workloads(&allowed).await.unwrap(), [mailer.id.clone()].into());

    let annotations = json!({"tidegate/guard": "{", "tidegate/leaving": "{"});
    let mangled = json!({"metadata": {"labels": {"tidegate/guard": "no"}, "annotations": annotations}});
    let pod = mailer.patch(&pod, mangled).await;
    assert_eq!(pod.notes, Notes::default());
    cluster.clear_marks(&mailer.id, &[pod]).await.unwrap();
    assert_eq!(cluster.marked_workloads(&allowed).await.unwrap(), [].into());
}

#[tokio::test]
async fn the_webhook_reads_a_pod_and_notes_a_request_only_on_what_it_saw() {
    let mut mailer = Mailer::with(1, json!({})).await;
    let (cluster, namespace) = (connect(mailer.namespace.kubeconfig()), mailer.id.namespace.clone());
    let pod = mailer.first_pod().await;
    assert_eq!(cluster.pod(&namespace, &pod.name).await.unwrap().as_ref(), Some(&pod));
    let raw = |json: Value| RawValue::from_string(json.to_string()).unwrap();
    let reviewed = ReviewedPod::read(&raw(mailer.manifest(&pod).await)).unwrap();
    assert_eq!(reviewed.pod, pod);
    assert_eq!(reviewed.birth.unwrap().parent, mailer.id.target);
    assert!(pod.name.starts_with(&*reviewed.replica_set.unwrap()));
    assert!(ReviewedPod::read(&raw(Value::Null)).is_none());
    for name in ["gone", "", "../pods"] {
        assert_eq!(cluster.pod(&namespace, name).await.unwrap(), None);
    }

    let retirement = retirement();
    for other in [Pod { uid: "another".into(), ..pod.clone() }, Pod { version: "".into(), ..pod.clone() }] {
        assert!(cluster.note_retirement(&namespace, &other, retirement).await.is_err());
    }
    cluster.note_retirement(&namespace, &pod, retirement).await.unwrap();
    let later = Retirement { until: retirement.until + HOUR, ..retirement };
    assert!(cluster.note_retirement(&namespace, &pod, later).await.is_err());
    let noted = mailer.until_pod(&pod, |it| it.notes.retirement.is_some()).await;
    assert_eq!((noted.notes.retirement.as_deref(), noted.detached), (Some(&retirement), false));
}

#[tokio::test]
async fn a_detached_pod_is_replaced_keeps_all_else_and_goes_with_its_deployment() {
    let mut mailer = Mailer::running(1).await;
    let uid = async |object| kubectl(&mailer.namespace, &["get", object, "-o", "jsonpath={.metadata.uid}"]).await;
    let (deployment, account) = (uid("deployment/mailer").await, uid("serviceaccount/default").await);
    let other = json!({"apiVersion": "v1", "kind": "ServiceAccount", "name": "default", "uid": account});
    let stale = mailer.first_pod().await;
    let pod = mailer.patch(&stale, json!({"metadata": {"ownerReferences": [other]}})).await;
    let retirement = retirement();
    assert_eq!(mailer.writer.write(&detach(&mailer.id, &stale, retirement)).await, Outcome::Conflict);
    assert_eq!(mailer.writer.write(&detach(&mailer.id, &pod, retirement)).await, Outcome::Done);
    assert_eq!(mailer.namespace.writes().len(), 1);

    let detached = mailer.until_pod(&pod, |it| it.detached).await;
    assert_eq!((&*detached.owner, &detached.container), (&*deployment, &pod.container));
    assert_eq!(detached.notes, Notes { retirement: Some(retirement.into()), ..marked() });
    let manifest = mailer.manifest(&pod).await;
    assert_eq!(manifest["metadata"]["labels"], json!({"app": "mailer", "tidegate/guard": "true"}));
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "mailer", "uid": deployment, "controller": true});
    assert_eq!(manifest["metadata"]["ownerReferences"], json!([other, owner]));
    assert_eq!(
        manifest["spec"]["activeDeadlineSeconds"],
        seconds_after(&manifest["status"]["startTime"], retirement.until)
    );
    mailer.observer.until(&mailer.id, |it, pods| (it.counted_pods, pods.len()) == (1, 2)).await;

    mailer.patch(&pod, json!({"metadata": {"ownerReferences": [{"$patch": "delete", "uid": account}]}})).await;
    kubectl(&mailer.namespace, &["delete", "deployment/mailer"]).await;
    mailer.observer.until_missing(&mailer.id, 0).await;
}

#[tokio::test]
async fn a_deadline_is_never_raised_needs_no_start_and_leaves_the_ended_pod_in_view() {
    let mut mailer = Mailer::with(2, json!({})).await;
    let (_, pods) = mailer.observer.settled(&mailer.id, 2).await;
    let bounded = mailer.patch(&pods[0], json!({"spec": {"activeDeadlineSeconds": 600}})).await;
    let retirement = retirement();
    for pod in [&bounded, &pods[1]] {
        assert_eq!(mailer.writer.write(&detach(&mailer.id, pod, retirement)).await, Outcome::Done);
    }
    assert_eq!(mailer.manifest(&bounded).await["spec"]["activeDeadlineSeconds"], 600);
    let unstarted = mailer.manifest(&pods[1]).await;
    assert_eq!(unstarted["status"]["startTime"], Value::Null);
    let expected = seconds_after(&unstarted["metadata"]["creationTimestamp"], retirement.until);
    assert_eq!(unstarted["spec"]["activeDeadlineSeconds"], expected);

    let failed = r#"{"status":{"phase":"Failed"}}"#;
    kubectl(&mailer.namespace, &["patch", "pod", &bounded.name, "--subresource=status", "-p", failed]).await;
    let ended = mailer.until_pod(&bounded, |it| it.has_ended).await;
    assert_eq!(mailer.writer.write(&remove(&mailer.id, &ended, Means::Deletion)).await, Outcome::Done);
    mailer.observer.until(&mailer.id, |_, pods| pods.iter().all(|pod| pod.uid != ended.uid)).await;
}

#[tokio::test]
async fn a_removal_needs_the_pod_as_it_was_seen_and_never_shortens_its_grace_period() {
    let mut mailer = Mailer::running(4).await;
    let (_, pods) = mailer.observer.settled(&mailer.id, 4).await;
    let within = Means::DeletionWithin;
    let cases = [(Means::Deletion, 60), (Means::Eviction, 60), (within(HOUR), 3600), (within(Duration::ZERO), 60)];
    for (stale, (by, grace)) in pods.iter().zip(cases) {
        let pod = mailer.patch(stale, json!({"metadata": {"finalizers": ["test.example/hold"]}})).await;
        for other in [stale, &Pod { uid: "another".into(), ..pod.clone() }] {
            assert_eq!(mailer.writer.write(&remove(&mailer.id, other, by)).await, Outcome::Conflict, "{by:?}");
        }
        let asked_at = Time::from(Timestamp::now());
        assert_eq!(mailer.writer.write(&remove(&mailer.id, &pod, by)).await, Outcome::Done, "{by:?}");
        mailer.until_pod(&pod, |it| it.terminating).await;
        // The kubelet cuts the grace period once the container has ended, so only the first sight of it counts.
        let seen = mailer.observer.views_of(&mailer.id).flatten().flat_map(|(_, pods)| pods);
        let ends = seen.filter(|it| it.uid == pod.uid).find_map(|it| it.grace_ends).unwrap();
        assert!((grace - 2..grace + 30).contains(&ends.since(asked_at).as_secs()), "{by:?}: {ends}");
    }
}

#[tokio::test]
async fn an_eviction_that_a_budget_refuses_is_postponed_and_holds_back_nothing() {
    let mut mailer = Mailer::running(1).await;
    mailer.namespace.apply(budget("all", 1)).await;
    let pod = mailer.first_pod().await;
    let eviction = remove(&mailer.id, &pod, Means::Eviction);
    let outcome = mailer.writer.write(&eviction).await;
    assert!(matches!(&outcome, Outcome::Postponed(why) if why.contains("disruption budget")), "{outcome:?}");

    // A writer that is backing off would wait before it noticed that it no longer leads.
    let leadership = Leadership::sole();
    let writer = connect(mailer.namespace.kubeconfig()).writer(leadership.clone());
    assert!(matches!(writer.write(&eviction).await, Outcome::Postponed(_)));
    leadership.resign().await;
    let refusal = futures::FutureExt::now_or_never(writer.write(&annotate(&mailer.id, &pod, marked())));
    assert!(matches!(refusal, Some(Outcome::Failed(_))), "{refusal:?}");

    mailer.namespace.apply(budget("all", 0)).await;
    eventually("the eviction", async || mailer.writer.write(&eviction).await == Outcome::Done).await;
}

#[tokio::test]
async fn a_fleets_marks_hold_up_no_scaling_and_the_first_lands_before_the_last_is_read() {
    const PODS: usize = 100;
    let mut mailer = Mailer::with(PODS as i32, json!({})).await;
    let (seen, pods) = mailer.observer.settled(&mailer.id, PODS as u32).await;
    let marks = pods.iter().map(|pod| annotate(&mailer.id, pod, marked()));
    let writes: Vec<_> = marks.chain([scale(&mailer.id, &seen, PODS as u32 + 1)]).collect();
    let outcomes = join_all(writes.iter().map(|write| mailer.writer.write(write))).await;
    assert_eq!(outcomes, vec![Outcome::Done; PODS + 1]);

    let requests = mailer.namespace.requests();
    let place = |verb: &str, resource: &str| {
        let before = requests.iter().take_while(|it| (&*it.verb, &*it.resource) != (verb, resource));
        before.filter(|it| (&*it.verb, &*it.resource) == ("get", "pods")).count()
    };
    assert!(place("patch", "deployments/scale") < PODS / 2 && place("patch", "pods") < PODS / 2, "{requests:?}");
}
