//! Rules into rows. A rule is always replaced whole, inside the caller's transaction.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tidegate_core::Rule;
use tidegate_core::rule::Budget;
use tidegate_formats::print;

use super::added_columns::Missing;
use super::tables::{BUDGETS, CONSUMERS, OWNER_COLUMNS, PARTS, Table, Type, USES};
use crate::Error;
use crate::connection::{Parameter, ROWS_PER_STATEMENT, Session};

/// Consumers are named by their `namespace` and `name` cells, exactly as those are stored.
#[derive(Default)]
pub struct Writes {
    pub delete_consumers: Vec<(String, String)>,
    pub delete_budgets: Vec<String>,
    pub insert_consumers: Vec<Rule>,
    pub insert_budgets: Vec<Budget>,
}

impl Writes {
    pub async fn run(&self, session: &mut Session, missing: &Missing) -> Result<(), Error> {
        self.delete(session).await?;
        let budgets: Vec<_> =
            self.insert_budgets.iter().map(|budget| cells(BUDGETS.columns, &print::budget(budget))).collect();
        session.insert(BUDGETS.name, &BUDGETS.column_names().collect::<Vec<_>>(), &budgets).await?;
        for batch in self.insert_consumers.chunks(ROWS_PER_STATEMENT) {
            insert_consumers(session, missing, batch).await?;
        }
        Ok(())
    }

    async fn delete(&self, session: &mut Session) -> Result<(), Error> {
        let deleted = self.delete_consumers.iter().map(|(namespace, name)| (&**namespace, &**name));
        // Orphaned rows are deleted too, or a new consumer with their name would inherit them.
        let inserted = self.insert_consumers.iter().map(|rule| (rule.namespace.as_deref().unwrap_or(""), &*rule.name));
        let mut by_namespace = BTreeMap::<&str, Vec<Parameter>>::new();
        for (namespace, name) in deleted.chain(inserted) {
            by_namespace.entry(namespace).or_default().push(name.into());
        }
        for (namespace, names) in by_namespace {
            for names in names.chunks(ROWS_PER_STATEMENT) {
                let (marks, parameters) = (vec!["?"; names.len()].join(", "), [&[namespace.into()], names].concat());
                for table in PARTS.iter().chain([&CONSUMERS]) {
                    let column = if table.list.is_some() { "consumer" } else { "name" };
                    let sql = format!("DELETE FROM {} WHERE namespace = ? AND {column} IN ({marks})", table.name);
                    session.execute(sql, &parameters).await?;
                }
            }
        }
        for name in &self.delete_budgets {
            session.execute(format!("DELETE FROM {} WHERE name = ?", BUDGETS.name), &[name.as_str().into()]).await?;
        }
        Ok(())
    }
}

async fn insert_consumers(session: &mut Session, missing: &Missing, rules: &[Rule]) -> Result<(), Error> {
    let mut printed: Vec<Value> = rules.iter().map(print::rule).collect();
    for (json, rule) in printed.iter_mut().zip(rules) {
        json["namespace"] = rule.namespace.as_deref().unwrap_or("").into();
        json[USES] = rule.uses.iter().map(|(budget, units)| json!({"budget": budget, "units": units})).collect();
    }
    let columns = present_columns(&CONSUMERS, missing);
    let rows: Vec<_> = printed.iter().map(|rule| cells(&columns, rule)).collect();
    session.insert(CONSUMERS.name, &columns.iter().map(|(name, ..)| *name).collect::<Vec<_>>(), &rows).await?;
    for table in &PARTS {
        let columns = present_columns(table, missing);
        let mut rows = Vec::new();
        for rule in &printed {
            let owner = ["namespace", "name"].map(|key| parameter(&rule[key], Type::Text));
            let parts = table.list.and_then(|list| rule[list].as_array()).into_iter().flatten();
            rows.extend(parts.map(|part| [&owner[..], &cells(&columns, part)].concat()));
        }
        let names: Vec<&str> =
            OWNER_COLUMNS[1..].iter().copied().chain(columns.iter().map(|(name, ..)| *name)).collect();
        session.insert(table.name, &names, &rows).await?;
    }
    Ok(())
}

fn present_columns(table: &Table, missing: &Missing) -> Vec<(&'static str, &'static str, Type)> {
    table.columns.iter().copied().filter(|(name, ..)| !missing.contains(table.name, name)).collect()
}

fn cells(columns: &[(&str, &str, Type)], json: &Value) -> Vec<Parameter> {
    let at = |path: &str| path.split('.').fold(json, |json, key| &json[key]);
    columns.iter().map(|(_, path, kind)| parameter(at(path), *kind)).collect()
}

fn parameter(value: &Value, kind: Type) -> Parameter {
    match (kind, value) {
        (Type::Integer, _) => Parameter::Integer(value.as_i64()),
        (Type::Real, _) => Parameter::Real(value.as_f64()),
        (Type::Text, Value::Null) => Parameter::Text(None),
        (Type::Text, Value::String(text)) => text.as_str().into(),
        (Type::Text, Value::Array(names)) => {
            Parameter::Text(Some(names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(",")))
        }
        (Type::Text, nested) => Parameter::Text(Some(print::inline(nested))),
    }
}
