//! What keeps a user's database safe from its own queries. The test's user has every right.

use futures::future::{join, join_all};
use tidegate_core::reading::Reading;
use tidegate_lab::{eventually_eq, scratch_dir};

use super::{COUNT, Database, databases, query};

#[tokio::test]
async fn no_query_can_write() {
    for database in databases().await {
        let file = scratch_dir("copy").join("copy");
        let mut writes = ["DELETE FROM jobs", "DROP TABLE jobs", "SELECT 1; COMMIT; DELETE FROM jobs; SELECT 1"]
            .map(String::from)
            .to_vec();
        match database {
            Database::Postgres(_) => {
                let body = "DELETE FROM jobs; SELECT 1";
                database.execute(&format!("CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS '{body}'")).await;
                writes.push("WITH gone AS (DELETE FROM jobs RETURNING 1) SELECT count(*) FROM gone".into());
                writes.push("SELECT wipe()".into());
            }
            Database::MySql(_) => {
                let body = "BEGIN DELETE FROM jobs; RETURN 1; END";
                database.execute(&format!("CREATE FUNCTION wipe() RETURNS INT DETERMINISTIC {body}")).await;
                writes.extend(["SET SESSION TRANSACTION READ WRITE", "SELECT wipe()"].map(String::from));
            }
            Database::Sqlite(_) => writes.push(format!("VACUUM INTO '{}'", file.display())),
        }
        let reader = database.reader(writes.iter().map(String::as_str).chain([COUNT]));
        for sql in &writes {
            let unknown = reader.unknown(query(sql)).await;
            assert!(unknown.detail.contains("was refused"), "{unknown:?} on {database:?}");
            assert_eq!(reader.one(query(COUNT)).await, Reading::Value(3.0), "{sql} on {database:?}");
        }
        assert!(!file.exists());
    }
}

#[tokio::test]
async fn slow_queries_are_stopped_by_the_server_and_blind_no_other() {
    join_all(databases().await.iter().map(slow_queries_on)).await;
}

async fn slow_queries_on(database: &Database) {
    let (endless, running) = match database {
        Database::Postgres(_) => (
            "SELECT 1 FROM pg_sleep(600)",
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'",
        ),
        Database::MySql(_) => (
            "SELECT sleep(600)",
            "SELECT count(*) FROM information_schema.processlist WHERE db = database() AND state = 'User sleep'",
        ),
        Database::Sqlite(_) => {
            ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n", COUNT)
        }
    };
    let reader = database.reader([endless, running, COUNT]);
    if matches!(database, Database::Sqlite(_)) {
        let (slow, quick) = join(reader.unknown(query(endless)), reader.one(query(COUNT))).await;
        return assert!(slow.detail.contains("stopped after 3s") && quick == Reading::Value(3.0), "{slow:?} {quick:?}");
    }
    assert_eq!(reader.one(query(running)).await, Reading::Value(0.0));
    let count_running = async || reader.one(query(running)).await;
    let slow = join_all((0..10).map(|_| reader.unknown(query(endless))));
    let (slow, ()) = join(slow, eventually_eq("the slow queries that run", Reading::Value(4.0), count_running)).await;
    assert_eq!(slow.iter().filter(|unknown| unknown.detail.contains("stopped after 3s")).count(), 4, "{slow:?}");
    assert_eq!(count_running().await, Reading::Value(0.0));
}

#[tokio::test]
async fn a_sqlite_file_that_does_not_exist_is_not_created() {
    let file = scratch_dir("sqlite").join("typo.db");
    let reader = Database::Sqlite(format!("sqlite:{}?mode=rwc", file.display())).reader([COUNT]);
    assert!(reader.link.read(&[query(COUNT)]).await.is_err() && !file.exists());
}
