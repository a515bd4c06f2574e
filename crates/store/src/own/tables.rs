//! Which column of Tidegate's tables holds which key of a rule. Reading, writing and messages all go by this.

use tidegate_formats::draft::{Origin, Subject};

use self::Type::{Integer, Real, Text};

#[derive(Clone, Copy)]
pub enum Type {
    Text,
    Integer,
    Real,
}

pub struct Table {
    pub name: &'static str,
    /// The key of a rule that its rows fill, if they belong to a consumer.
    pub list: Option<&'static str>,
    /// Each column, the key that it holds, and its type.
    pub columns: &'static [(&'static str, &'static str, Type)],
}

/// What comes before [`Table::columns`] in a row that belongs to a consumer.
pub const OWNER_COLUMNS: [&str; 3] = ["id", "namespace", "consumer"];

pub const CONSUMERS: Table = Table {
    name: "tidegate_consumers",
    list: None,
    columns: &[
        ("namespace", "namespace", Text),
        ("name", "name", Text),
        ("min_pods", "min", Integer),
        ("max_pods", "max", Integer),
        ("mode", "mode", Text),
        ("target_api_version", "target.apiVersion", Text),
        ("target_kind", "target.kind", Text),
        ("target_name", "target.name", Text),
        ("workers", "workers", Text),
        ("wait", "wait", Text),
        ("combine", "combine", Text),
        ("spare", "spare", Integer),
        ("activate_above", "activate_above", Real),
        ("rounding", "rounding", Text),
        ("scale_up_window", "scale_up.window", Text),
        ("scale_up_cooldown", "scale_up.cooldown", Text),
        ("scale_up_step", "scale_up.step", Integer),
        ("scale_down_window", "scale_down.window", Text),
        ("scale_down_cooldown", "scale_down.cooldown", Text),
        ("scale_down_step", "scale_down.step", Integer),
        ("drain_timeout", "drain.timeout", Text),
        ("drain_then", "drain.then", Text),
        ("protect_after", "protect.after", Text),
        ("on_unknown_replicas", "on_unknown.replicas", Integer),
        ("on_unknown_after", "on_unknown.after", Text),
        ("priority", "priority", Integer),
        ("weight", "weight", Real),
        ("guard", "guard", Text),
        ("active", "active", Text),
        ("forecast", "forecast", Text),
    ],
};

pub const PARTS: [Table; 5] = [
    Table {
        name: "tidegate_queues",
        list: Some("queues"),
        columns: &[
            ("name", "name", Text),
            ("pattern", "pattern", Text),
            ("source", "source", Text),
            ("threshold", "threshold", Real),
            ("share", "share", Real),
            ("count", "count", Text),
            ("consumer_group", "group", Text),
            ("offset_reset", "offset_reset", Text),
            ("if_empty", "empty", Text),
            ("kind", "kind", Text),
            ("exclude_patterns", "exclude", Text),
        ],
    },
    Table {
        name: "tidegate_metrics",
        list: Some("metrics"),
        columns: &[
            ("name", "name", Text),
            ("source", "source", Text),
            ("query", "query", Text),
            ("kind", "kind", Text),
            ("threshold", "threshold", Real),
            ("if_empty", "empty", Text),
            ("cpu_percent", "cpu_percent", Real),
            ("memory_percent", "memory_percent", Real),
            ("memory", "memory", Text),
            ("container", "container", Text),
            ("cpu", "cpu", Text),
        ],
    },
    Table {
        name: "tidegate_brakes",
        list: Some("brakes"),
        columns: &[
            ("name", "name", Text),
            ("source", "source", Text),
            ("query", "query", Text),
            ("if_empty", "empty", Text),
            ("hold_above", "hold_above", Real),
            ("shed_above", "shed_above", Real),
        ],
    },
    Table {
        name: "tidegate_schedules",
        list: Some("schedules"),
        columns: &[
            ("days", "days", Text),
            ("from_time", "from", Text),
            ("to_time", "to", Text),
            ("zone", "zone", Text),
            ("min_pods", "min", Integer),
        ],
    },
    Table {
        name: "tidegate_uses",
        list: Some(USES),
        columns: &[("budget", "budget", Text), ("units", "units", Integer)],
    },
];

/// The one part of a rule that is a map and not a list.
pub const USES: &str = "uses";

pub const BUDGETS: Table =
    Table { name: "tidegate_budgets", list: None, columns: &[("name", "name", Text), ("max_units", "limit", Integer)] };

pub fn all() -> impl Iterator<Item = &'static Table> {
    [&CONSUMERS, &BUDGETS].into_iter().chain(&PARTS)
}

impl Table {
    pub fn column_names(&self) -> impl Iterator<Item = &'static str> {
        self.columns.iter().map(|(column, ..)| *column)
    }

    fn column_of(&self, key: &str) -> String {
        self.columns.iter().find(|(_, held, _)| *held == key).map_or(key, |(column, ..)| column).to_owned()
    }
}

/// A node's line is the `id` of its row.
pub struct OwnTables;

impl Origin for OwnTables {
    fn locate(&self, subject: Subject, line: u64, path: &str) -> (String, String) {
        let list = path.split(['[', '.']).next();
        match (subject, PARTS.iter().find(|table| table.list == list)) {
            (Subject::Budget, _) => (BUDGETS.name.to_owned(), BUDGETS.column_of(path)),
            (Subject::Consumer, None) => (CONSUMERS.name.to_owned(), CONSUMERS.column_of(path)),
            (Subject::Consumer, Some(table)) => {
                let key = path.split_once("].").map_or("", |(_, key)| key);
                (format!("{}, id {line}", table.name), table.column_of(key))
            }
        }
    }
}
