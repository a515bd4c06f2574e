//! The `prometheus` trigger.

use std::collections::BTreeMap;

use tidegate_connect::{encode, may_secure};
use tidegate_core::rule::{Empty, Measure, Query};

use super::trigger::{Counting, HttpLogin, Trigger};
use crate::field::Field;
use crate::hpa::promql;
use crate::sources::{Need, quoted};
use crate::translation::Translation;

/// The only headers whose values are printed. Any other may be a credential.
const TENANT_HEADERS: [&str; 4] = ["x-scope-orgid", "thanos-tenant", "accountid", "projectid"];
/// A parameter with one of these in its name has its value left out.
const SECRET_WORDS: [&str; 7] = ["token", "key", "secret", "pass", "pwd", "sig", "cred"];
/// The source sets these itself, or takes them for its own.
const RESERVED_PARAMETERS: [&str; 3] = ["query", "time", "queue_query"];

pub fn translate(trigger: &mut Trigger, to: &mut Translation) -> Result<Counting, String> {
    let metadata = trigger.metadata.clone();
    let threshold = metadata.get("threshold").required_quantity()?;
    let text = promql::straightened(metadata.get("query").required()?, to).into();
    let ignores_null = metadata.get("ignoreNullValues").switch()?.unwrap_or(true);
    let empty = if ignores_null { Empty::ZeroWithNan } else { Empty::Unknown };
    let (kind, counting) = (trigger.kind()?, trigger.counting("activationThreshold", None)?);
    to.drop(&metadata.get("timeout"), "Tidegate has its own deadlines");

    let need = source(trigger, to)?;
    let query = Query { source: Some(to.sources.name(need)), text, empty };
    let name = trigger.field.get("name").or(metadata.get("metricName")).text().unwrap_or("prometheus");
    to.add_metric(name, Measure::Query { query, kind, threshold });
    Ok(counting)
}

fn source(trigger: &mut Trigger, to: &mut Translation) -> Result<Need, String> {
    let modes: Vec<&str> = match trigger.setting(&["authModes", "authMode"]).given() {
        Some(modes) => {
            trigger.excuse_missing_authentication();
            modes.split(',').map(str::trim).collect()
        }
        None => Vec::new(),
    };
    if modes.iter().any(|mode| !["basic", "bearer", "tls", "custom"].contains(mode)) {
        to.observe(format!(
            "{}: only the authModes basic, bearer, tls and custom have counterparts",
            trigger.field.path
        ));
    }
    let HttpLogin { has_user, mut keys } = trigger.http_login(&modes, &["bearerToken", "token"])?;
    let headers = headers(trigger, modes.contains(&"custom"))?;
    if !headers.is_empty() {
        keys.insert("headers", format!("{{{}}}", headers.join(", ")));
    }
    let parameters = parameters(trigger, to)?;
    let server = promql::server(&trigger.metadata.get("serverAddress"), to);
    let mut need = Need::prometheus(server, has_user, &parameters);
    need.keys = keys;
    Ok(trigger.describe(need))
}

/// Each as an entry of a YAML map.
fn headers(trigger: &mut Trigger, has_custom_login: bool) -> Result<Vec<String>, String> {
    let mut written = pairs(&trigger.metadata.get("customHeaders"))?;
    // What KEDA had before customHeaders.
    written.extend(trigger.metadata.get("cortexOrgID").text().map(|tenant| ("X-Scope-OrgID", tenant)));
    let mut headers = Vec::new();
    for (name, value) in written {
        let is_shown = TENANT_HEADERS.contains(&&*name.to_ascii_lowercase());
        if !is_shown {
            trigger.remark(format!("the value of {name} is in the trigger's customHeaders"));
            trigger.tell_apart_by(value);
        }
        headers.push(format!("{}: {}", quoted(name), quoted(if is_shown { value } else { "VALUE" })));
    }
    let custom_login = ["customAuthHeader", "customAuthValue"].map(|name| trigger.read_secret(&[name]));
    if has_custom_login || custom_login.contains(&true) {
        headers.push("HEADER: VALUE".to_owned());
    }
    Ok(headers)
}

/// Each as an option of a URL.
fn parameters(trigger: &mut Trigger, to: &mut Translation) -> Result<Vec<String>, String> {
    let field = trigger.metadata.get("queryParameters");
    let namespace = trigger.metadata.get("namespace").text().map(|namespace| ("namespace", namespace));
    let mut parameters = Vec::new();
    for (name, value) in namespace.into_iter().chain(pairs(&field)?) {
        if name == "timeout" {
            to.drop(&field, "its `timeout`, since Tidegate has its own deadlines");
        } else if RESERVED_PARAMETERS.contains(&name) || may_secure(name) {
            to.cannot_carry(&field, &format!("Tidegate does not send a parameter called {name}"));
            trigger.tell_apart_by(value);
        } else if may_be_secret(name) {
            trigger.remark(format!("the value of {name} is in the trigger's queryParameters"));
            trigger.tell_apart_by(value);
            parameters.push(format!("{}=VALUE", encode(name)));
        } else {
            parameters.push(format!("{}={}", encode(name), encode(value)));
        }
    }
    Ok(parameters)
}

pub fn may_be_secret(parameter: &str) -> bool {
    SECRET_WORDS.iter().any(|word| parameter.to_ascii_lowercase().contains(word))
}

/// Reads `a=1,b=2`.
fn pairs<'a>(field: &Field<'a>) -> Result<BTreeMap<&'a str, &'a str>, String> {
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.[]".contains(&byte));
    let entries = field.text().into_iter().flat_map(|text| text.split(','));
    let pairs = entries.map(|entry| {
        let (name, value) = entry.split_once('=')?;
        is_name(name.trim()).then_some((name.trim(), value.trim()))
    });
    pairs.collect::<Option<_>>().ok_or_else(|| format!("{} is not a list of NAME=VALUE", field.path))
}
