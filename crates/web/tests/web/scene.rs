//! A served fleet, with the test in the controller's place.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tidegate_core::action::{Change, Outcome};
use tidegate_core::guard::{CheckOutcome, Retirement, RetirementCause};
use tidegate_core::reading::{Abilities, Catalog, Depth, Probe, QueueProbe, Reading, Sweep, Unknown};
use tidegate_core::rule::{Budget, Guard, Port, QueueRule, QueueSelector, Workers};
use tidegate_core::worker::{Report, Request, Subscription};
use tidegate_core::workload::{Container, ContainerState, Pod, ReplicaSets, Stage, Workload, WorkloadId};
use tidegate_core::{Action, ConsumerId, Fleet, Rule, RuleSet, Settings, Time};
use tidegate_web::{Leader, Role, Shared, SourceHealth};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

/// A queue's name that would do harm if it were taken for markup, a label's end or a path.
pub const MARKUP: &str = "<img src=x onerror=alert(1)>\"}\\/é\n";

pub const NO_NODE: &str = "0/3 nodes are available: 3 Insufficient memory.";

pub struct Scene {
    pub shared: Arc<Shared>,
    pub address: SocketAddr,
    pub now: Time,
    /// What each check of the guard finds.
    pub webhook: CheckOutcome,
    _serving: DropGuard,
}

pub fn rule(name: &str, queue: &str) -> Rule {
    Rule { queues: vec![QueueRule::named(queue, 1.0)], ..Rule::new(name, 0, 20) }
}

fn drain_url() -> Option<Workers> {
    Some(Workers::Http { port: Port::Number(80), path: "/drain".into() })
}

pub fn guarded_rule() -> Rule {
    Rule { workers: drain_url(), guard: Some(Guard::default()), ..rule("video", "videos") }
}

fn id(name: &str) -> ConsumerId {
    ConsumerId { namespace: "jobs".into(), name: name.into() }
}

impl Scene {
    pub async fn empty() -> Self {
        let sources = Catalog([("default".into(), Abilities::default())].into());
        let settings = Settings { serves_guard: true, ..Settings::new("jobs", sources) };
        let (shared, stop) = (Shared::new(Fleet::new(settings)), CancellationToken::new());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(tidegate_web::serve(listener, shared.clone(), stop.clone()));
        let now = Time::from_millis(1_800_000_000_000);
        Self { shared, address, now, webhook: CheckOutcome::Works, _serving: stop.drop_guard() }
    }

    /// `mailer` is held at `max`, `indexer` drains one of its two busy pods, and `webhooks` is blind.
    pub async fn usual() -> Self {
        let mut scene = Self::empty().await;
        let mut indexer = rule("indexer", "index");
        indexer.workers = drain_url();
        (indexer.max, indexer.uses) = (1, [("search".into(), 2)].into());
        scene.set_rules(vec![rule("mailer", MARKUP), indexer, rule("webhooks", "hooks")]);
        scene.set_pods("indexer", 2);
        scene.set_pods("mailer", 3);
        scene.read(MARKUP, Reading::Queue(Depth { deferred: Some(7.0), ..Depth::new(40.0, 2.0) }));
        scene.read("index", Reading::Queue(Depth::new(0.0, 2.0)));
        scene.read("hooks", Reading::Unknown(Unknown::failed("the broker refused the password")));
        (0..5).for_each(|_| scene.pass());
        scene.record_change("mailer", 3, 20);
        let (name, last_success, sweep_cost) = ("default".into(), Some(scene.now), Duration::from_millis(4));
        let source = SourceHealth {
            name,
            kind: "rabbitmq",
            error: None,
            last_success,
            sweep_cost,
            requests_per_month: None,
            sweeps: 9,
            failures: 1,
        };
        scene.shared.lock().sources = vec![source];
        scene.shared.lock().ready = true;
        scene
    }

    /// The same, but of the three pods of `mailer` one crashes and one finds no node.
    pub async fn with_sick_pods() -> Self {
        let mut scene = Self::usual().await;
        scene.change_pods("mailer", |pods| {
            let state = ContainerState::Stuck(format!("CrashLoopBackOff: {MARKUP}").into());
            let containers = [Container { name: "worker".into(), state, crash: None }].into();
            pods[2] = Pod { stage: Stage::Unready, container: None, containers, ..pods[2].clone() };
            let unschedulable = Some(NO_NODE.into());
            pods[1] = Pod { stage: Stage::Unscheduled, container: None, unschedulable, ..pods[1].clone() };
        });
        scene.pass();
        scene
    }

