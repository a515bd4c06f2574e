//! Two brokers that speak Kafka's protocol, filled and read by a real client, librdkafka.
//!
//! Apache Kafka itself is in no registry that the lab installs from. librdkafka's mock cluster has several brokers,
//! transactions and faults on demand. tansu is an independent broker with real storage and its own SCRAM.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Launch, PASSWORD, Server, USER, prepare};
use crate::scratch::write;
use crate::tools::install_once;
use crate::{Pki, Process, Tls, Tool, free_address, host, scratch_dir};

const SCRIPTS: [(&str, &str); 3] = [
    ("kafka_lab.py", include_str!("../../python/kafka_lab.py")),
    ("kafka_mock.py", include_str!("../../python/kafka_mock.py")),
    ("kafka_front.py", include_str!("../../python/kafka_front.py")),
];
const TANSU_VERSION: &str = "0.6.0";

#[derive(Clone, Debug)]
pub struct KafkaOptions {
    /// Of the mock cluster. Their ids start at 1.
    pub brokers: u32,
    pub tls: Tls,
    /// Such as `SCRAM-SHA-512`.
    pub sasl: Option<&'static str>,
    /// Leaves out the listeners in front of the mock, and with them TLS, SASL, `server` and `requests`.
    pub bare: bool,
}

impl Default for KafkaOptions {
    fn default() -> Self {
        Self { brokers: 3, tls: Tls::Off, sasl: None, bare: false }
    }
}

pub struct Kafka {
    /// The client's process, which also holds the mock cluster.
    _client: Process,
    control: SocketAddr,
    dir: PathBuf,
    server: Option<Server>,
    bootstrap: String,
    options: KafkaOptions,
}

impl Kafka {
    pub async fn mock(options: KafkaOptions) -> Self {
        let mut kafka = Self::start_client(options).await;
        let ports: Vec<u16> = kafka.order(json!(["start_mock", kafka.options.brokers])).await;
        let mut addresses: Vec<_> = ports.iter().map(|&port| SocketAddr::new(host(), port)).collect();
        if !kafka.options.bare {
            addresses.fill_with(free_address);
            let pairs: Vec<_> = addresses.iter().map(SocketAddr::port).zip(ports).collect();
            for (broker, (port, _)) in (1..).zip(&pairs) {
                kafka.control("broker_set_host_port", json!([broker, host(), port])).await;
            }
            let mut command = Tool::KafkaClient.command("python");
            command.arg("kafka_front.py").args([kafka.setup(), json!(pairs)].map(|json| json.to_string()));
            let (dir, address) = (kafka.dir.clone(), addresses[0]);
            let front = Launch { name: "kafka-front", command, dir, address, ready: "listening", stop: Signal::TERM };
            kafka.server = Some(front.start().await);
        }
        kafka.connect(&addresses).await
    }

    /// The first use builds it from source, which takes about a quarter of an hour.
    pub async fn tansu(sasl: Option<&'static str>) -> Self {
        let program = install_once("tansu", TANSU_VERSION, |prefix| {
            let mut cargo = Command::new("cargo");
            cargo.args(["install", "tansu", "--version", TANSU_VERSION, "--locked", "--features", "libsql", "--debug"]);
            Process::run(cargo.arg("--root").arg(prefix).env("CARGO_PROFILE_DEV_DEBUG", "false"))
        });
        let program = program.expect("build tansu").join("bin/tansu");
        let (dir, address) = (scratch_dir("tansu"), free_address());
        let url = format!("tcp://{address}");
        let launch = |more: &[&str]| {
            let mut command = Command::new(&program);
            command.args(["broker", "--listener-url", &url, "--advertised-listener-url", &url]);
            // Its memory storage misreports the end of a log.
            command.args(["--storage-engine", "sqlite://tansu.db"]).args(more);
            Launch { name: "tansu", command, dir: dir.clone(), address, ready: "ready in", stop: Signal::TERM }
        };
        let mut server = launch(&[]).start().await;
        if let Some(mechanism) = sasl {
            let mechanism = if mechanism.ends_with("256") { "scram256" } else { "scram512" };
            let mut create = Command::new(&program);
            create.args(["user", "create", "--broker", &url, "--iterations", "4096", "--mechanism", mechanism]);
            prepare("tansu-user", create.args([USER, PASSWORD])).await;
            server.stop().await;
            server = launch(&["--authentication"]).start().await;
        }
        let kafka = Self::start_client(KafkaOptions { sasl, ..KafkaOptions::default() }).await;
        Self { server: Some(server), ..kafka }.connect(&[address]).await
    }

