//! One controller at a time in a [`World`], with its log.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tidegate_controller::ports::{Archive, RuleUpdate};
use tidegate_controller::{Change, Controller, Options, Shared};
use tidegate_core::action;
use tidegate_core::reading::{Abilities, Catalog};
use tidegate_core::rule::{Port, QueueRule, Target, Workers};
use tidegate_core::workload::WorkloadId;
use tidegate_core::{Fleet, Rule, RuleSet, Settings, Time};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::subscriber::DefaultGuard;

use crate::world::{Handle, Store, World};

/// 08:00 UTC.
pub const START: Time = Time::from_millis(1_800_000_000_000);

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// `NAMESPACE/NAME`, or a name in the default namespace.
pub fn id(name: &str) -> WorkloadId {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    WorkloadId { namespace: namespace.into(), target: Target::deployment(name) }
}

/// One pod for each message in the queue of its name, up to ten, with no scale-down window.
pub fn rule(name: &str) -> Rule {
    let WorkloadId { namespace, target } = id(name);
    let queues = vec![QueueRule::named(target.name.clone(), 1.0)];
    let mut rule = Rule { namespace: Some(namespace), queues, ..Rule::new(target.name, 0, 10) };
    rule.scale_down.window = Some(Duration::ZERO);
    rule
}

pub fn with_workers(rule: Rule) -> Rule {
    Rule { workers: Some(Workers::Http { port: Port::Number(8080), path: "/drain".into() }), ..rule }
}

pub struct Scene {
    pub world: Handle,
    /// Of the next controller to start.
    pub settings: Settings,
    pub may_be_partial: bool,
    pub archive: Option<Arc<dyn Archive>>,
    pub shared: Arc<Shared>,
    running: Option<(JoinHandle<()>, mpsc::UnboundedSender<RuleUpdate>)>,
    pub stop: CancellationToken,
    log: Log,
    _logging: DefaultGuard,
}

impl Scene {
    /// With these workloads at these sizes.
    pub fn new(workloads: &[(&str, u32)]) -> Self {
        let mut world = World::default();
        world.term = Some(1);
        world.wall_clock_at_start = START;
        for &(name, replicas) in workloads {
            world.edit(&id(name), |app| app.workload.replicas = replicas);
        }
        let sources = Catalog([("default".into(), Abilities { by_peer: true, ..Abilities::default() })].into());
        let settings = Settings { installation: Some("ours".into()), ..Settings::new("default", sources) };
        let log = Log::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt().with_ansi(false).with_writer(move || writer.clone()).finish();
        Self {
            world: Handle::new(world),
            shared: Shared::new(Fleet::new(settings.clone())),
            settings,
            may_be_partial: false,
            archive: None,
            running: None,
            stop: CancellationToken::new(),
            log,
            _logging: tracing::subscriber::set_default(subscriber),
        }
    }

    /// Starts a controller, once it has killed any that runs.
    pub async fn start(&mut self, rules: impl Into<Vec<Rule>>) {
        if let Some((controller, _store)) = self.running.take() {
            controller.abort();
            let _ = controller.await;
        }
        let (store, updates) = mpsc::unbounded_channel();
        self.shared = Shared::new(Fleet::new(self.settings.clone()));
        let options = Options { settings: self.settings.clone(), namespaces: Vec::new() };
        let mut controller = Controller::new(options, self.world.ports(Store(updates)), self.shared.clone());
        if let Some(archive) = &self.archive {
            controller = controller.with_archive(archive.clone());
        }
        let stop = self.stop.clone();
        self.running = Some((tokio::spawn(async { controller.run(stop).await.unwrap() }), store));
        self.store(rules);
    }

    pub fn store(&self, rules: impl Into<Vec<Rule>>) {
        let rules = Some(Arc::new(RuleSet { consumers: rules.into(), budgets: Vec::new() }));
        let update = RuleUpdate {
            rules,
            problems: Vec::new(),
            rejected: Default::default(),
            may_be_partial: self.may_be_partial,
        };
        self.running.as_ref().unwrap().1.send(update).unwrap();
    }

    pub fn has_ended(&self) -> bool {
        self.running.as_ref().is_some_and(|(controller, _)| controller.is_finished())
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }

    pub fn queue(&self, name: &str, messages: u32) {
        self.world().queues.insert(name.into(), Ok(messages));
    }

    /// Starts a controller that wants one of the workload's two busy pods, and waits until it has fenced the other.
    pub async fn start_drain(&mut self, name: &str) -> Rule {
        self.world().edit(&id(name), |app| app.workers.iter_mut().for_each(|worker| worker.running = 1));
        let mut rule = with_workers(rule(name));
        rule.queues[0].threshold = Some(10.0);
        self.start([rule.clone()]).await;
        self.within(secs(10), "a fence", |scene| scene.fenced(name) == 1).await;
        rule
    }

    pub async fn within(&self, limit: Duration, what: &str, is_so: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + limit;
        while !is_so(self) {
            assert!(Instant::now() < deadline, "waited {limit:?} for {what}:\n{}", self.log());
            sleep(Duration::from_millis(10)).await;
        }
    }

    pub async fn reaches(&self, name: &str, replicas: u32, limit: Duration) {
        self.within(limit, &format!("{replicas} replicas"), |scene| scene.replicas(name) == replicas).await;
    }

    pub fn replicas(&self, name: &str) -> u32 {
        self.world().apps[&id(name)].workload.replicas
    }

    pub fn fenced(&self, name: &str) -> usize {
        self.world().apps[&id(name)].fenced()
    }

    /// Every count that was written.
    pub fn scalings(&self) -> Vec<u32> {
        let count = |write: &action::Write| match write.change {
            action::Change::Scale { to, .. } => Some(to),
            _ => None,
        };
        self.world().writes.iter().filter_map(count).collect()
    }

    /// Newest first.
    pub fn history(&self) -> Vec<Change> {
        self.shared.read().history.newest_first().cloned().collect()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&self.log.0.lock().unwrap()).into_owned()
    }

    pub fn logged(&self, text: &str) -> usize {
        self.log().matches(text).count()
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
