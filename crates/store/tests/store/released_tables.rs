//! Tables as the first release made them, which its replicas and ours share during an upgrade and after a rollback.

use futures::future::join_all;
use sqlx::{Connection, Executor, MySqlConnection, PgConnection};
use tidegate_core::rule::MetricKind;
use tidegate_core::{ConsumerId, RuleSet, Time};
use tidegate_lab::{MySql, PASSWORD, Postgres, USER, eventually};
use tidegate_store::{Address, HistoryRow, Setting, Store};

use crate::{Database, THREE_CONSUMERS, apply, clean, context, load, next, rules};

const EVERY_KEY: &str = include_str!("../../../../examples/every-key.yaml");
const HOLD_THE_TABLE: &str = "BEGIN; SELECT * FROM tidegate_consumers";
const ADD_THE_COLUMNS: &str = "ALTER TABLE tidegate_consumers ADD COLUMN guard TEXT; \
    ALTER TABLE tidegate_consumers ADD COLUMN active TEXT; ALTER TABLE tidegate_consumers ADD COLUMN forecast TEXT; \
    ALTER TABLE tidegate_queues ADD COLUMN kind TEXT; \
    ALTER TABLE tidegate_queues ADD COLUMN exclude_patterns TEXT; ALTER TABLE tidegate_metrics ADD COLUMN cpu TEXT";

on_every_database!(
    they_open_whole_and_take_later_keys_with_no_new_version,
    several_replicas_may_bring_them_up_to_date_at_once,
);

/// Fills the database as that release would have, and returns the rules in it.
async fn fill(database: &Database) -> RuleSet {
    apply(&database.own(), "consumers: []").await.unwrap();
    database.execute(include_str!("every_key.sql")).await;
    let released = "ALTER TABLE tidegate_consumers DROP COLUMN guard;
                    ALTER TABLE tidegate_consumers DROP COLUMN active;
                    ALTER TABLE tidegate_consumers DROP COLUMN forecast;
                    ALTER TABLE tidegate_queues DROP COLUMN kind;
                    ALTER TABLE tidegate_queues DROP COLUMN exclude_patterns;
                    DELETE FROM tidegate_metrics WHERE cpu IS NOT NULL;
                    ALTER TABLE tidegate_metrics DROP COLUMN cpu;
                    UPDATE tidegate_consumers SET workers = '{http: {port: admin, path: /internal/drain}}'
                        WHERE name = 'enricher';
                    UPDATE tidegate_consumers
                        SET workers = '{celery: {source: default, nodes: [\"index@{pod}\", \"bulk@{pod}\"]}}'
                        WHERE name = 'indexer';
                    INSERT INTO tidegate_history (time_ms, namespace, name, from_pods, to_pods, reasons, sentence)
                        VALUES (1000, 'search', 'indexer', 1, 2, 'demand', 'wants 2')";
    database.execute(released).await;
    let mut stored = rules(EVERY_KEY);
    stored.consumers.iter_mut().for_each(|rule| (rule.worker_container, rule.guard) = (None, None));
    let enricher = &mut stored.consumers[1];
    (enricher.active, enricher.queues[0].kind) = (None, MetricKind::Total);
    enricher.metrics.pop();
    stored.consumers[2].queues[1].exclude.clear();
    stored.consumers[2].forecast = false;
    stored
}

fn indexer() -> ConsumerId {
    ConsumerId { namespace: "search".into(), name: "indexer".into() }
}

async fn they_open_whole_and_take_later_keys_with_no_new_version(database: Database) {
    let (store, stored) = (database.own(), fill(&database).await);
    assert_eq!(load(&store).await, stored);
    let mut feed = store.watch(context());
    assert_eq!(clean(next(&mut feed).await), stored);
    let change = HistoryRow {
        time: Time::from_millis(1000),
        consumer: indexer(),
        from: 1,
        to: 2,
        reasons: vec!["demand".into()],
        sentence: "wants 2".into(),
    };
    assert_eq!(store.history().unwrap().latest(9).await.unwrap(), [change]);

    database.execute("UPDATE tidegate_consumers SET guard = 'true' WHERE name = 'mailer'").await;
    assert_eq!(clean(next(&mut feed).await).consumers[0].guard, Some(Default::default()));

    apply(&store, EVERY_KEY).await.unwrap();
    let max = Setting::Key { path: "max", value: "21".into() };
    store.editor().unwrap().set(&indexer(), &[max], &context()).await.unwrap();
    assert_eq!(load(&store).await, rules(&EVERY_KEY.replace("max: 20", "max: 21")));

    // An older replica refuses a later version. This insert fails if there is one.
    database.execute("INSERT INTO tidegate_schema (version) VALUES (2)").await;
}

async fn several_replicas_may_bring_them_up_to_date_at_once(database: Database) {
    fill(&database).await;
    let mut feeds = [(); 3].map(|()| database.own().watch(context()));
    join_all([(); 3].map(async |()| apply(&database.own(), EVERY_KEY).await.unwrap())).await;
    for feed in &mut feeds {
        assert_eq!(clean(next(feed).await).consumers.len(), 3);
    }
    assert_eq!(load(&database.own()).await, rules(EVERY_KEY));
}