    /// The usual, and the guarded `video`. Its one new pod is still starting, and three detached ones are leaving.
    pub async fn with_leaving_pods() -> Self {
        Self::usual().await.and_leaving_pods()
    }

    /// The same, after [`Self::add_hourly_bursts`]: something for every metric.
    pub async fn with_everything() -> Self {
        let mut scene = Self::usual().await;
        scene.add_hourly_bursts();
        scene.and_leaving_pods()
    }

    fn and_leaving_pods(self) -> Self {
        let mut scene = self;
        let others: Vec<_> = scene.shared.lock().fleet.consumers().map(|consumer| consumer.rule.clone()).collect();
        scene.replace_rules(others.into_iter().chain([guarded_rule()]).collect());
        scene.read("videos", Reading::Queue(Depth::new(1.0, 2.0)));
        let mut pods: Vec<Pod> = ["video-0", "video-1", "video-2-idle", "video-3"].map(ready_pod).into();
        (pods[0].stage, pods[0].container) = (Stage::Unready, None);
        let causes = [RetirementCause::Rollout, RetirementCause::Scale, RetirementCause::Eviction];
        for ((pod, cause), hours) in pods[1..].iter_mut().zip(causes).zip(1..) {
            let retirement = Retirement { cause, since: scene.now, until: scene.now + Duration::from_hours(hours) };
            (pod.detached, pod.notes.retirement) = (true, Some(retirement.into()));
        }
        scene.set_workload("video", 1, pods);
        (0..10).for_each(|_| scene.pass());
        scene
    }

    /// Adds `batch`, and lives through four hours. In each, its two pods come 20 s after four tasks of 20 s, of which
    /// the last two miss its goal of 30 s.
    pub fn add_hourly_bursts(&mut self) {
        let mut batch = Rule { wait: Some(Duration::from_secs(30)), forecast: true, ..rule("batch", "batches") };
        batch.queues[0].threshold = None;
        let others: Vec<_> = self.shared.lock().fleet.consumers().map(|consumer| consumer.rule.clone()).collect();
        self.replace_rules(others.into_iter().chain([batch]).collect());
        let selector = QueueSelector::Name("batches".into());
        let probe = Probe::Queue(QueueProbe { selector, group: None, offset_reset: None, counters: true });
        for hour in 0..4 {
            for (ready, running, ended, pods, seconds) in
                [(0, 0, 0, 0, 1), (4, 0, 0, 2, 20), (2, 2, 0, 2, 20), (0, 2, 2, 2, 20), (0, 0, 4, 0, 3_539)]
            {
                let depth =
                    Depth { finished: Some(f64::from(4 * hour + ended)), ..Depth::new(ready.into(), running.into()) };
                self.read_probe(probe.clone(), Reading::Queue(depth));
                self.set_pods("batch", pods);
                self.pass();
                self.now = self.now + Duration::from_secs(seconds - 1);
            }
        }
        self.pass();
    }

    pub fn change_pods(&self, consumer: &str, change: impl FnOnce(&mut [Pod])) {
        let fleet = &mut self.shared.lock().fleet;
        let workload_id = fleet.consumer(&id(consumer)).unwrap().workload.clone();
        let (workload, mut pods) = seen(fleet, &workload_id).unwrap();
        change(&mut pods);
        fleet.record_workload(&workload_id, Ok((workload, pods)), self.now);
    }

    pub async fn following(leader: Option<SocketAddr>) -> Self {
        let scene = Self::empty().await;
        scene.follow(leader);
        scene
    }

    pub fn follow(&self, leader: Option<SocketAddr>) {
        let leader = leader.map(|at| Leader { identity: "tidegate-0".into(), address: Some(format!("http://{at}")) });
        self.shared.lock().role = Role::Follower(leader);
    }

    /// Each consumer gets a workload without pods.
    pub fn set_rules(&self, consumers: Vec<Rule>) {
        let names: Vec<_> = consumers.iter().map(|rule| rule.name.clone()).collect();
        self.replace_rules(consumers);
        names.iter().for_each(|name| self.set_pods(name, 0));
    }

