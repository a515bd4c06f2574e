//! PromQL for what an HPA asks of a metrics adapter.

use tidegate_core::Rule;

use crate::address;
use crate::field::Field;
use crate::translation::Translation;

/// The query without the curly quotes that a web page gave it.
pub fn straightened(query: &str, to: &mut Translation) -> String {
    let straight = query.replace(['“', '”', '„'], "\"").replace(['‘', '’'], "'");
    if straight != query {
        to.note("the curly quotes in a query were made straight");
    }
    straight
}

/// A Prometheus's address. Options in it are left out, since they may hold a secret.
pub fn server<'a>(field: &Field<'a>, to: &mut Translation) -> Option<&'a str> {
    if field.text().and_then(address::parse).is_some_and(|url| url.query().is_some()) {
        to.cannot_carry(field, "its options are left out; add them to the source's URL");
    }
    field.text()
}

/// The query that an adapter with no renaming would run. It is a sum, since the HPA adds up a metric's series.
pub fn guess(kind: &str, name: &str, selector: &Field, body: &Field, rule: &Rule) -> Result<String, String> {
    if name.starts_with(|c: char| c.is_ascii_digit())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c))
    {
        return Err("its name is not that of a Prometheus metric".to_owned());
    }
    let mut matchers = Vec::new();
    if let Some(namespace) = &rule.namespace
        && kind != "external"
    {
        matchers.push(matcher("namespace", "=", namespace));
    }
    if kind == "pods" {
        matchers.push(matcher("pod", "=~", &format!("{}-.*", literal(&rule.name))));
    } else if kind == "object" {
        let object = body.any(&["describedObject", "target"]);
        object.get("apiVersion").mark_read();
        matchers.push(matcher(&object.get("kind").required()?.to_lowercase(), "=", object.get("name").required()?));
    }
    for (label, value) in selector.get("matchLabels").entries() {
        matchers.push(matcher(label, "=", value.text().unwrap_or_default()));
    }
    for expression in selector.get("matchExpressions").items() {
        let values: Vec<String> =
            expression.get("values").items().filter_map(|value| value.text()).map(literal).collect();
        let operator = match expression.get("operator").required()? {
            "In" => "=~",
            "NotIn" => "!~",
            "Exists" => "!=",
            "DoesNotExist" => "=",
            _ => return Err(format!("{} has an unknown operator", expression.path)),
        };
        matchers.push(matcher(expression.get("key").required()?, operator, &values.join("|")));
    }
    Ok(if matchers.is_empty() { format!("sum({name})") } else { format!("sum({name}{{{}}})", matchers.join(",")) })
}

fn matcher(label: &str, operator: &str, value: &str) -> String {
    let label = label.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{label}{operator}\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

/// A Kubernetes name or label value as a regular expression. The dot is the only special character that those allow.
fn literal(text: &str) -> String {
    text.replace('.', "\\.")
}
