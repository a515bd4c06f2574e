//! Prometheus, scraping an exporter of its own once a second.

use std::fs;
use std::net::SocketAddr;

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{Exporter, Launch, Options, Server};
use crate::network::http_builder;
use crate::scratch::write;
use crate::wait::Wait;
use crate::{Pki, Tls, Tool, free_address, scratch_dir};

pub struct Prometheus {
    server: Server,
    exporter: Exporter,
    tls: Tls,
    client: reqwest::Client,
}

impl Prometheus {
    /// Tests that share it keep apart by the names of their series.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Prometheus> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await
    }

    pub async fn start() -> Self {
        Self::start_with(Options::default()).await
    }

    /// The configuration ends in `scrape_configs`, so lines from [`job`](Self::job) add targets. With TLS there is no
    /// plain port.
    pub async fn start_with(options: Options) -> Self {
        let (dir, address, exporter) = (scratch_dir("prometheus"), free_address(), Exporter::start());
        let own_job = Self::job("exporter", exporter.address(), "/metrics");
        let config = format!("global: {{scrape_interval: 1s}}\nscrape_configs:\n{own_job}");
        let web = format!(
            "tls_server_config: {{cert_file: $CERT, key_file: $KEY, client_ca_file: $CA, client_auth_type: {}}}",
            if options.tls == Tls::Mutual { "RequireAndVerifyClientCert" } else { "VerifyClientCertIfGiven" }
        );
        write(&dir, "prometheus.yml", options.render(&config, ""));
        write(&dir, "web.yml", Options::tls(options.tls).render("", &web));

        let mut command = Tool::Prometheus.command("prometheus");
        command.arg(format!("--web.listen-address={address}")).arg("--web.config.file=web.yml");
        let ready = "Server is ready to receive web requests";
        let server = Launch { name: "prometheus", command, dir, address, ready, stop: Signal::TERM }.start().await;
        Self { server, exporter, tls: options.tls, client: client_with_certificate() }
    }

    /// A line for [`Options::config`] that scrapes `path` at `target`.
    pub fn job(name: &str, target: SocketAddr, path: &str) -> String {
        format!("- {}", json!({"job_name": name, "metrics_path": path, "static_configs": [{"targets": [target]}]}))
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    pub fn exporter(&self) -> &Exporter {
        &self.exporter
    }

    /// `http://…` or `https://…`.
    fn base_url(&self) -> String {
        format!("{}://{}", if self.tls == Tls::Off { "http" } else { "https" }, self.server.address())
    }

    /// The URL for Tidegate.
    pub fn url(&self) -> String {
        format!("prometheus+{}", self.base_url())
    }

    /// Sets a series on the exporter, and waits until queries see the value.
    pub async fn set(&self, series: &str, value: f64) {
        self.exporter.set(series, value);
        let wait = Wait::new(series);
        loop {
            match self.query(series).await[..] {
                [seen] if seen == value || (seen.is_nan() && value.is_nan()) => return,
                ref seen => wait.pause(format!("{seen:?}")).await,
            }
        }
    }

    /// The values that an instant query gives.
    pub async fn query(&self, query: &str) -> Vec<f64> {
        let request = self.client.post(self.base_url() + "/api/v1/query").form(&[("query", query)]);
        let reply: Value = request.send().await.expect("reach Prometheus").json().await.expect("read a reply");
        let series = reply["data"]["result"].as_array().unwrap_or_else(|| panic!("{query} gave {reply}"));
        series.iter().filter_map(|series| series["value"][1].as_str()?.parse().ok()).collect()
    }
}

fn client_with_certificate() -> reqwest::Client {
    let identity = Pki::shared().client("lab");
    let pem = [identity.cert_file, identity.key_file].map(|file| fs::read(file).expect("read a certificate")).concat();
    let identity = reqwest::Identity::from_pem(&pem).expect("parse a certificate");
    http_builder().identity(identity).build().expect("build an HTTP client")
}
