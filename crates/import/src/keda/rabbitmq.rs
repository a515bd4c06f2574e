//! The `rabbitmq` trigger: a queue's length, or a rate of messages.

use tidegate_connect::encode;
use tidegate_core::Name;
use tidegate_core::rule::{Combine, Count, Empty, Measure, Query, QueueRule, QueueSelector};
use url::Url;

use super::trigger::{Counting, Setting, Trigger};
use crate::address;
use crate::sources::{Kind, Need};
use crate::translation::Translation;

const DEFAULT_LENGTH: f64 = 20.0;
/// A threshold at which any real queue asks for one pod.
const ONE_POD: f64 = 1e9;
/// The options of an AMQP URL that only tune a client.
const TUNING: [&str; 3] = ["heartbeat", "connection_timeout", "channel_max"];

pub fn translate(trigger: &mut Trigger, to: &mut Translation) -> Result<Counting, String> {
    let metadata = trigger.metadata.clone();
    let rate = match metadata.get("mode").text().map(str::to_ascii_lowercase).as_deref() {
        None | Some("queuelength") => None,
        Some("messagerate") => Some("publish_rate"),
        Some("delivergetrate") => Some("deliver_rate"),
        Some(_) => return Err("only the modes QueueLength, MessageRate and DeliverGetRate have counterparts".into()),
    };
    let name = metadata.get("queueName").required()?;
    let threshold = metadata.any(&["value", "queueLength"]).quantity()?.unwrap_or(DEFAULT_LENGTH);
    let (mut selector, mut combine) = (QueueSelector::Name(name.into()), None);
    let operation = metadata.get("operation").text();
    if metadata.get("useRegex").switch()? == Some(true) {
        selector = QueueSelector::Pattern(glob(name).ok_or("its regular expression has no equal as a glob")?);
        combine = Some(match operation {
            None | Some("sum") => Combine::Sum,
            Some("max") if rate.is_none() => Combine::Max,
            Some(_) => return Err("its operation on the queues that fit a pattern has no counterpart".into()),
        });
    } else if rate.is_some() && name.contains(['*', '?']) {
        return Err("in a rate, the * or ? in its queue's name would make it a pattern".into());
    }
    let ready_only = metadata.get("excludeUnacknowledged").switch()? == Some(true);
    let count = if ready_only { Count::Ready } else { Count::All };
    let (kind, counting) = (trigger.kind()?, trigger.counting("activationValue", combine)?);
    to.drop(&metadata.get("timeout"), "Tidegate has its own deadlines");
    metadata.get("pageSize").mark_read();

    let (need, over_http) = source(trigger, to)?;
    let source = Some(to.sources.name(need));
    let queue = QueueRule { selector, source: source.clone(), count, ..QueueRule::named(name, threshold) };
    let Some(rate) = rate else {
        if !over_http && !ready_only {
            to.note("unacknowledged messages now count too; over AMQP, KEDA saw only the ready ones");
        }
        to.add_queue(QueueRule { kind, ..queue });
        return Ok(counting);
    };

    let (QueueSelector::Name(queues) | QueueSelector::Pattern(queues)) = &queue.selector;
    let query = Query { source, text: format!("{rate}:{queues}").into(), empty: Empty::Unknown };
    to.add_metric(trigger.field.get("name").text().unwrap_or(rate), Measure::Query { query, kind, threshold });
    if rate == "publish_rate" && to.rule.min == 0 {
        to.note(format!("{queues} is also a queue of the rule, so that its messages keep one pod, as under KEDA"));
        to.add_queue(QueueRule { threshold: Some(ONE_POD), ..queue });
    }
    Ok(Counting { combine: None, ..counting })
}