    fn replace_rules(&self, consumers: Vec<Rule>) {
        let budgets = vec![Budget { name: "search".into(), limit: 10 }];
        self.shared.lock().fleet.set_rules(RuleSet { consumers, budgets });
    }

    pub fn set_pods(&self, consumer: &str, replicas: u32) {
        let pods = (0..replicas).map(|index| ready_pod(&format!("{consumer}-{index}")));
        self.set_workload(consumer, replicas, pods.collect());
    }

    fn set_workload(&self, consumer: &str, replicas: u32, pods: Vec<Pod>) {
        let fleet = &mut self.shared.lock().fleet;
        let consumer = fleet.consumer(&id(consumer)).unwrap();
        let (workload, seen) = (consumer.workload.clone(), (deployment(consumer.rule, replicas), pods));
        fleet.record_workload(&workload, Ok(seen), self.now);
    }

    pub fn hide(&self, consumer: &str) {
        let fleet = &mut self.shared.lock().fleet;
        let workload = fleet.consumer(&id(consumer)).unwrap().workload.clone();
        fleet.record_workload(&workload, Err("cannot reach the API server".into()), self.now);
    }

    pub fn read(&self, queue: &str, reading: Reading) {
        self.read_probe(Probe::queue(queue), reading);
    }

    fn read_probe(&self, probe: Probe, reading: Reading) {
        let readings = vec![(probe, reading)];
        let sweep = Sweep { source: "default".into(), fresh_for: Duration::from_hours(6), readings };
        self.shared.lock().fleet.record_sweep(sweep, self.now);
    }

    /// Decides a second later. Pods take their annotations, and nothing is scaled or removed. Every worker runs one
    /// task, unless its name ends in `idle`.
    pub fn pass(&mut self) {
        self.now = self.now + Duration::from_secs(1);
        let mut state = self.shared.lock();
        let step = state.fleet.decide(self.now);
        for check in &step.guard_checks {
            state.fleet.record_guard_check(check, self.webhook.clone(), self.now);
        }
        for action in step.actions {
            match action {
                Action::Call(call) => {
                    let fenced = matches!(call.request, Request::Fence(_));
                    let intake = (!fenced).then(Subscription::whole_pod).into_iter().collect();
                    let running = u32::from(!call.pod.ends_with("idle"));
                    state.fleet.record_reply(&call, Ok(Report { intake, running, ..Report::default() }), self.now);
                }
                Action::Write(write) => {
                    if let Change::Annotate { uid, notes, .. } = &write.change
                        && let Some(mut seen) = seen(&state.fleet, &write.workload)
                    {
                        let pod = seen.1.iter_mut().find(|pod| pod.uid == *uid).unwrap();
                        (pod.notes, pod.version) = (notes.clone(), self.now.to_string().into());
                        state.fleet.record_outcome(&write, Outcome::Done, self.now);
                        state.fleet.record_workload(&write.workload, Ok(seen), self.now);
                    }
                }
            }
        }
        state.passed(self.now);
    }

    pub fn record_change(&self, consumer: &str, from: u32, to: u32) {
        let (time, codes, text) = (self.now, vec!["demand".into()], format!("wants {to} for {MARKUP}"));
        self.shared.lock().record_change(tidegate_web::Change { time, consumer: id(consumer), from, to, codes, text });
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        let response = tidegate_lab::http().get(self.url(path)).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    pub async fn api(&self, path: &str) -> Value {
        let (status, body) = self.get(&format!("/api/v1/{path}")).await;
        assert_eq!(status, 200, "{path}: {body}");
        serde_json::from_str(&body).unwrap()
    }
}

fn ready_pod(name: &str) -> Pod {
    Pod {
        name: name.into(),
        uid: name.into(),
        stage: Stage::Ready,
        container: Some("container".into()),
        ip: Some([127, 0, 0, 1].into()),
        ..Pod::default()
    }
}

fn deployment(rule: &Rule, replicas: u32) -> Workload {
    let replica_sets = rule.guard.map(|_| ReplicaSets::Seen(Vec::new()).into());
    Workload { replicas, replica_sets, ..Workload::default() }
}

fn seen(fleet: &Fleet, workload: &WorkloadId) -> Option<(Workload, Vec<Pod>)> {
    let consumer = fleet.consumer_of(workload)?;
    Some((deployment(consumer.rule, consumer.decision.current), consumer.pods().map(|pod| pod.pod.clone()).collect()))
}

/// One field of each object in a list.
pub fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
