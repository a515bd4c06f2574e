//! The webhook's port and its thread.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tidegate_cluster::{Access, Cluster, ConnectError};
use tidegate_web::connections::{self, Limits};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::certificate::Certificate;
use crate::handler::Handler;
use crate::pods::Pods;
use crate::vacancy::Vacancy;
use crate::{CertificateError, CertificateFiles, Metrics, Scope, route};

/// How long a replica goes on answering after its controller has stopped, while its Service forgets it. With the
/// controller's own stop that is at most 17 s, which the pod's grace period must allow.
pub const LINGER: Duration = Duration::from_secs(5);

/// Each connection carries one review. The API server does not repeat a call on a connection that was closed under it,
/// or that leads to a lost node. It counts the call as failed, and allows the removal.
const LIMITS: Limits = Limits { connections: 512, reuse_for: Duration::ZERO };

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error("cannot listen on {address}; give another --guard")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("cannot start the webhook's thread")]
    Thread(#[from] io::Error),
    #[error(transparent)]
    Connect(#[from] ConnectError),
}

/// A webhook that has its certificate and its port, and does not answer yet.
pub struct Server {
    listener: std::net::TcpListener,
    certificate: Certificate,
    metrics: Metrics,
}

impl Server {
    pub async fn listen(address: SocketAddr, files: CertificateFiles) -> Result<Self, StartError> {
        let certificate = Certificate::load(files).await?;
        let listening = TcpListener::bind(address).await.and_then(TcpListener::into_std);
        let listener = listening.map_err(|source| StartError::Listen { address, source })?;
        Ok(Self { listener, certificate, metrics: Metrics::new() })
    }

    pub fn metrics(&self) -> Metrics {
        self.metrics.clone()
    }

    /// Answers on a thread of its own until `stop`. It connects to the cluster from there, because a client is driven
    /// by the runtime that made it.
    pub async fn start(self, access: Access, scope: Scope, stop: CancellationToken) -> Result<(), StartError> {
        let address = self.listener.local_addr()?;
        let (report, started) = oneshot::channel();
        std::thread::Builder::new().name("webhook".to_owned()).spawn(move || {
            let prepare = || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                let _inside = runtime.enter();
                Ok::<_, StartError>((TcpListener::from_std(self.listener)?, access.connect()?, runtime))
            };
            match prepare() {
                Ok((listener, cluster, runtime)) => {
                    let _ = report.send(Ok(()));
                    runtime.block_on(serve(listener, self.certificate, cluster, scope, self.metrics, stop));
                }
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        started.await.map_err(io::Error::other)??;
        tracing::info!(%address, "serving the guard's webhook");
        Ok(())
    }
}

async fn serve(
    listener: TcpListener,
    certificate: Certificate,
    cluster: Cluster,
    scope: Scope,
    metrics: Metrics,
    stop: CancellationToken,
) {
    let (acceptor, vacancy) = (certificate.acceptor(), Arc::new(Vacancy::new()));
    tokio::spawn(certificate.keep_current());
    tokio::spawn(vacancy.clone().follow(scope.leadership.clone()));
    let pods = Arc::new(Pods::new(cluster, scope.installation.clone(), metrics.clone()));
    let handler = Handler { scope, pods, replica_sets: Arc::default(), vacancy };
    let admit = |stream| {
        let handshake = acceptor.borrow().accept(stream);
        async { handshake.await.inspect_err(|error| tracing::debug!(%error, "a client of the guard left")).ok() }
    };
    connections::accept(listener, route::router(handler, metrics), LIMITS, admit, stop).await;
}
