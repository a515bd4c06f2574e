use tidegate_core::reading::{Depth, Probe, Reading, UnknownKind};

use super::{COUNT, Database, databases, query};

#[tokio::test]
async fn a_query_serves_as_a_queue_and_as_a_metric_and_sees_new_rows() {
    for database in databases().await {
        let reader = database.reader([COUNT]);
        assert_eq!(reader.depth(Probe::queue(COUNT)).await, Depth::whole(3.0), "{database:?}");
        database.execute("INSERT INTO jobs VALUES (5)").await;
        assert_eq!(reader.one(query(COUNT)).await, Reading::Value(4.0), "{database:?}");
    }
}

#[tokio::test]
async fn any_numeric_type_is_read() {
    for database in databases().await {
        let mut types = vec![("SMALLINT", "-7"), ("BIGINT", "5000000000"), ("NUMERIC(30, 3)", "12.125")];
        types.extend([("REAL", "0.5"), ("DOUBLE PRECISION", "1e30"), ("TEXT", "'42'"), ("CHAR(5)", "'42'")]);
        if matches!(database, Database::MySql(_)) {
            types.extend([("BIGINT UNSIGNED", "18446744073709551615"), ("TINYINT", "3"), ("BIT(16)", "258")]);
        }
        let mut cases = vec![
            ("SELECT avg(id) FROM jobs WHERE id < 3;\n".to_owned(), 1.5),
            ("-- all of them\nWITH j AS (SELECT id FROM jobs) SELECT sum(id) FROM j -- seven".to_owned(), 7.0),
            ("SELECT EXISTS (SELECT 1 FROM jobs)".to_owned(), 1.0),
            ("SELECT count(*) FROM jobs WHERE 'a;?$1' LIKE 'a%'".to_owned(), 3.0),
        ];
        for (index, (kind, value)) in types.into_iter().enumerate() {
            database.execute(&format!("CREATE TABLE t{index} (v {kind}); INSERT INTO t{index} VALUES ({value})")).await;
            cases.push((format!("SELECT v FROM t{index}"), value.trim_matches('\'').parse().unwrap()));
        }
        let reader = database.reader(cases.iter().map(|(sql, _)| sql));
        for (sql, number) in cases {
            assert_eq!(reader.one(query(&sql)).await, Reading::Value(number), "{sql} on {database:?}");
        }
    }
}

#[tokio::test]
async fn null_and_no_row_are_empty_and_the_reason_gives_both_fixes() {
    let queries = ["SELECT avg(id) FROM jobs WHERE id > 9", "SELECT id FROM jobs WHERE id > 9"];
    for database in databases().await {
        for sql in queries {
            let unknown = database.reader(queries).unknown(query(sql)).await;
            assert_eq!(unknown.kind, UnknownKind::Empty, "{unknown:?}");
            assert!(unknown.detail.contains("`empty: zero`") && unknown.detail.contains("coalesce"), "{unknown:?}");
        }
    }
}

#[tokio::test]
async fn what_is_not_one_number_is_an_error_that_spoils_no_other_query() {
    let cases = [
        ("SELECT id FROM jobs", "several rows"),
        ("SELECT 1, 2", "2 columns"),
        ("SELECT lower('PRIVATE')", "not a number"),
        ("SELECT 'NaN'", "not finite"),
        ("SELECT count(*) FROM absent", "was refused"),
        ("SELEC 1", "syntax"),
    ];
    for database in databases().await {
        let reader = database.reader(cases.map(|(sql, _)| sql).into_iter().chain([COUNT]));
        for (sql, words) in cases.into_iter().chain([("SELECT count(*) FROM job", "no query is called")]) {
            let unknown = reader.unknown(query(sql)).await;
            assert!(unknown.kind == UnknownKind::Failed && unknown.detail.contains(words), "{unknown:?} {database:?}");
            assert!(!unknown.detail.contains("private"), "{unknown:?}");
            assert_eq!(reader.one(query(COUNT)).await, Reading::Value(3.0));
        }
    }
}
