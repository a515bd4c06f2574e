//! The guard's webhook for one namespace, as the chart registers it, with a stand-in for its Service.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, PostParams};
use serde_json::{Value, json};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Namespace;
use crate::network::listen;
use crate::runtime::Background;
use crate::wait::Wait;
use crate::{Identity, Pki, Tidegate, free_address};

const DRY_RUNS: &str = "(has(request.dryRun) && request.dryRun)";
const CONTROLLERS: &str = "request.userInfo.username in [\
    'system:serviceaccount:kube-system:replicaset-controller', \
    'system:serviceaccount:kube-system:statefulset-controller']";

/// A registered webhook. Until a replica serves it, and once this is dropped, it fails open.
///
/// ```no_run
/// # async fn example(namespace: tidegate_lab::Namespace, tidegate: tidegate_lab::Tidegate) {
/// let webhook = namespace.webhook().await;
/// let controller = webhook.served_by(&tidegate).run().await;
/// # }
/// ```
pub struct Webhook {
    configurations: Api<ValidatingWebhookConfiguration>,
    name: String,
    address: SocketAddr,
    api_server_log: PathBuf,
    replicas: watch::Sender<Vec<SocketAddr>>,
    _service: Background,
}

impl Namespace {
    /// Registers the webhook for this namespace alone, and waits until the API server calls it.
    pub async fn webhook(&self) -> Webhook {
        self.register(format!("tidegate-guard-{}", self.name())).await
    }

    /// One more, which the API server asks as well, as it does each of the chart's two Deployments.
    pub async fn further_webhook(&self, suffix: &str) -> Webhook {
        self.register(format!("tidegate-guard-{}-{suffix}", self.name())).await
    }

    async fn register(&self, name: String) -> Webhook {
        let address = free_address();
        let listener = listen(address);
        let (replicas, endpoints) = watch::channel(Vec::new());
        let (called, was_called) = watch::channel(false);
        let service = Background::spawn_prompt(async move { serve(listener(), endpoints, called).await });

        self.apply(configuration(&name, self.name(), address)).await;
        // Admission comes before the pod is looked up.
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "no-such-pod"}});
        let (pods, how, wait) = (self.api::<Pod>(), PostParams::default(), Wait::new("a call to the webhook"));
        while !*was_called.borrow() {
            let answer = pods.create_subresource::<_, Value>("eviction", "no-such-pod", &how, &eviction).await;
            wait.pause(format!("{answer:?}")).await;
        }
        let api_server_log = self.access.dir.join("api-server.log");
        Webhook { configurations: Api::all(self.client()), name, address, api_server_log, replicas, _service: service }
    }
}

impl Webhook {
    /// The command line of one more replica behind the Service, for [`Tidegate::run`] only.
    pub fn served_by(&self, tidegate: &Tidegate) -> Tidegate {
        self.served_with(tidegate, &Pki::shared().server())
    }

    /// The same with a certificate of your own. The API server trusts [`Pki::shared`].
    pub fn served_with(&self, tidegate: &Tidegate, identity: &Identity) -> Tidegate {
        let address = free_address();
        self.replicas.send_modify(|replicas| replicas.push(address));
        (tidegate.clone())
            .args(["--guard", &address.to_string()])
            .args(["--guard-cert-file".as_ref(), identity.cert_file.as_os_str()])
            .args(["--guard-key-file".as_ref(), identity.key_file.as_os_str()])
    }

    /// Sends no more reviews to the replica that came first.
    pub fn pass_over_first_replica(&self) {
        self.replicas.send_modify(|replicas| _ = replicas.remove(0));
    }

    /// The name of its ValidatingWebhookConfiguration.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The API server's log line for each call that got no answer, and so was allowed. The first are from before any
    /// replica served.
    pub fn failed_calls(&self) -> Vec<String> {
        let (log, url) = (fs::read_to_string(&self.api_server_log).unwrap_or_default(), format!("//{}/", self.address));
        log.lines().filter(|line| line.contains("failing open") && line.contains(&url)).map(Into::into).collect()
    }

    /// Deletes its ValidatingWebhookConfiguration, as `helm uninstall` does.
    pub async fn unregister(&self) {
        self.configurations.delete(&self.name, &DeleteParams::default()).await.expect("delete a webhook");
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- calls to the webhook that failed open ----\n{}", self.failed_calls().join("\n"));
        }
    }
}

fn configuration(name: &str, namespace: &str, address: SocketAddr) -> Value {
    let entry = |name: &str, operation: &str, resource: &str| {
        json!({
            "name": name,
            "clientConfig": {
                "url": format!("https://{address}/guard"),
                "caBundle": BASE64_STANDARD.encode(Pki::shared().ca_pem()),
            },
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "admissionReviewVersions": ["v1"],
            "failurePolicy": "Ignore",
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": 5,
        })
    };
    let mut deletions = entry("deletions.guard.tidegate.dev", "DELETE", "pods");
    deletions["objectSelector"] = json!({"matchLabels": {"tidegate/guard": "true"}});
    deletions["matchConditions"] =
        json!([{"name": "controllers-and-dry-runs", "expression": format!("{CONTROLLERS} || {DRY_RUNS}")}]);
    let mut of_new_pods = entry("new-pods.guard.tidegate.dev", "DELETE", "pods");
    of_new_pods["objectSelector"] =
        json!({"matchExpressions": [{"key": "tidegate/guard", "operator": "DoesNotExist"}]});
    of_new_pods["matchConditions"] = json!([{"name": "controllers", "expression": CONTROLLERS}]);
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [deletions, entry("evictions.guard.tidegate.dev", "CREATE", "pods/eviction"), of_new_pods],
    })
}

/// Gives each connection to the first replica that takes it: a Service that learns of a death at once.
async fn serve(listener: TcpListener, replicas: watch::Receiver<Vec<SocketAddr>>, called: watch::Sender<bool>) {
    let mut connections = JoinSet::new();
    while let Ok((caller, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        called.send_replace(true);
        connections.spawn(forward(caller, replicas.borrow().clone()));
    }
}

async fn forward(mut caller: TcpStream, replicas: Vec<SocketAddr>) -> std::io::Result<()> {
    let mut replica = TcpStream::connect(replicas.as_slice()).await?;
    caller.set_nodelay(true)?;
    replica.set_nodelay(true)?;
    copy_bidirectional(&mut caller, &mut replica).await.map(drop)
}
