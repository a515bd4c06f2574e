//! The servers, the workloads and the two replicas, with a faulty network between Tidegate and everything else.

use std::cell::RefCell;
use std::rc::Rc;

use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use tidegate_lab::{
    ApiProxy, App, Broker, Celery, Cluster, Controller, Framework, Namespace, Postgres, Proxy, RabbitMq,
    RabbitMqCluster, Redis, RedisDatabase, Server, SqlDatabase, Task, Tidegate,
};
use tokio::sync::Mutex;

use super::guard::Guard;

/// These repeat `rules.yaml`: the checks must not take Tidegate's word for the limits.
pub const WORKERS: [&str; 2] = ["mail", "reports"];
/// Those, and the BullMQ workers that a guarded soak adds.
pub const ALL_WORKERS: [&str; 3] = [WORKERS[0], WORKERS[1], JOBS];
pub const JOBS: &str = "jobs";
pub const MAX: usize = 3;
pub const BUDGET: usize = 4;
pub const STEADY: usize = 3;

const JOBS_RULE: &str = "consumers:
  - {name: jobs, min: 1, max: 3, workers: {http: {port: 8641}}, queues: [{name: jobs, source: jobs, threshold: 1}],
     scale_down: {window: 2s}}";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setup {
    RabbitMq,
    Redis,
    Guarded,
}

/// Celery's.
pub enum Brokers {
    /// With the network between it and Tidegate.
    Single(&'static Server, Vec<Proxy>),
    Cluster(RabbitMqCluster),
}

pub struct World {
    pub replicas: [Replica; 2],
    pub app: Celery,
    pub namespace: Namespace,
    pub cluster: Cluster,
    pub brokers: Brokers,
    /// Held by whoever takes the broker down, and by whoever needs it up.
    pub broker_turn: Mutex<()>,
    /// The same for the API server.
    pub api_turn: Mutex<()>,
    pub guard: Option<Guard>,
    pub jobs: Option<App>,
    pub postgres: &'static Postgres,
    pub rules: SqlDatabase,
    pub to_rules: Proxy,
    pub canary: RedisDatabase,
    _canary_server: Redis,
}

pub struct Replica {
    pub identity: &'static str,
    pub api: ApiProxy,
    command: Tidegate,
    controller: RefCell<Rc<Controller>>,
}

impl World {
    pub async fn start(setup: Setup) -> Self {
        let ((queues, brokers), cluster, postgres, canary_server) =
            tokio::join!(start_broker(setup), Cluster::start(), Postgres::shared(), Redis::start());
        let (namespace, rules, canary) =
            (cluster.namespace().await, postgres.database().await, canary_server.database());
        let source = match &brokers {
            Brokers::Single(_, wires) => wires.iter().fold(queues.url(), |url, proxy| proxy.reroute(&url)),
            Brokers::Cluster(_) => queues.url(),
        };
        let to_rules = Proxy::to(postgres.server().address());

        let app = Celery::new(queues);
        for (workers, replicas) in [(app.workers("mail"), 0), (app.workers("reports").early_acks(), 1)] {
            // A short grace, so that a wrong removal cannot hide behind it. On Redis, what a worker drops when its
            // connection is cut comes back after the visibility timeout.
            let workers = workers.replicas(replicas).with(|pods| pods.grace_period(2));
            let visibility = serde_json::json!({"visibility_timeout": 30});
            workers.setting("broker_transport_options", visibility).deploy(&namespace).await;
        }
        app.broker().declare(&["steady".into()]).await;
        app.send_all("steady", (0..STEADY).map(|_| Task::held())).await;
        namespace.deployment("steady", STEADY as i32).await;
        namespace.deployment("canary", 0).await;

        let apply = crate::tidegate().namespace(&namespace).args(["--db", &rules.url()]);
        apply.write("rules.yaml", include_str!("rules.yaml"));
        apply.output(&["apply", "-f", "rules.yaml"]).await.success();
        let (mut guard, mut jobs) = (None, None);
        if setup == Setup::Guarded {
            let app = jobs.insert(App::on(Framework::Bullmq, canary_server.database()).await);
            app.deploy(&namespace, JOBS, |pods| pods.replicas(1).grace_period(2)).await;
            apply.write("rules.yaml", JOBS_RULE);
            apply.output(&["apply", "-f", "rules.yaml"]).await.success();
            rules.execute("UPDATE tidegate_consumers SET guard = 'true' WHERE workers IS NOT NULL").await;
            guard = Some(Guard::register(&namespace).await);
        }

        let tidegate = |replica: usize| {
            let others = [format!("canary={}", canary.url())].into_iter();
            let others = others.chain(jobs.iter().map(|app| format!("jobs={}", app.url())));
            let tidegate = crate::tidegate().args(["--db", &to_rules.reroute(&rules.url()), "--source", &source]);
            let tidegate = tidegate.args(others.map(|source| format!("--source={source}")));
            guard.as_ref().map_or(tidegate.clone(), |guard| guard.webhooks[replica].served_by(&tidegate))
        };
        let (elder, younger) = tokio::join!(
            Replica::start("elder", tidegate(0), &namespace),
            Replica::start("younger", tidegate(1), &namespace)
        );
        app.wait_for_workers(1).await;
        Self {
            replicas: [elder, younger],
            app,
            namespace,
            cluster,
            brokers,
            broker_turn: Mutex::new(()),
            api_turn: Mutex::new(()),
            guard,
            jobs,
            postgres,
            rules,
            to_rules,
            canary,
            _canary_server: canary_server,
        }
    }

