//! Reaching a database server: the shared suite and TLS. SQLite has no server to stop, and no password.

use serde_json::json;
use tidegate_core::reading::{Probe, UnknownKind};
use tidegate_lab::{MySql, Options, PASSWORD, Postgres, Server, SqlDatabase, Tls, scratch_dir};
use tidegate_sources::Config;

use crate::reader::{Reader, only_mutual_trust_gets_in};
use crate::suite::{Subject, conforms};
use crate::watch::config_in;

struct Tables<'a>(&'a Server, SqlDatabase);

impl Subject for Tables<'_> {
    fn config(&self, password: &str) -> Config {
        let queries = ["empty", "filled", "missing"].map(|name| (name, format!("SELECT count(*) FROM {name}_jobs")));
        let queries = std::collections::BTreeMap::from(queries);
        config_in(&scratch_dir("config"), json!({"url": self.1.url().replace(PASSWORD, password), "queries": queries}))
    }

    fn server(&self) -> &Server {
        self.0
    }

    async fn create(&self, queue: &str, messages: usize) {
        let rows = format!("; INSERT INTO {queue}_jobs VALUES (1)").repeat(messages);
        self.1.execute(&format!("CREATE TABLE {queue}_jobs (id INT){rows}")).await;
    }

    fn missing(&self) -> Option<UnknownKind> {
        Some(UnknownKind::Failed)
    }
}

#[tokio::test]
async fn postgres_passes_the_shared_suite() {
    let postgres = Postgres::start().await;
    conforms(&Tables(postgres.server(), postgres.database().await)).await;
}

#[tokio::test]
async fn mysql_passes_the_shared_suite() {
    let mysql = MySql::start().await;
    conforms(&Tables(mysql.server(), mysql.database().await)).await;
}

#[tokio::test]
async fn tls_verifies_both_sides_even_where_the_driver_would_not() {
    let mutual = || Options::tls(Tls::Mutual);
    let (postgres, mysql) = tokio::join!(Postgres::start_with(mutual()), MySql::start_with(mutual()));
    for (url, required) in [(postgres.database().await.url(), "require"), (mysql.database().await.url(), "required")] {
        only_mutual_trust_gets_in(json!({"url": url, "queries": {"one": "SELECT 1"}}), Probe::queue("one")).await;
        let refusal = Reader::new(&format!("{url}?sslmode={required}")).link.read(&[]).await.unwrap_err();
        assert!(refusal.contains("UnknownIssuer"), "{refusal}");
    }
}
