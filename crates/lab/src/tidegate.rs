//! The `tidegate` binary, run as a user would run it but cut off from the user's own settings.

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::tools::without_proxy;
use crate::wait::Wait;
use crate::{Namespace, PATIENCE, Process, free_address, http, scratch_dir};

/// A command line that is yet to be run. It has a folder of its own, and no cluster until it is given one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Tidegate {
    binary: PathBuf,
    dir: PathBuf,
    arguments: Vec<OsString>,
    variables: Vec<(String, OsString)>,
}

/// What a command printed, and how it ended.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output, if the command succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "tidegate failed:\n{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

/// A running `tidegate run`.
pub struct Controller {
    process: Process,
    address: SocketAddr,
}

impl Tidegate {
    /// In a test of the binary's crate, `binary` is `env!("CARGO_BIN_EXE_tidegate")`.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let dir = scratch_dir("tidegate");
        let nowhere = dir.join("no-kubeconfig");
        Self { binary: binary.into(), dir, arguments: Vec::new(), variables: Vec::new() }.env("KUBECONFIG", nowhere)
    }

    /// For a benchmark: the binary that `TIDEGATE_LAB_BINARY` names, or else `built`.
    pub fn measured(built: &str) -> Self {
        Self::new(std::env::var_os("TIDEGATE_LAB_BINARY").unwrap_or(built.into()))
    }

    /// The same command line for another binary, such as the last release.
    pub fn binary(self, binary: impl Into<PathBuf>) -> Self {
        Self { binary: binary.into(), ..self }
    }

    /// Gives it the namespace's kubeconfig.
    pub fn namespace(self, namespace: &Namespace) -> Self {
        self.env("KUBECONFIG", namespace.kubeconfig())
    }

    /// Adds arguments, which go after those of [`output`](Self::output) or [`run`](Self::run).
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    /// Its working folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Creates or replaces a file in its working folder, in one step.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let (draft, path) = (crate::scratch::write(&self.dir, ".draft", contents), self.dir.join(name));
        std::fs::rename(draft, &path).expect("replace a file");
        path
    }

    /// The command with these arguments first, for what the other calls do not cover.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        for (name, _) in std::env::vars_os() {
            if ["TIDEGATE_", "KUBERNETES_", "AWS_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        without_proxy(&mut command);
        command.env("HOME", &self.dir).envs(self.variables.iter().cloned()).current_dir(&self.dir);
        command.args(arguments).args(&self.arguments);
        command
    }

    /// Runs a command such as `["plan", "-o", "json"]` to its end.
    pub async fn output(&self, arguments: &[&str]) -> Output {
        let mut command = tokio::process::Command::from(self.command(arguments));
        let output = tokio::time::timeout(PATIENCE, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
        let output = output.expect("tidegate ends in time").expect("start tidegate");
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Output { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Starts `tidegate run` on a free port, and waits until it answers there.
    pub async fn run(&self) -> Controller {
        let address = free_address();
        let process = Process::spawn("tidegate", &self.command(&["run", "--listen", &address.to_string()]));
        let controller = Controller { process, address };
        controller.wait_for("/healthz").await;
        controller
    }
}

impl Controller {
    /// Its log, its signals and its use of the machine.
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// The dashboard's address.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The body of a page such as `/metrics`, which must answer with success.
    pub async fn get(&self, path: &str) -> String {
        self.try_get(path).await.unwrap_or_else(|error| panic!("cannot get {path}: {error}"))
    }

    pub async fn wait_until_ready(&self) {
        self.wait_for("/readyz").await;
    }

    async fn wait_for(&self, path: &str) {
        let wait = Wait::new(path);
        while let Err(error) = self.try_get(path).await {
            assert_eq!(self.process.exit_status(), None, "tidegate ended");
            wait.pause(error.to_string()).await;
        }
    }

    async fn try_get(&self, path: &str) -> reqwest::Result<String> {
        http().get(self.url() + path).send().await?.error_for_status()?.text().await
    }
}