#[tokio::test]
async fn no_reader_is_ended_as_deadlocked_while_mysql_adds_the_columns() {
    let database = Database::Server(MySql::shared().await.database().await);
    fill(&database).await;
    let keep_reading = async |()| {
        let store = database.own();
        loop {
            assert_eq!(load(&store).await.consumers.len(), 3);
        }
    };
    let store = database.own();
    tokio::select! {
        applied = apply(&store, EVERY_KEY) => drop(applied.unwrap()),
        _ = join_all([(); 8].map(keep_reading)) => {}
    }
}

/// All but the later keys works on tables that cannot be altered.
async fn only_later_keys_are_refused(store: &Store, stored: &RuleSet) {
    assert_eq!(clean(next(&mut store.watch(context())).await), *stored);
    let refusal = apply(store, EVERY_KEY).await.unwrap_err().to_string();
    assert!(refusal.ends_with(&format!("owner run `{ADD_THE_COLUMNS}`")), "{refusal}");
    assert_eq!(load(store).await, *stored);
    apply(store, THREE_CONSUMERS).await.unwrap();
    assert_eq!(load(store).await.consumers.len(), 6);
}

#[tokio::test]
async fn a_user_who_may_not_alter_them_goes_on() {
    let (postgres, mysql) = (Postgres::shared().await.database().await, MySql::shared().await.database().await);
    let mysql_tables = format!("{}.*", mysql.name());
    for (server, with, tables) in
        [(postgres, "LOGIN PASSWORD", "ALL TABLES IN SCHEMA public"), (mysql, "IDENTIFIED BY", &*mysql_tables)]
    {
        let database = Database::Server(server);
        let stored = fill(&database).await;
        let grants =
            format!("CREATE USER editor {with} '{PASSWORD}'; GRANT SELECT, INSERT, DELETE ON {tables} TO editor");
        database.execute(&grants).await;
        let url = database.url().replace(&format!("//{USER}:"), "//editor:");
        let store = Store::database(Address::parse(&url).unwrap());
        only_later_keys_are_refused(&store, &stored).await;

        for keys in [
            "queues: [{name: q, threshold: 1}], active: {min: 1}",
            "queues: [{name: q, threshold: 1, kind: level}]",
            "queues: [{pattern: q*, exclude: qq, threshold: 1}]",
            "metrics: [{name: cpu, cpu: 1}]",
        ] {
            let refusal =
                apply(&store, &format!("consumers: [{{name: a, min: 0, max: 1, {keys}}}]")).await.unwrap_err();
            assert!(refusal.to_string().contains("cannot add a column"), "{refusal}");
        }

        database.execute(ADD_THE_COLUMNS).await;
        apply(&store, EVERY_KEY).await.unwrap();
    }
}

#[tokio::test]
async fn a_backup_that_holds_the_table_holds_up_only_later_keys_in_postgres() {
    let database = Database::Server(Postgres::shared().await.database().await);
    let stored = fill(&database).await;
    let mut backup = PgConnection::connect(&database.url()).await.unwrap();
    backup.execute(HOLD_THE_TABLE).await.unwrap();
    only_later_keys_are_refused(&database.own(), &stored).await;
    backup.close().await.unwrap();
    apply(&database.own(), EVERY_KEY).await.unwrap();
}

#[tokio::test]
async fn a_backup_that_holds_the_table_holds_up_only_later_keys_in_mysql() {
    let database = Database::Server(MySql::shared().await.database().await);
    let stored = fill(&database).await;
    let mut backup = MySqlConnection::connect(&database.url()).await.unwrap();
    backup.execute(HOLD_THE_TABLE).await.unwrap();
    only_later_keys_are_refused(&database.own(), &stored).await;
    backup.close().await.unwrap();
    apply(&database.own(), EVERY_KEY).await.unwrap();
}

#[tokio::test]
async fn a_migration_that_is_cut_off_in_mysql_is_finished_by_the_next() {
    let database = Database::Server(MySql::shared().await.database().await);
    fill(&database).await;
    let mut other = MySqlConnection::connect(&database.url()).await.unwrap();
    other.execute(HOLD_THE_TABLE).await.unwrap();
    let altering = "SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE '%metadata lock'";
    let is_under_way = async || other.fetch_optional(altering).await.unwrap().is_some();
    let keep_trying = async {
        loop {
            apply(&database.own(), EVERY_KEY).await.unwrap_err();
        }
    };
    tokio::select! {
        () = eventually("the table's change to begin", is_under_way) => {}
        () = keep_trying => {}
    }
    other.close().await.unwrap();
    apply(&database.own(), EVERY_KEY).await.unwrap();
    assert_eq!(load(&database.own()).await, rules(EVERY_KEY));

    // What a first start leaves that is cut off before its last table.
    let halfway = "DROP TABLE tidegate_history; DELETE FROM tidegate_schema;
                   ALTER TABLE tidegate_consumers DROP COLUMN guard";
    database.execute(halfway).await;
    apply(&database.own(), EVERY_KEY).await.unwrap();
    assert_eq!(load(&database.own()).await, rules(EVERY_KEY));
    assert_eq!(database.own().history().unwrap().latest(1).await.unwrap(), []);
}
