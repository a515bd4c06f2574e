//! The `postgresql` and `mysql` triggers. The SQL goes into the source's configuration, and the rule names it as a queue.

use tidegate_connect::encode;
use tidegate_core::rule::QueueRule;

use super::trigger::{Counting, Setting, Trigger};
use crate::address;
use crate::sources::{Kind, Need};
use crate::translation::Translation;

pub fn postgres(trigger: &mut Trigger, to: &mut Translation) -> Result<Counting, String> {
    let has_connection = trigger.read_secret(&["connection"]);
    let parts = ["userName", "host", "port", "dbName"].map(|name| trigger.overridable(name));
    // KEDA insists on a mode, so one that cannot be seen is taken for the strictest.
    let given_mode = trigger.overridable("sslmode").given();
    let mode = if has_connection { None } else { given_mode };
    match mode {
        Some("require") => trigger.remark("sslmode=require verifies the certificate here, so it may need a ca_file"),
        None if !has_connection => trigger.remark("write the sslmode that KEDA had"),
        _ => {}
    }
    let url = url(trigger, Kind::Postgres, parts, has_connection);
    let need = Need::new(Kind::Postgres, format!("{url}?sslmode={}", encode(mode.unwrap_or("verify-full"))));
    add(trigger, need, ["targetQueryValue", "activationTargetQueryValue"], to)
}

pub fn mysql(trigger: &mut Trigger, to: &mut Translation) -> Result<Counting, String> {
    let has_connection = trigger.read_secret(&["connectionString"]);
    let parts = ["username", "host", "port", "dbName"].map(|name| trigger.setting(&[name]));
    // Only a whole connection string can ask KEDA for TLS.
    let options = if has_connection { "?ssl-mode=verify_identity" } else { "" };
    let need = Need::new(Kind::MySql, url(trigger, Kind::MySql, parts, has_connection) + options);
    add(trigger, need, ["queryValue", "activationQueryValue"], to)
}

/// A whole connection string takes the place of the parts.
fn url(trigger: &mut Trigger, kind: Kind, parts: [Setting; 4], has_connection: bool) -> String {
    let [user, host, port, database] = if has_connection { [Setting::Absent; 4] } else { parts };
    trigger.read_secret(&["password"]);
    if has_connection {
        trigger.remark("write that connection's own options, also those for TLS");
    }
    match host.given() {
        Some(host) => trigger.tell_apart_by(host),
        None => trigger.excuse_missing_authentication(),
    }
    let usual_port = if kind == Kind::Postgres { "5432" } else { "3306" };
    let unknown_port = if port.exists() { "PORT" } else { usual_port };
    format!(
        "{}://{}@{}:{}/{}",
        kind.name(),
        user.given().map_or("USER".to_owned(), encode),
        host.given().and_then(address::hosts).unwrap_or("HOST".to_owned()),
        port.given().and_then(address::hosts).unwrap_or(unknown_port.to_owned()),
        database.given().map_or("DATABASE".to_owned(), encode),
    )
}

fn add(
    trigger: &mut Trigger,
    need: Need,
    [threshold, activation]: [&str; 2],
    to: &mut Translation,
) -> Result<Counting, String> {
    let (sql, threshold) =
        (trigger.metadata.get("query").required()?, trigger.metadata.get(threshold).required_quantity()?);
    let (kind, counting) = (trigger.kind()?, trigger.counting(activation, None)?);
    let namespace = to.rule.namespace.as_ref().map(|namespace| format!("{namespace}-")).unwrap_or_default();
    let name = format!("{namespace}{}-{}", to.rule.name, to.rule.queues.len() + 1);
    let (source, name) = to.sources.add_query(trigger.describe(need), name, sql);
    to.add_queue(QueueRule { source: Some(source), kind, ..QueueRule::named(name, threshold) });
    Ok(counting)
}
