//! The columns that tables of earlier releases lack.
//!
//! Adding them does not raise the schema's version, which those releases would refuse, so their replicas go on through an
//! upgrade and after a rollback. Only a rule with such a key needs one, so a user who may not alter tables goes on too.

use tidegate_core::Rule;
use tidegate_core::rule::{Measure, MetricKind, MetricRule, ResourceTarget};

use crate::Error;
use crate::address::Dialect;
use crate::connection::{Database, Session};

/// Every reader queues behind a change of a table that waits for its lock, as it does during a backup.
const LOCK_WAIT_SECONDS: u32 = 2;

struct Column {
    table: &'static str,
    name: &'static str,
    /// One statement, on its last line, so that MySQL cannot leave it half done.
    migration: &'static str,
    is_needed_by: fn(&Rule) -> bool,
}

/// In the order in which readers lock the tables.
static COLUMNS: [Column; 6] = [
    Column {
        table: "tidegate_consumers",
        name: "guard",
        migration: include_str!("../../migrations/0002_guard.sql"),
        is_needed_by: |rule| rule.guard.is_some(),
    },
    Column {
        table: "tidegate_consumers",
        name: "active",
        migration: include_str!("../../migrations/0003_active.sql"),
        is_needed_by: |rule| rule.active.is_some(),
    },
    Column {
        table: "tidegate_consumers",
        name: "forecast",
        migration: include_str!("../../migrations/0007_forecast.sql"),
        is_needed_by: |rule| rule.forecast,
    },
    Column {
        table: "tidegate_queues",
        name: "kind",
        migration: include_str!("../../migrations/0004_queue_kind.sql"),
        is_needed_by: |rule| rule.queues.iter().any(|queue| queue.kind != MetricKind::Total),
    },
    Column {
        table: "tidegate_queues",
        name: "exclude_patterns",
        migration: include_str!("../../migrations/0006_exclude.sql"),
        is_needed_by: |rule| rule.queues.iter().any(|queue| !queue.exclude.is_empty()),
    },
    Column {
        table: "tidegate_metrics",
        name: "cpu",
        migration: include_str!("../../migrations/0005_cpu.sql"),
        is_needed_by: |rule| rule.metrics.iter().any(measures_cores),
    },
];

fn measures_cores(metric: &MetricRule) -> bool {
    matches!(metric.measure, Measure::Resource { target: ResourceTarget::CpuCores(_), .. })
}

/// Those that one database lacks.
pub struct Missing(Vec<&'static Column>);

impl Missing {
    pub async fn find(session: &mut Session) -> Result<Self, Error> {
        let mut missing = Vec::new();
        for column in &COLUMNS {
            let (table, name) = (column.table, column.name);
            let sql = match session.dialect() {
                Dialect::Sqlite => format!("SELECT name FROM pragma_table_info('{table}') WHERE name = '{name}'"),
                Dialect::Postgres => format!(
                    "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass('{table}') AND attname = '{name}'"
                ),
                Dialect::MySql => format!("SHOW COLUMNS FROM {table} LIKE '{name}'"),
            };
            if session.value(sql).await?.is_empty() {
                missing.push(column);
            }
        }
        Ok(Self(missing))
    }

    pub fn contains(&self, table: &str, name: &str) -> bool {
        self.0.iter().any(|column| column.table == table && column.name == name)
    }

    pub fn is_needed_by(&self, rule: &Rule) -> bool {
        self.0.iter().any(|column| (column.is_needed_by)(rule))
    }
}

/// It has a session of its own, since a failure ends that.
pub async fn add(database: &Database) -> Result<(), Error> {
    let mut session = database.session().await?;
    if Missing::find(&mut session).await?.0.is_empty() {
        return Ok(());
    }
    session.begin_writing().await?;
    let Missing(missing) = Missing::find(&mut session).await?;
    for (done, Column { migration, .. }) in missing.iter().enumerate() {
        let (sql, left) = match session.dialect() {
            Dialect::Sqlite => ((*migration).to_owned(), &missing[..]),
            Dialect::Postgres => {
                (format!("SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'; {migration}"), &missing[..])
            }
            // Only MySQL does not roll back the columns that were added before a failure.
            Dialect::MySql => (
                format!("SET lock_wait_timeout = {LOCK_WAIT_SECONDS}; {migration}; SET lock_wait_timeout = DEFAULT"),
                &missing[done..],
            ),
        };
        session.execute(sql, &[]).await.map_err(|error| explained(error, left))?;
    }
    session.commit().await
}

fn explained(error: Error, missing: &[&Column]) -> Error {
    let Error::Query { database, cause } = error else { return error };
    let statements: Vec<&str> = missing.iter().filter_map(|column| column.migration.lines().next_back()).collect();
    let statements = statements.join("; ");
    let cause = format!("cannot add a column: {cause}; try again, or have the tables' owner run `{statements}`");
    Error::Query { database, cause }
}
