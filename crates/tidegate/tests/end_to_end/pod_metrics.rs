//! CPU and memory rules, read through the API server's aggregator from a metrics.k8s.io server that the test controls.

use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tidegate_lab::{Pki, Workload, eventually, free_address};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::site::Site;

const API_SERVICE: &str = "v1beta1.metrics.k8s.io";

#[derive(Clone, Default)]
struct MetricsServer(Arc<Mutex<Vec<Value>>>);

impl MetricsServer {
    #[expect(deprecated, reason = "this picks the one crypto provider that is linked")]
    async fn install(site: &Site) -> Self {
        let (server, address, identity) = (Self::default(), free_address(), Pki::shared().server());
        let chain = CertificateDer::pem_file_iter(&identity.cert_file).unwrap().map(Result::unwrap).collect();
        let key = PrivateKeyDer::from_pem_file(&identity.key_file).unwrap();
        let tls = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap();
        let (listener, tls) = (TcpListener::bind(address).await.unwrap(), TlsAcceptor::from(Arc::new(tls)));
        let serving = server.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serving.clone().answer(tls.clone(), stream));
            }
        });

        let spec = json!({"type": "ExternalName", "externalName": "localhost"});
        site.namespace
            .apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "metrics"}, "spec": spec}))
            .await;
        let spec = json!({
            "group": "metrics.k8s.io",
            "version": "v1beta1",
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "insecureSkipTLSVerify": true,
            "service": {"namespace": site.namespace.name(), "name": "metrics", "port": address.port()},
        });
        let version = "apiregistration.k8s.io/v1";
        site.namespace
            .apply(
                json!({"apiVersion": version, "kind": "APIService", "metadata": {"name": API_SERVICE}, "spec": spec}),
            )
            .await;
        server
    }

    async fn answer(self, tls: TlsAcceptor, stream: TcpStream) -> std::io::Result<()> {
        let (mut stream, mut head) = (BufReader::new(tls.accept(stream).await?), String::new());
        while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await? > 0 {}
        let version = "metrics.k8s.io/v1beta1";
        let (status, body) = match head.split([' ', '?']).nth(1).unwrap_or_default() {
            "/apis/metrics.k8s.io/v1beta1" => {
                let pods = json!({"name": "pods", "namespaced": true, "kind": "PodMetrics", "verbs": ["get", "list"]});
                (
                    "200 OK",
                    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": [pods]}),
                )
            }
            path if path.ends_with("/pods") => {
                ("200 OK", json!({"apiVersion": version, "kind": "PodMetricsList", "items": *self.0.lock().unwrap()}))
            }
            _ => ("404 Not Found", json!({})),
        };
        let reply = format!("HTTP/1.1 {status}\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n{body}");
        stream.write_all(reply.as_bytes()).await?;
        stream.shutdown().await
    }

    /// Gives these pods, and no others, a sample whose window is this long and ends just ahead of now.
    fn report(&self, pods: &[String], cpu: &str, memory: &str, window: &str) {
        let taken = Timestamp::now() + SignedDuration::from_secs(1);
        let containers = json!([{"name": "worker", "usage": {"cpu": cpu, "memory": memory}}]);
        let sample =
            |pod| json!({"metadata": {"name": pod}, "timestamp": taken, "window": window, "containers": containers});
        *self.0.lock().unwrap() = pods.iter().map(sample).collect();
    }
}

#[tokio::test]
async fn cpu_and_memory_scale_a_consumer_and_missing_samples_do_not() {
    let site = Site::new().await;
    let requests = json!({"requests": {"cpu": "200m", "memory": "100Mi"}});
    site.namespace.apply(Workload::new("encoder").replicas(2).container("resources", requests).manifest()).await;
    let pods = site.namespace.wait_for_pods("encoder", 2).await;
    let rules = "consumers:
  - name: encoder
    min: 1
    max: 10
    metrics: [{name: cpu, cpu_percent: 50}, {name: memory, memory: 64Mi}]
    scale_down: {window: 0s}
";
    let controller = site.with_rules(rules).run().await;
    let says = async |code, text: &str| {
        eventually(text, async || Some(site.reason(&controller, "encoder", code).await).filter(|it| it.contains(text)))
            .await
    };
    says("unknown", "install metrics-server").await;
    assert_eq!(site.namespace.replicas("encoder").await, 2);

    // What a pod used while it started says nothing of its load.
    let server = MetricsServer::install(&site).await;
    server.report(&pods, "900m", "64Mi", "1h0m0s");
    says("metric", "memory").await;
    site.stays_at("encoder", 2).await;

    // The new pods have no sample, which neither grows it further nor shrinks it.
    server.report(&pods, "200000000n", "1024Ki", "1s");
    site.reaches("encoder", 4).await;
    let pods = site.namespace.wait_for_pods("encoder", 4).await;
    site.stays_at("encoder", 4).await;

    server.report(&pods, "1m", "48Mi", "1s");
    site.reaches("encoder", 3).await;
    site.kubectl(&["delete", "apiservice", API_SERVICE]).await;
}
