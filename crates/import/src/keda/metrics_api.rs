//! The `metrics-api` trigger. The place of the number goes into the source's configuration, and the rule names it.

use tidegate_connect::encode;
use tidegate_core::rule::{Empty, Measure, Query};

use super::prometheus::may_be_secret;
use super::trigger::{Counting, HttpLogin, Trigger};
use crate::address;
use crate::sources::{Kind, Need, quoted};
use crate::translation::Translation;

pub fn translate(trigger: &mut Trigger, to: &mut Translation) -> Result<Counting, String> {
    let metadata = trigger.metadata.clone();
    if metadata.get("format").exists() && !metadata.get("format").is("json") {
        return Err("only the format json has a counterpart".into());
    }
    let pointer = pointer(metadata.get("valueLocation").required()?).ok_or(
        "its valueLocation is more than a path of names and numbers, which is all that a JSON pointer can say",
    )?;
    let threshold = metadata.get("targetValue").required_quantity()?;
    let (kind, counting) = (trigger.kind()?, trigger.counting("activationTargetValue", None)?);
    to.drop(&metadata.get("timeout"), "Tidegate has its own deadlines");
    let across_pods = metadata.get("aggregateFromKubeServiceEndpoints");
    if across_pods.switch()? == Some(true) {
        to.cannot_carry(&across_pods, "a source asks one URL");
    }
    let need = source(trigger)?;
    let namespace = to.rule.namespace.as_ref().map(|namespace| format!("{namespace}-")).unwrap_or_default();
    let name = format!("{namespace}{}-{}", to.rule.name, to.rule.metrics.len() + 1);
    let (source, text) = to.sources.add_query(need, name, &pointer);
    let query = Query { source: Some(source), text, empty: Empty::Unknown };
    to.add_metric(trigger.field.get("name").text().unwrap_or("api"), Measure::Query { query, kind, threshold });
    Ok(counting)
}

/// From a GJSON path that has no wildcard, query or modifier.
fn pointer(path: &str) -> Option<String> {
    let (mut pointer, mut characters) = (String::from("/"), path.chars());
    while let Some(character) = characters.next() {
        let literal = match character {
            '.' => {
                pointer.push('/');
                continue;
            }
            '\\' => characters.next()?,
            '*' | '?' | '#' | '@' | '|' | '!' | '[' | '{' => return None,
            plain => plain,
        };
        match literal {
            '~' => pointer.push_str("~0"),
            '/' => pointer.push_str("~1"),
            plain => pointer.push(plain),
        }
    }
    Some(pointer)
}

fn source(trigger: &mut Trigger) -> Result<Need, String> {
    let written = trigger.setting(&["url"]).given().ok_or("its url is not in its metadata; write it there")?;
    let url = address::parse(written).filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or("its url is not an HTTP address")?;
    trigger.tell_apart_by(written);
    let mut parameters = Vec::new();
    for (name, value) in url.query_pairs() {
        let value = if may_be_secret(&name) {
            trigger.remark(format!("the value of {name} is in the trigger's url"));
            "VALUE".to_owned()
        } else {
            encode(&value)
        };
        parameters.push(format!("{}={value}", encode(&name)));
    }

    let mode = trigger.setting(&["authMode"]).given().unwrap_or_default().trim();
    if !["", "apiKey", "basic", "tls", "bearer"].contains(&mode) {
        return Err("only the authModes apiKey, basic, tls and bearer have counterparts".into());
    }
    if !mode.is_empty() {
        trigger.excuse_missing_authentication();
    }
    let HttpLogin { has_user, mut keys } = trigger.http_login(&[mode], &["token"])?;
    let has_user = has_user || !url.username().is_empty();
    let (is_in_query, key_name) =
        (trigger.metadata.get("method").is("query"), trigger.metadata.get("keyParamName").text());
    match trigger.read_secret(&["apiKey"]) || mode == "apiKey" {
        true if is_in_query => parameters.push(format!("{}=VALUE", encode(key_name.unwrap_or("api_key")))),
        true => _ = keys.insert("headers", format!("{{{}: VALUE}}", quoted(key_name.unwrap_or("X-API-KEY")))),
        false => {}
    }

    let (user, separator) = (if has_user { "USER@" } else { "" }, if parameters.is_empty() { "" } else { "?" });
    let base = format!("json+{}://{user}{}{}", url.scheme(), address::host_and_port(&url), url.path());
    let mut need = Need::new(Kind::Json, format!("{base}{separator}{}", parameters.join("&")));
    need.keys = keys;
    Ok(trigger.describe(need))
}
