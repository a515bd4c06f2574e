//! Readiness probes: `exec`, `httpGet` and `tcpSocket`.

use std::net::Ipv4Addr;
use std::process::Command;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerPort, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::runtime::Background;
use crate::{Process, http};

/// A probe that is being run.
pub(super) struct Readiness {
    passing: watch::Receiver<bool>,
    _prober: Background,
}

impl Readiness {
    pub(super) fn start(probe: Probe, exec: Option<Command>, ip: Ipv4Addr, ports: Vec<ContainerPort>) -> Self {
        let (verdict, passing) = watch::channel(false);
        // The API server has filled in every default but that of the delay.
        let seconds = |field: Option<i32>| Duration::from_secs(field.unwrap_or(0).unsigned_abs().into());
        let prober = Background::spawn(async move {
            sleep(seconds(probe.initial_delay_seconds)).await;
            let mut contrary = 0;
            loop {
                let attempt = timeout(seconds(probe.timeout_seconds), attempt(&probe, exec.as_ref(), ip, &ports));
                let passed = attempt.await.unwrap_or(false);
                contrary = if passed == *verdict.borrow() { 0 } else { contrary + 1 };
                if Some(contrary) >= if passed { probe.success_threshold } else { probe.failure_threshold } {
                    verdict.send_replace(passed);
                    contrary = 0;
                }
                sleep(seconds(probe.period_seconds)).await;
            }
        });
        Self { passing, _prober: prober }
    }

    pub(super) fn passes(&self) -> bool {
        *self.passing.borrow()
    }
}

async fn attempt(probe: &Probe, exec: Option<&Command>, ip: Ipv4Addr, ports: &[ContainerPort]) -> bool {
    let address = |port: &IntOrString| match port {
        IntOrString::Int(number) => format!("{ip}:{number}"),
        IntOrString::String(name) => {
            let named = ports.iter().find(|port| port.name.as_ref() == Some(name));
            format!("{ip}:{}", named.map_or(0, |port| port.container_port))
        }
    };
    if let Some(command) = exec {
        Process::spawn_logging_to("probe", command, "/dev/null".as_ref()).wait().await.success()
    } else if let Some(get) = &probe.http_get {
        let url = format!("http://{}{}", address(&get.port), get.path.as_deref().unwrap_or("/"));
        http().get(url).send().await.is_ok_and(|response| response.status().as_u16() < 400)
    } else if let Some(socket) = &probe.tcp_socket {
        TcpStream::connect(address(&socket.port)).await.is_ok()
    } else {
        false
    }
}
