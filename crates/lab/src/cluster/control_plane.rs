//! The control plane's processes and their flags.

use std::path::Path;

use rustix::process::Signal;

use super::{Access, ClusterOptions, ControllerManager, audit, client, real_node};
use crate::pki::new_key;
use crate::scratch::write;
use crate::servers::Launch;
use crate::wait::Wait;
use crate::{Identity, Pki, Server, Tool, free_address, scratch_dir};

pub(super) struct ControlPlane {
    pub access: Access,
    pub api_server: Server,
    pub front_proxy: Identity,
    pub controller_manager: Option<ControllerManager>,
    _etcd: Server,
}

impl ControlPlane {
    pub(super) async fn start(options: &ClusterOptions, real_node: bool) -> Self {
        let dir = scratch_dir("kubernetes");
        let (address, services) = if real_node {
            ((real_node::ADDRESS, 443).into(), real_node::SERVICES)
        } else {
            (free_address(), "127.200.0.0/16")
        };
        let etcd = start_etcd(&dir).await;

        let token = uuid::Uuid::new_v4().to_string();
        let access = Access::new(format!("https://{address}"), &dir, &token, real_node);
        write(&dir, "tokens.csv", format!("{token},admin,admin,system:masters\n"));
        let signing_key = new_key();
        write(&dir, "accounts.key", signing_key.serialize_pem());
        write(&dir, "accounts.pub", signing_key.public_key_pem());
        write(&dir, "audit.yaml", audit::POLICY);
        let serving = Pki::shared().server_for(&["localhost", "127.0.0.1", &address.ip().to_string()]);
        let proxy_authority = Pki::generate();
        let front_proxy = proxy_authority.client("front-proxy");

        let mut command = Tool::Kubernetes.command("kube-apiserver");
        command
            .arg(format!("--etcd-servers=http://{}", etcd.address()))
            .args([format!("--bind-address={}", address.ip()), format!("--advertise-address={}", address.ip())])
            .arg(format!("--secure-port={}", address.port()))
            .args([flag("tls-cert-file", &serving.cert_file), flag("tls-private-key-file", &serving.key_file)])
            .args(["--endpoint-reconciler-type=none", &format!("--service-cluster-ip-range={services}")])
            .args(["--service-account-key-file=accounts.pub", "--service-account-signing-key-file=accounts.key"])
            .arg("--service-account-issuer=https://kubernetes.default.svc")
            .args(["--token-auth-file=tokens.csv", "--authorization-mode=RBAC"])
            .args(["--disable-admission-plugins=TaintNodesByCondition", "--kubelet-preferred-address-types=InternalIP"])
            .args(["--shutdown-watch-termination-grace-period=1s", "--shutdown-send-retry-after"])
            .args(["--audit-policy-file=audit.yaml", "--audit-log-maxsize=0"])
            .arg(format!("--audit-log-path={}", audit::LOG))
            // API aggregation, which metrics.k8s.io and its kin need.
            .arg(flag("client-ca-file", Pki::shared().ca_file()))
            .arg(flag("requestheader-client-ca-file", proxy_authority.ca_file()))
            .arg(flag("proxy-client-cert-file", &front_proxy.cert_file))
            .arg(flag("proxy-client-key-file", &front_proxy.key_file))
            .args(["--requestheader-allowed-names=front-proxy", "--requestheader-username-headers=X-Remote-User"])
            .arg("--requestheader-group-headers=X-Remote-Group")
            .arg("--requestheader-extra-headers-prefix=X-Remote-Extra-")
            .env("GOGC", "400");
        if real_node && !options.hpa {
            // There is no kube-proxy, so the API server calls a webhook's Service at one of its pods' addresses.
            // That rules out the ExternalName Service through which an HPA reads its metrics here.
            command.arg("--enable-aggregator-routing");
        }
        let ready = "Serving securely";
        let api_server = Launch { name: "api-server", command, dir, address, ready, stop: Signal::TERM }.start().await;
        wait_until_ready(&access.admin_kubeconfig).await;

        let controller_manager =
            if options.api_only { None } else { Some(ControllerManager::start(&access, options).await) };
        Self { access, api_server, front_proxy, controller_manager, _etcd: etcd }
    }
}

async fn start_etcd(dir: &Path) -> Server {
    let (address, peer) = (free_address(), free_address());
    let mut command = Tool::Kubernetes.command("etcd");
    command
        .args(["listen-client-urls", "advertise-client-urls"].map(|name| format!("--{name}=http://{address}")))
        .args(["listen-peer-urls", "initial-advertise-peer-urls"].map(|name| format!("--{name}=http://{peer}")))
        .arg(format!("--initial-cluster=default=http://{peer}"))
        .args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--logger=zap",
            "--heartbeat-interval=50",
            "--election-timeout=250",
        ])
        // Without progress notices from etcd 3.4, a watch that gives no resourceVersion fails with 504.
        .env("ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL", "1s");
    let ready = "serving client traffic";
    Launch { name: "etcd", command, dir: dir.into(), address, ready, stop: Signal::TERM }.start().await
}

pub(super) async fn wait_until_ready(kubeconfig: &Path) {
    let (client, wait) = (client(kubeconfig).await, Wait::new("the API server"));
    let request = || http::Request::get("/readyz").body(Vec::new()).expect("build a request");
    while let Err(error) = client.request_text(request()).await {
        wait.pause(error.to_string()).await;
    }
}

pub(super) fn flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}