    pub fn workloads(&self) -> &'static [&'static str] {
        if self.jobs.is_some() { &ALL_WORKERS } else { &WORKERS }
    }

    /// Its rollout is over, and none of its pods is leaving.
    pub async fn is_undisturbed(&self, workload: &str) -> bool {
        let _turn = self.api_turn.lock().await;
        let Ok(deployment) = self.namespace.api::<Deployment>().get(workload).await else { return false };
        let is_rolled_out = deployment.status.is_some_and(|status| {
            status.observed_generation == deployment.metadata.generation && status.replicas == status.updated_replicas
        });
        let pods = self.namespace.pods(workload).await;
        is_rolled_out && pods.iter().all(|pod| !pod.annotations().contains_key("tidegate/leaving"))
    }

    /// It is never killed, so that its memory has the whole run to grow in.
    pub fn elder(&self) -> &Replica {
        &self.replicas[0]
    }
}

async fn start_broker(setup: Setup) -> (Broker, Brokers) {
    match setup {
        Setup::Redis => {
            let redis = Redis::shared().await;
            (redis.database().into(), Brokers::Single(redis.server(), vec![Proxy::to(redis.server().address())]))
        }
        Setup::RabbitMq => {
            let rabbit = RabbitMq::shared().await;
            let proxies = [rabbit.server().address(), rabbit.management_address()].map(Proxy::to);
            (rabbit.vhost().await.into(), Brokers::Single(rabbit.server(), proxies.into()))
        }
        Setup::Guarded => {
            let cluster = RabbitMqCluster::start().await;
            (cluster.vhost().await.into(), Brokers::Cluster(cluster))
        }
    }
}

impl Replica {
    async fn start(identity: &'static str, command: Tidegate, namespace: &Namespace) -> Self {
        let api = ApiProxy::start(namespace.kubeconfig()).await;
        let kubeconfig = command.write("kubeconfig", api.kubeconfig(namespace.name()));
        let command = command.env("KUBECONFIG", kubeconfig).args(["--leader-elect", "--identity", identity]);
        Self { identity, api, controller: RefCell::new(command.run().await.into()), command }
    }

    pub fn controller(&self) -> Rc<Controller> {
        self.controller.borrow().clone()
    }

    pub async fn start_again(&self) {
        self.controller.replace(self.command.run().await.into());
    }
}
