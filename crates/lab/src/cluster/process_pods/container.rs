//! One container: a local process or, where there is no command to run, only a status.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{self as core, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::probe::Readiness;
use super::{CRASH, FROZEN};
use crate::tools::without_proxy;
use crate::{IMAGE, Process};

const RESTART_DELAY: Duration = Duration::from_millis(500);
const KILLED: i32 = 128 + 9;

pub(super) struct Container {
    template: Template,
    run: Run,
    restarts: u32,
    pub forced_unready: bool,
}

/// What each run of a container starts from.
struct Template {
    spec: core::Container,
    ip: Ipv4Addr,
    variables: BTreeMap<String, String>,
    log: PathBuf,
}

struct Run {
    id: String,
    started: String,
    process: Option<Process>,
    readiness: Option<Readiness>,
    frozen: bool,
    end: Option<End>,
}

struct End {
    code: i32,
    at: Instant,
    time: String,
}

impl Container {
    pub(super) fn start(pod: &Pod, spec: &core::Container, ip: Ipv4Addr, log: &Path) -> Self {
        let template = Template { spec: spec.clone(), ip, variables: variables(pod, spec, ip), log: log.into() };
        Self { run: template.start(), template, restarts: 0, forced_unready: false }
    }

    /// Obeys the lab's annotations, notices an exit, and starts again if `restart`.
    pub(super) fn advance(&mut self, annotations: &BTreeMap<String, String>, restart: bool) {
        if annotations.get(CRASH) == Some(&self.run.id) {
            self.kill();
        }
        if let Some(process) = &self.run.process {
            let frozen = annotations.contains_key(FROZEN);
            match (std::mem::replace(&mut self.run.frozen, frozen), frozen) {
                (false, true) => process.freeze(),
                (true, false) => process.thaw(),
                _ => {}
            }
            if let Some(status) = process.exit_status() {
                self.end(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)));
            }
        }
        if restart && self.run.end.as_ref().is_some_and(|end| end.at.elapsed() >= RESTART_DELAY) {
            self.run = self.template.start();
            self.restarts += 1;
        }
    }

    pub(super) fn terminate(&mut self) {
        match &self.run.process {
            Some(process) => process.terminate(),
            None => self.end(0),
        }
    }

    pub(super) fn kill(&mut self) {
        self.end(KILLED);
    }

    fn end(&mut self, code: i32) {
        self.run.end.get_or_insert_with(|| End { code, at: Instant::now(), time: now() });
        self.run.process = None;
        self.run.readiness = None;
    }

    pub(super) fn exit_code(&self) -> Option<i32> {
        self.run.end.as_ref().map(|end| end.code)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.run.end.is_none() && !self.forced_unready && self.run.readiness.as_ref().is_none_or(Readiness::passes)
    }

    /// Whether it can change without the pod changing.
    pub(super) fn needs_watching(&self) -> bool {
        self.run.process.is_some() || self.run.end.is_some()
    }

    pub(super) fn status(&self) -> Value {
        let Run { id, started, end, .. } = &self.run;
        let state = match end {
            None => json!({"running": {"startedAt": started}}),
            Some(end) => json!({"terminated": {"exitCode": end.code, "startedAt": started, "finishedAt": end.time}}),
        };
        json!({
            "name": self.template.spec.name,
            "image": self.template.spec.image,
            "imageID": "",
            "containerID": id,
            "started": end.is_none(),
            "ready": self.is_ready(),
            "restartCount": self.restarts,
            "state": state,
        })
    }
}

impl Template {
    fn start(&self) -> Run {
        // Another image's command means nothing on this machine, and must not be run on it.
        let program = self.spec.command.as_ref().filter(|_| self.spec.image.as_deref() == Some(IMAGE));
        let process = program.map(|program| {
            let words = program.iter().chain(self.spec.args.iter().flatten());
            Process::spawn_logging_to(&self.spec.name, &self.command(words), &self.log)
        });
        let probe = self.spec.readiness_probe.as_ref().filter(|_| process.is_some());
        let readiness = probe.map(|probe| {
            let exec = probe.exec.as_ref().map(|exec| self.command(exec.command.iter().flatten()));
            Readiness::start(probe.clone(), exec, self.ip, self.spec.ports.clone().unwrap_or_default())
        });
        let id = format!("process://{}", uuid::Uuid::new_v4().simple());
        Run { id, started: now(), process, readiness, frozen: false, end: None }
    }

    fn command<'a>(&self, words: impl Iterator<Item = &'a String>) -> Command {
        let mut words = words.map(|word| expand(word, &self.variables));
        let mut command = Command::new(words.next().unwrap_or_default());
        without_proxy(&mut command);
        command.args(words).envs(&self.variables);
        if let Some(dir) = &self.spec.working_dir {
            command.current_dir(dir);
        }
        command
    }
}

fn variables(pod: &Pod, spec: &core::Container, ip: Ipv4Addr) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::from([("HOSTNAME".to_owned(), pod.name_any())]);
    for variable in spec.env.iter().flatten() {
        let field = variable.value_from.as_ref().and_then(|from| from.field_ref.as_ref());
        let value = match field.map(|field| field.field_path.as_str()) {
            Some("metadata.name") => pod.name_any(),
            Some("metadata.namespace") => pod.namespace().unwrap_or_default(),
            Some("status.podIP") => ip.to_string(),
            _ => expand(variable.value.as_deref().unwrap_or_default(), &variables),
        };
        variables.insert(variable.name.clone(), value);
    }
    variables
}

/// Replaces each `$(NAME)`, as the kubelet does.
fn expand(text: &str, variables: &BTreeMap<String, String>) -> String {
    variables.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("$({name})"), value))
}

/// The present, as Kubernetes writes it.
pub(super) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
