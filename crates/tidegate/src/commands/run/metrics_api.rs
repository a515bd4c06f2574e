//! The flags of the external metrics server, and its start.

mod certificates;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use tidegate_cluster::Cluster;
use tidegate_web::{Shared, external_metrics};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::certificates::Certificates;
use crate::args::values;

#[derive(clap::Args)]
#[command(next_help_heading = "External metrics API, for a HorizontalPodAutoscaler")]
pub struct MetricsApiArgs {
    /// Also serve external.metrics.k8s.io on this address, such as 0.0.0.0:8643
    #[arg(long, env = "TIDEGATE_METRICS_API", value_name = "ADDR", value_parser = values::address)]
    metrics_api: Option<SocketAddr>,
    /// Its certificate chain, in PEM form [default: self-signed]
    #[arg(long, env = "TIDEGATE_METRICS_API_CERT_FILE", value_name = "FILE")]
    #[arg(requires_all = ["metrics_api", "metrics_api_key_file"])]
    metrics_api_cert_file: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, env = "TIDEGATE_METRICS_API_KEY_FILE", value_name = "FILE", requires = "metrics_api_cert_file")]
    metrics_api_key_file: Option<PathBuf>,
    /// The CA of the API server's front-proxy certificate [default: the one that the cluster publishes]
    #[arg(long, env = "TIDEGATE_METRICS_API_CLIENT_CA_FILE", value_name = "FILE")]
    #[arg(requires_all = ["metrics_api", "metrics_api_allowed_name"])]
    metrics_api_client_ca_file: Option<PathBuf>,
    /// A common name that this certificate may have [default: those that the cluster publishes]
    #[arg(long, env = "TIDEGATE_METRICS_API_ALLOWED_NAME", value_name = "NAME", value_delimiter = ',')]
    #[arg(requires = "metrics_api")]
    metrics_api_allowed_name: Vec<String>,
}

impl MetricsApiArgs {
    /// Serves in the background until `stop`, if the flags ask for it. Bad files fail here; a cluster that is down
    /// only keeps everybody out until it is back.
    pub async fn start(self, cluster: &Cluster, shared: Arc<Shared>, stop: CancellationToken) -> anyhow::Result<()> {
        let Some(address) = self.metrics_api else { return Ok(()) };
        let certificates = Certificates::new(self)?;
        let (tls, latest) = watch::channel(certificates.load().await.context("cannot start the metrics API")?);
        let listening = TcpListener::bind(address).await;
        let listener = listening.with_context(|| format!("cannot listen on {address}; give another --metrics-api"))?;
        tracing::info!(address = %listener.local_addr()?, "serving the external metrics API");
        tokio::spawn(certificates.keep_current(cluster.clone(), tls));
        tokio::spawn(external_metrics::serve(listener, shared, latest, stop));
        Ok(())
    }
}