/// Also tells whether KEDA is known to have used the management API.
fn source(trigger: &mut Trigger, to: &mut Translation) -> Result<(Need, bool), String> {
    let host = trigger.setting(&["host"]);
    let url = host.given().and_then(address::parse);
    let vhost = match trigger.setting(&["vhostName"]) {
        Setting::Given(vhost) => Some(encode(vhost)),
        Setting::Elsewhere => Some("VHOST".to_owned()),
        Setting::Absent => None,
    };
    let is_http = |scheme: &str| scheme.starts_with("http");
    let protocol = trigger.setting(&["protocol"]).given();
    let over_http = protocol.or(url.as_ref().map(Url::scheme)).is_some_and(is_http);
    let has_user = trigger.read_secret(&["username"]);
    trigger.read_secret(&["password"]);
    // The URL's scheme alone decides on TLS, for KEDA too.
    trigger.setting(&["tls"]);
    let certificates = trigger.certificates()?;
    let has_client_certificate = certificates.iter().any(|(key, _)| *key == "cert_file");
    let has_password = has_user || url.as_ref().is_some_and(|url| url.password().is_some());
    if has_client_certificate && !has_password && !over_http {
        let lack = "Tidegate cannot log in to RabbitMQ with a certificate alone, and needs a user and a password";
        match url {
            Some(_) => to.observe(format!("{}: {lack}", trigger.field.path)),
            None => trigger.remark(lack),
        }
    }
    if host.given().is_none() {
        trigger.excuse_missing_authentication();
    }

    let written = match &url {
        Some(url) if is_http(url.scheme()) => {
            trigger.remark("KEDA used only the management API, so check the AMQP host and port");
            beside_management(url, vhost)
        }
        Some(url) => {
            let in_url = || url.path().strip_prefix('/').unwrap_or_default().replace('/', "%2F");
            format!("{}://USER@{}/{}", url.scheme(), address::host_and_port(url), vhost.unwrap_or_else(in_url))
        }
        None => {
            trigger.remark("write amqp:// and port 5672 if it has no TLS; an http(s):// URL goes in ?management=");
            format!("amqps://USER@HOST:5671/{}", vhost.as_deref().unwrap_or("VHOST"))
        }
    };
    if url.is_some_and(|url| url.query_pairs().any(|(option, _)| !TUNING.contains(&&*option))) {
        to.cannot_carry(&trigger.metadata.get("host"), "its options may be about TLS or the login, and are left out");
    }
    let has_tls = written.starts_with("amqps:");
    let mut need = Need::new(Kind::RabbitMq, written);
    if has_tls {
        need.keys.extend(certificates);
    }
    need.secrets.extend(host.given().map(str::to_owned));
    Ok((trigger.describe(need), over_http))
}

/// KEDA takes the last part of the path for the vhost, and what comes before it for the API's prefix.
fn beside_management(url: &Url, vhost: Option<String>) -> String {
    let (prefix, in_url) = url.path().rsplit_once('/').unwrap_or_default();
    let (scheme, port) = if url.scheme() == "https" { ("amqps", 5671) } else { ("amqp", 5672) };
    let (host, vhost) = (url.host_str().unwrap_or_default(), vhost.as_deref().unwrap_or(in_url));
    let prefix = prefix.trim_end_matches('/').replace('%', "%25").replace('&', "%26").replace(';', "%3B");
    let management = format!("{}://{}{prefix}", url.scheme(), address::host_and_port(url));
    format!("{scheme}://USER@{host}:{port}/{vhost}?management={management}")
}

/// The glob that fits the same names as a regular expression, which RabbitMQ looks for anywhere in a name.
fn glob(expression: &str) -> Option<Name> {
    let (start, rest) = expression.strip_prefix('^').map_or(("*", expression), |rest| ("", rest));
    let (end, rest) = rest.strip_suffix('$').map_or(("*", rest), |rest| ("", rest));
    let mut glob = start.to_owned();
    let mut characters = rest.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '.' if characters.next_if_eq(&'*').is_some() => glob.push('*'),
            '.' if characters.next_if_eq(&'+').is_some() => glob.push_str("?*"),
            '.' => glob.push('?'),
            '\\' => glob.push(characters.next().filter(|escaped| ".-/_".contains(*escaped))?),
            _ if "^$*+?()[]{}|".contains(character) => return None,
            _ => glob.push(character),
        }
    }
    Some((glob + end).replace("**", "*").into())
}