    async fn start_client(options: KafkaOptions) -> Self {
        let (dir, control) = (scratch_dir("kafka"), free_address());
        let [script, ..] = SCRIPTS.map(|(name, text)| write(&dir, name, text));
        write(&dir, "password", PASSWORD);
        let mut python = Tool::KafkaClient.command("python");
        let client = Process::spawn("kafka-client", python.arg(script).arg(control.port().to_string()));
        client.wait_for_log("taking orders").await;
        Self { _client: client, control, dir, server: None, bootstrap: String::new(), options }
    }

    async fn connect(mut self, brokers: &[SocketAddr]) -> Self {
        self.bootstrap = brokers.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(",");
        self.order::<()>(json!(["connect", self.bootstrap, self.setup()])).await;
        self
    }

    fn setup(&self) -> Value {
        let options = &self.options;
        let tls = (options.tls != Tls::Off).then(|| {
            let (server, client) = (Pki::shared().server(), Pki::shared().client(USER));
            json!({
                "ca": Pki::shared().ca_file(), "cert": server.cert_file, "key": server.key_file,
                "client_cert": client.cert_file, "client_key": client.key_file, "mutual": options.tls == Tls::Mutual,
            })
        });
        json!({"tls": tls, "sasl": options.sasl, "user": USER, "password_file": self.dir.join("password")})
    }

    pub fn url(&self) -> String {
        let scheme = if self.options.tls == Tls::Off { "kafka" } else { "kafkas" };
        match self.options.sasl {
            Some(mechanism) => format!("{scheme}://{USER}:{PASSWORD}@{}?sasl={mechanism}", self.bootstrap),
            None => format!("{scheme}://{}", self.bootstrap),
        }
    }

    /// tansu, or the listeners in front of the mock cluster.
    pub fn server(&self) -> &Server {
        self.server.as_ref().expect("a bare mock cluster has no process of its own")
    }

    pub async fn create_topic(&self, topic: &str, partitions: u32) {
        self.order(json!(["create_topic", topic, partitions])).await
    }

    pub async fn topics(&self) -> Vec<String> {
        self.order(json!(["topics"])).await
    }

    pub async fn produce(&self, topic: &str, partition: u32, count: u32) {
        self.order(json!(["produce", topic, partition, count])).await
    }

    /// Writes one record to each of `partitions`, in one transaction.
    pub async fn transact(&self, topic: &str, partitions: &[u32]) {
        self.order(json!(["transact", topic, partitions])).await
    }

    /// Reads records, and commits each.
    pub async fn consume(&self, group: &str, topic: &str, partition: u32, count: u32) {
        self.order(json!(["consume", group, topic, partition, count])).await
    }

    /// Sets a group's offsets on the first partitions of a topic.
    pub async fn commit(&self, group: &str, topic: &str, offsets: &[i64]) {
        self.order(json!(["commit", group, topic, offsets])).await
    }

    /// How long librdkafka takes to read the lag of one group and topic after another, and the sum that it finds.
    pub async fn time_lags(&self, readers: &[(String, String)], partitions: u32) -> (Duration, i64) {
        let (seconds, lag) = self.order(json!(["time_lags", readers, partitions])).await;
        (Duration::from_secs_f64(seconds), lag)
    }

    /// Calls `rd_kafka_mock_NAME` of `rdkafka_mock.h`, as in `control("broker_set_down", json!([2]))`.
    pub async fn control(&self, name: &str, arguments: Value) {
        self.order(json!(["control", name, arguments])).await
    }

    /// For the mock cluster's later logins.
    pub fn set_password(&self, password: &str) {
        write(&self.dir, "password", password);
    }

    /// The API key of each request that Tidegate has made of the mock cluster.
    pub fn requests(&self) -> Vec<i16> {
        self.server().process().log().lines().filter_map(|line| line.strip_prefix("request ")?.parse().ok()).collect()
    }

    async fn order<T: DeserializeOwned>(&self, order: Value) -> T {
        let mut control = TcpStream::connect(self.control).await.expect("reach the Kafka client");
        control.write_all(format!("{order}\n").as_bytes()).await.expect("send an order");
        let mut reply = Vec::new();
        control.read_to_end(&mut reply).await.expect("read the Kafka client's reply");
        let reply: Result<T, String> = serde_json::from_slice(&reply).expect("parse the Kafka client's reply");
        reply.unwrap_or_else(|error| panic!("{order} failed: {error}"))
    }
}
