mod guard;
mod installation;
mod metrics_api;

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use tidegate_cluster::{Candidate, Leadership};
use tidegate_controller::{Controller, Options, Shared};
use tidegate_core::{Fleet, Name, Run};
use tidegate_web::Client;
use tidegate_webhook::Scope;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::guard::GuardArgs;
use self::metrics_api::MetricsApiArgs;
use crate::args::fleet::FleetArgs;
use crate::args::values;
use crate::{ports, signals, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tidegate run --source amqp://user:password@rabbitmq:5672//
  tidegate run --db sqlite:consumer_scaling.db --rules-table scaling_config --source prometheus+http://prometheus:9090
  tidegate run --rules rules.yaml --config tidegate.yaml --dry-run
  tidegate run --rules-in-cluster --config tidegate.yaml")]
pub struct Args {
    /// Where to serve the dashboard, JSON API, /metrics, /healthz and /readyz; all read-only, with no login
    #[arg(long, env = "TIDEGATE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8640")]
    #[arg(value_parser = values::address)]
    listen: SocketAddr,
    /// Decide and report, but change nothing in the cluster or on a worker
    #[arg(long, env = "TIDEGATE_DRY_RUN", value_parser = values::switch())]
    dry_run: bool,
    #[command(flatten)]
    election: ElectionArgs,
    #[command(flatten)]
    fleet: FleetArgs,
    #[command(flatten)]
    guard: GuardArgs,
    #[command(flatten)]
    metrics_api: MetricsApiArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Failover")]
struct ElectionArgs {
    /// Act only while holding a Lease, so that several replicas can run
    #[arg(long, env = "TIDEGATE_LEADER_ELECT", value_parser = values::switch())]
    leader_elect: bool,
    /// The Lease's name, which also signs this Tidegate's fences; give each Tidegate in a namespace its own
    #[arg(long, env = "TIDEGATE_LEASE", value_name = "NAME", default_value = "tidegate")]
    #[arg(value_parser = values::kubernetes_name)]
    lease: Name,
    /// What to call this replica [default: the host name]
    #[arg(long, env = "TIDEGATE_IDENTITY", value_name = "NAME")]
    identity: Option<String>,
    /// Where other replicas reach this one, such as http://10.1.2.3:8640 [default: --listen, unless that is 0.0.0.0]
    #[arg(long, env = "TIDEGATE_ADVERTISE", value_name = "URL")]
    advertise: Option<String>,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        if self.election.advertise.as_deref().is_some_and(|url| Client::new(url).is_err()) {
            let problem = "--advertise must look like http://10.1.2.3:8640, or http://[fd00::1]:8640 for IPv6";
            return Err(terminal::wrong_usage(problem));
        }
        let mut setup = self.fleet.setup(if self.dry_run { Run::Dry } else { Run::Live }).await?;
        if self.election.leader_elect && setup.store.is_sqlite() {
            let problem = "--leader-elect needs rules that all replicas share, and a SQLite file is not shared; \
                           use --db postgres://…, --db mysql://…, --rules FILE or --rules-in-cluster";
            return Err(terminal::wrong_usage(problem));
        }
        let installation = self.installation(setup.cluster.namespace())?;
        setup.settings.installation = Some(installation.clone());
        let webhook = self.guard.listen().await?;
        setup.settings.serves_guard = webhook.is_some() && !self.dry_run;
        let stop = signals::stop_token()?;
        let listening = TcpListener::bind(self.listen).await;
        let listener = listening.with_context(|| format!("cannot listen on {}; give another --listen", self.listen))?;
        let address = listener.local_addr()?;
        let (version, rules) = (env!("CARGO_PKG_VERSION"), setup.store.to_string());
        let dashboard = format!("http://{address}");
        tracing::info!(version, rules, dashboard, installation = &*installation, dry_run = self.dry_run, "starting");

        // The pages stay up while fences are being lifted.
        let stopped = CancellationToken::new();
        let _stop_serving = stopped.clone().drop_guard();
        let shared = Shared::new(Fleet::new(setup.settings.clone()));
        let reviews = webhook.as_ref().map(tidegate_webhook::Server::metrics);
        let more_metrics = Arc::new(move |registry: &mut _| reviews.iter().for_each(|it| it.register(registry)));
        tokio::spawn(tidegate_web::serve_with_metrics(listener, shared.clone(), more_metrics, stopped.clone()));
        self.metrics_api.start(&setup.cluster, shared.clone(), stopped.clone()).await?;

        // A dry run must not keep the Lease from a controller that acts.
        let elects = self.election.leader_elect && !self.dry_run;
        let election = elects.then(|| setup.cluster.elect(self.election.candidate(address)));
        if let Some(webhook) = webhook {
            let shared = shared.clone();
            let scope = Scope {
                installation: installation.clone(),
                namespaces: setup.context.namespaces.clone(),
                leadership: election.clone().unwrap_or_else(Leadership::sole),
                marks_pods_of: Box::new(move |workload| shared.marks_pods_of(workload)),
                dry_run: self.dry_run,
            };
            webhook.start(self.fleet.cluster.access(), scope, stopped).await?;
        }
        let serves_guard = setup.settings.serves_guard;
        let ports = ports::connect(&setup, election, &shared);
        let options = Options { settings: setup.settings, namespaces: setup.context.namespaces };
        let archive = Arc::new(ports::ConfigMaps::new(setup.cluster, &installation));
        Controller::new(options, ports, shared.clone()).with_archive(archive).run(stop).await?;
        if serves_guard {
            guard::linger(&shared).await;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn installation(&self, namespace: &str) -> anyhow::Result<Name> {
        if self.election.leader_elect {
            return Ok(installation::of_lease(namespace, &self.election.lease));
        }
        Ok(installation::of_lone_controller(namespace, &self.election.lease, &self.fleet.store.location()?))
    }
}

impl ElectionArgs {
    fn candidate(self, listening: SocketAddr) -> Candidate {
        let host_name = || std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/etc/hostname")).ok();
        let identity = self.identity.or_else(host_name).unwrap_or_else(|| "tidegate".to_owned());
        let address =
            self.advertise.or_else(|| (!listening.ip().is_unspecified()).then(|| format!("http://{listening}")));
        Candidate { lease: self.lease, identity: identity.trim().into(), address: address.map(Name::from) }
    }
}
