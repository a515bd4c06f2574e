//! A real Kubernetes control plane: etcd, the API server and the controller manager.

mod audit;
mod control_plane;
mod namespace;
mod workload;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::json;
use tokio::sync::OnceCell;

pub use self::audit::ApiRequest;
use self::control_plane::ControlPlane;
pub use self::namespace::Namespace;
pub use self::workload::{IMAGE, Workload};
use crate::network::install_crypto;
use crate::scratch::write;
use crate::{Identity, Pki, Server, Tool, unique_name};

/// How to set up a private cluster.
#[derive(Clone, Debug, Default)]
pub struct ClusterOptions {
    /// Runs the HorizontalPodAutoscaler controller.
    pub hpa: bool,
    /// Runs no controller at all: a Deployment then gets no status and no pods, and thousands of them cost little.
    pub api_only: bool,
    /// More flags for the API server.
    pub api_server_flags: Vec<String>,
    /// More flags for the controller manager, such as `--horizontal-pod-autoscaler-sync-period=1s`.
    pub controller_flags: Vec<String>,
}

pub struct Cluster {
    control_plane: ControlPlane,
}

impl Cluster {
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Cluster> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await
    }

    pub async fn start() -> Self {
        Self::start_with(ClusterOptions::default()).await
    }

    pub async fn start_with(options: ClusterOptions) -> Self {
        Self { control_plane: ControlPlane::start(&options).await }
    }

    /// The API server.
    pub fn server(&self) -> &Server {
        &self.control_plane.api_server
    }

    /// Waits until the API server has all its parts running, which after a restart is later than it listens.
    pub async fn wait_until_ready(&self) {
        control_plane::wait_until_ready(self.kubeconfig()).await;
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.control_plane.access.admin_kubeconfig
    }

    /// The administrator's client, for the calling runtime.
    pub async fn client(&self) -> Client {
        client(self.kubeconfig()).await
    }

    /// `kubectl`, as the administrator.
    pub fn kubectl(&self) -> Command {
        self.control_plane.access.command(Tool::Kubernetes, "kubectl")
    }

    /// `helm`, as the administrator.
    pub fn helm(&self) -> Command {
        self.control_plane.access.command(Tool::Helm, "helm")
    }

    /// A new, empty namespace.
    pub async fn namespace(&self) -> Namespace {
        self.namespace_named(&unique_name("test")).await
    }

    pub async fn namespace_named(&self, name: &str) -> Namespace {
        Namespace::create(self.control_plane.access.clone(), name).await
    }

    /// The certificate that the API server shows to aggregated API servers.
    pub fn front_proxy(&self) -> &Identity {
        &self.control_plane.front_proxy
    }
}

/// What it takes to reach a cluster.
#[derive(Clone, Debug)]
struct Access {
    url: String,
    dir: PathBuf,
    admin_kubeconfig: PathBuf,
}

impl Access {
    fn new(url: String, dir: &Path, admin_token: &str) -> Self {
        let admin_kubeconfig = write_kubeconfig(dir, &url, admin_token, "default");
        Self { url, dir: dir.into(), admin_kubeconfig }
    }

    /// Has a home of its own, so that it neither reads the user's settings nor fills their caches.
    fn command(&self, tool: Tool, program: &str) -> Command {
        let mut command = tool.command(program);
        command.env("KUBECONFIG", &self.admin_kubeconfig).env("HOME", &self.dir);
        command.envs(["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"].map(|name| (name, &self.dir)));
        command
    }
}

fn write_kubeconfig(dir: &Path, url: &str, token: &str, namespace: &str) -> PathBuf {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": {"server": url, "certificate-authority": Pki::shared().ca_file()}}],
        "users": [{"name": "lab", "user": {"token": token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": namespace}}],
        "current-context": "lab",
    });
    write(dir, &unique_name("kubeconfig"), format!("{config:#}"))
}

/// A client for the cluster and user of a kubeconfig file.
pub async fn client(kubeconfig: &Path) -> Client {
    install_crypto();
    let text = fs::read_to_string(kubeconfig).expect("read a kubeconfig");
    let kubeconfig = Kubeconfig::from_yaml(&text).expect("parse a kubeconfig");
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let mut config = config.expect("load a kubeconfig");
    config.proxy_url = None;
    Client::try_from(config).expect("build a Kubernetes client")
}
