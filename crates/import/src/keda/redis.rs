//! The triggers for Redis lists and streams, on one server, under Sentinel or in a cluster.

use std::iter;

use tidegate_connect::encode;
use tidegate_core::rule::{Count, QueueRule};
use tidegate_frameworks::Sighting;

use super::trigger::{Counting, Setting, Trigger};
use crate::address;
use crate::sources::{Kind, Need};
use crate::translation::Translation;

const DEFAULT_LENGTH: f64 = 5.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Servers {
    One,
    Sentinel,
    Cluster,
}

pub fn list(trigger: &mut Trigger, servers: Servers, to: &mut Translation) -> Result<Counting, String> {
    let name = trigger.metadata.get("listName").required()?;
    let threshold = trigger.metadata.get("listLength").quantity()?.unwrap_or(DEFAULT_LENGTH);
    let (kind, counting) = (trigger.kind()?, trigger.counting("activationListLength", None)?);
    let source = Some(to.sources.name(source(trigger, servers, "list")?));
    let better = match Sighting::of(name) {
        Some(seen) => {
            let (title, options, queue) = (seen.framework.title, seen.url_options(), seen.queue);
            format!("if it is {title}'s, use `?{options}` and the queue {queue:?}")
        }
        None => "for a Celery queue use layout=celery".to_owned(),
    };
    to.note(format!("a Redis list shows only waiting items; {better}, and remove `count: ready`"));
    to.add_queue(QueueRule { source, kind, count: Count::Ready, ..QueueRule::named(name, threshold) });
    Ok(counting)
}

pub fn stream(trigger: &mut Trigger, servers: Servers, to: &mut Translation) -> Result<Counting, String> {
    let metadata = trigger.metadata.clone();
    let name = metadata.get("stream").required()?;
    let group = metadata.get("consumerGroup").text().ok_or("with no consumerGroup it counts a stream's length")?;
    let (lag, pending) = (metadata.get("lagCount").quantity()?, metadata.get("pendingEntriesCount").quantity()?);
    let threshold = lag.filter(|lag| *lag > 0.0).or(pending).unwrap_or(DEFAULT_LENGTH);
    to.drop(&metadata.get("streamLength"), "KEDA ignores it beside a consumerGroup");
    let (kind, counting) = (trigger.kind()?, trigger.counting("activationLagCount", None)?);
    let source = Some(to.sources.name(source(trigger, servers, "stream")?));
    to.note("a stream's work is now its group's lag plus its pending entries; KEDA counted one of the two");
    to.add_queue(QueueRule { source, kind, group: Some(group.into()), ..QueueRule::named(name, threshold) });
    Ok(counting)
}

fn source(trigger: &mut Trigger, servers: Servers, layout: &str) -> Result<Need, String> {
    let has_tls = has_tls(trigger)?;
    let known_hosts = hosts(trigger);
    if known_hosts.is_none() {
        trigger.excuse_missing_authentication();
    }
    let hosts = known_hosts.unwrap_or(if servers == Servers::Sentinel { "HOST:26379" } else { "HOST:6379" }.to_owned());
    let user = if trigger.read_secret(&["username"]) { "USER@" } else { "" };
    trigger.read_secret(&["password"]);
    let certificates = trigger.certificates()?;
    let mut keys = if has_tls { certificates } else { Vec::new() };
    let database = trigger.metadata.get("databaseIndex").count()?.unwrap_or(0);

    let secure = if has_tls { "s" } else { "" };
    let url = match servers {
        Servers::One => {
            let first = hosts.split(',').next().unwrap_or_default();
            format!("redis{secure}://{user}{first}/{database}?layout={layout}")
        }
        Servers::Cluster => format!("redis{secure}+cluster://{user}{hosts}?layout={layout}"),
        Servers::Sentinel => {
            let urls: Vec<_> =
                hosts.split(',').map(|host| format!("sentinel{secure}://{user}{host}/{database}")).collect();
            let master = trigger.setting(&["sentinelMaster"]).given().map_or("MASTER".to_owned(), encode);
            let login =
                if trigger.read_secret(&["sentinelUsername"]) { "&sentinel_username=SENTINEL_USER" } else { "" };
            if trigger.read_secret(&["sentinelPassword"]) {
                keys.push(("sentinel_password_file", "SENTINEL_PASSWORD_FILE".to_owned()));
            }
            format!("{}?master_name={master}&layout={layout}{login}", urls.join(";"))
        }
    };
    let mut need = Need::new(Kind::Redis, url);
    need.keys.extend(keys);
    Ok(trigger.describe(need))
}

/// What cannot be seen is taken to turn TLS on, so that a wrong guess sends no password in the clear.
fn has_tls(trigger: &mut Trigger) -> Result<bool, String> {
    let (enabled, tls) = (trigger.metadata.get("enableTLS").switch()?, trigger.setting(&["tls"]));
    let is_hidden = tls == Setting::Elsewhere || (enabled.is_none() && trigger.lacks_its_authentication());
    if is_hidden {
        trigger.remark("unless its TriggerAuthentication has tls: enable, write the scheme that has no TLS");
    }
    Ok(is_hidden || enabled == Some(true) || tls == Setting::Given("enable"))
}

/// Each with its port, and with commas between.
fn hosts(trigger: &mut Trigger) -> Option<String> {
    let addresses = trigger.setting(&["address", "addresses"]);
    let (hosts, ports) = (trigger.setting(&["host", "hosts"]), trigger.setting(&["port", "ports"]));
    let written = match (addresses, ports) {
        (Setting::Given(addresses), _) => addresses.to_owned(),
        (Setting::Elsewhere, _) => return None,
        (Setting::Absent, ports) => {
            let unstated = if ports.exists() { "PORT" } else { "6379" };
            let ports = ports.given().into_iter().flat_map(|ports| ports.split(',')).chain(iter::repeat(unstated));
            let pairs: Vec<_> =
                hosts.given()?.split(',').zip(ports).map(|(host, port)| format!("{host}:{port}")).collect();
            pairs.join(",")
        }
    };
    trigger.tell_apart_by(&written);
    address::hosts(&written)
}
