//! A Prometheus exporter whose values a test sets.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use axum::Router;
use axum::http::StatusCode;
use tokio::sync::watch;

use crate::free_address;
use crate::network::listen;
use crate::runtime::Background;

pub struct Exporter {
    address: SocketAddr,
    page: watch::Sender<Page>,
    _listener: Background,
}

#[derive(Default)]
struct Page {
    values: BTreeMap<String, f64>,
    broken: bool,
}

impl Exporter {
    pub fn start() -> Self {
        let address = free_address();
        let listener = listen(address);
        let (page, current) = watch::channel(Page::default());
        let router = Router::new().fallback(move || std::future::ready(current.borrow().render()));
        let listener = Background::spawn(async { axum::serve(listener(), router).await.expect("serve metrics") });
        Self { address, page, _listener: listener }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Sets a series, written as Prometheus writes it: `queue_depth{queue="mail"}`.
    pub fn set(&self, series: &str, value: f64) {
        self.page.send_modify(|page| _ = page.values.insert(series.into(), value));
    }

    pub fn remove(&self, series: &str) {
        self.page.send_modify(|page| _ = page.values.remove(series));
    }

    /// Makes scrapes fail, or work again.
    pub fn set_broken(&self, broken: bool) {
        self.page.send_modify(|page| page.broken = broken);
    }
}

impl Page {
    fn render(&self) -> Result<String, StatusCode> {
        if self.broken {
            return Err(StatusCode::SERVICE_UNAVAILABLE);
        }
        Ok(self.values.iter().map(|(series, value)| format!("{series} {value}\n")).collect())
    }
}
