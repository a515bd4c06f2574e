//! The kinds of KEDA trigger that have a counterpart, with KEDA's defaults.

use tidegate_core::Name;
use tidegate_core::rule::{Count, Empty, Measure, MetricKind, OffsetReset, Query, QueueRule, QueueSelector};

use super::cron;
use crate::field::Field;
use crate::hpa::{self, promql};
use crate::sources::{self, Kind, Need};
use crate::translation::Translation;

pub struct Trigger<'a> {
    pub field: &'a Field<'a>,
    pub metadata: Field<'a>,
    pub credentials: Vec<String>,
}

/// The value above which the trigger wakes a workload, if it can wake one; or why it has no counterpart.
type Activation = Result<Option<f64>, String>;

impl Trigger<'_> {
    pub fn translate(&self, to: &mut Translation) -> Activation {
        self.field.get("name").settle();
        match &*self.field.get("type").required()?.to_ascii_lowercase() {
            "rabbitmq" => self.rabbitmq(to),
            "kafka" | "apache-kafka" => self.kafka(to),
            "redis" => self.redis_list(to),
            "redis-streams" => self.redis_stream(to),
            "postgresql" => self.sql(Kind::Postgres, "targetQueryValue", "activationTargetQueryValue", to),
            "mysql" => self.sql(Kind::MySql, "queryValue", "activationQueryValue", to),
            "prometheus" => self.prometheus(to),
            resource @ ("cpu" | "memory") => self.resource(resource, to),
            "cron" => cron::translate(&self.metadata, to).map(|()| None),
            other => Err(format!("Tidegate has no source for a {other} trigger")),
        }
    }

    fn rabbitmq(&self, to: &mut Translation) -> Activation {
        let metadata = &self.metadata;
        if metadata.get("mode").exists() && !metadata.get("mode").is("QueueLength") {
            return Err("only the mode QueueLength can be carried over".to_owned());
        }
        let name = metadata.get("queueName").required()?;
        let mut queue = QueueRule::named(name, metadata.any(&["value", "queueLength"]).quantity()?.unwrap_or(20.0));
        if metadata.get("useRegex").is("true") {
            if metadata.get("operation").exists() && !metadata.get("operation").is("sum") {
                return Err("the queues that fit a pattern can only be summed".to_owned());
            }
            queue.selector = QueueSelector::Pattern(glob(name).ok_or("its regular expression has no equal as a glob")?);
        }
        let host = metadata.get("host").text();
        let over_http = metadata.get("protocol").is("http") || host.is_some_and(|host| host.starts_with("http"));
        if metadata.get("excludeUnacknowledged").is("true") {
            queue.count = Count::Ready;
        } else if !over_http {
            to.note("unacknowledged messages now count too; over AMQP, KEDA saw only the ready ones");
        }
        let url = sources::rabbitmq_url(host, metadata.get("vhostName").text());
        self.add_queue(queue, Need::new(Kind::RabbitMq, url), "activationValue", to)
    }

    fn kafka(&self, to: &mut Translation) -> Activation {
        let metadata = &self.metadata;
        let mut queue = QueueRule::named(
            metadata.get("topic").required()?,
            metadata.get("lagThreshold").quantity()?.unwrap_or(10.0),
        );
        queue.group = Some(metadata.get("consumerGroup").required()?.into());
        let earliest = metadata.get("offsetResetPolicy").is("earliest");
        queue.offset_reset = Some(if earliest { OffsetReset::Earliest } else { OffsetReset::Latest });
        let mechanism = match metadata.get("sasl").text() {
            None | Some("none") => None,
            Some("plaintext") => Some("plain"),
            Some("scram_sha256") => Some("scram-sha-256"),
            Some("scram_sha512") => Some("scram-sha-512"),
            Some(_) => return Err("Tidegate logs in to Kafka only with SASL PLAIN or SCRAM".to_owned()),
        };
        let tls = metadata.get("tls").is("enable");
        let hosts = sources::hosts(metadata.get("bootstrapServers").text(), "HOST:9092");
        let (user, sasl) = mechanism.map_or(("", String::new()), |mechanism| ("USER@", format!("?sasl={mechanism}")));
        let mut need =
            Need::new(Kind::Kafka, format!("{}://{user}{hosts}{sasl}", if tls { "kafkas" } else { "kafka" }));
        let demands: Vec<String> =
            tls.then(|| "TLS".to_owned()).into_iter().chain(mechanism.map(str::to_uppercase)).collect();
        need.remarks.extend((!demands.is_empty()).then(|| format!("it needs {}", demands.join(" and "))));
        self.add_queue(queue, need, "activationLagThreshold", to)
    }

    fn redis_list(&self, to: &mut Translation) -> Activation {
        let (name, length) = (self.metadata.get("listName").required()?, self.metadata.get("listLength").quantity()?);
        to.note(
            "a Redis list shows only waiting items; for a Celery queue use layout=celery, and remove `count: ready`",
        );
        let queue = QueueRule { count: Count::Ready, ..QueueRule::named(name, length.unwrap_or(5.0)) };
        self.add_queue(queue, self.redis("list")?, "activationListLength", to)
    }

    fn redis_stream(&self, to: &mut Translation) -> Activation {
        let metadata = &self.metadata;
        let threshold = metadata.any(&["lagCount", "pendingEntriesCount"]).quantity()?.unwrap_or(5.0);
        let mut queue = QueueRule::named(metadata.get("stream").required()?, threshold);
        queue.group = Some(metadata.get("consumerGroup").required()?.into());
        to.note("a stream's work is now its group's lag plus its pending entries; KEDA counted one of the two");
        self.add_queue(queue, self.redis("stream")?, "activationLagCount", to)
    }

    fn redis(&self, layout: &str) -> Result<Need, String> {
        let metadata = &self.metadata;
        let apart =
            metadata.get("host").text().map(|host| format!("{host}:{}", metadata.get("port").text().unwrap_or("6379")));
        let host = sources::hosts(metadata.get("address").text().or(apart.as_deref()), "HOST:6379");
        let scheme = if metadata.get("enableTLS").is("true") { "rediss" } else { "redis" };
        let database = metadata.get("databaseIndex").count()?.unwrap_or(0);
        Ok(Need::new(Kind::Redis, format!("{scheme}://{host}/{database}?layout={layout}")))
    }

    /// The SQL goes into the source's configuration, and the rule names it as a queue.
    fn sql(&self, kind: Kind, threshold: &str, activation: &str, to: &mut Translation) -> Activation {
        let metadata = &self.metadata;
        let namespace = to.rule.namespace.as_ref().map(|namespace| format!("{namespace}-")).unwrap_or_default();
        let name = format!("{namespace}{}-{}", to.rule.name, to.rule.queues.len() + 1);
        let queue = QueueRule::named(&*name, metadata.get(threshold).required_quantity()?);
        let part = |key, unknown| sources::hosts(metadata.get(key).text(), unknown);
        let (host, port, database) = (part("host", "HOST"), part("port", "PORT"), part("dbName", "DATABASE"));
        let mut need = Need::new(kind, format!("{}://USER@{host}:{port}/{database}", kind.name()));
        need.queries.push((name, metadata.get("query").required()?.to_owned()));
        self.add_queue(queue, need, activation, to)
    }

    fn prometheus(&self, to: &mut Translation) -> Activation {
        let metadata = &self.metadata;
        let threshold = metadata.get("threshold").required_quantity()?;
        let text = promql::straightened(metadata.get("query").required()?, to).into();
        let empty = if metadata.get("ignoreNullValues").is("false") { Empty::Unknown } else { Empty::Zero };
        let kind = if self.field.get("metricType").is("Value") { MetricKind::Level } else { MetricKind::Total };
        let activation = metadata.get("activationThreshold").quantity()?.unwrap_or(0.0);
        let mut need = Need::prometheus(metadata.get("serverAddress").text());
        if metadata.get("customHeaders").exists() {
            need.remarks.push("give it the trigger's customHeaders as `headers`".to_owned());
        }
        let query = Query { source: Some(self.source(need, to)), text, empty };
        let name = self.field.get("name").or(metadata.get("metricName")).text().unwrap_or("prometheus");
        to.add_metric(name, Measure::Query { query, kind, threshold });
        Ok(Some(activation))
    }

    fn resource(&self, resource: &str, to: &mut Translation) -> Activation {
        let value = Some(self.metadata.get("value").required_quantity()?);
        let is_percent = self.field.get("metricType").or(self.metadata.get("type")).is("Utilization");
        let target = hpa::resource_target(resource, value.filter(|_| is_percent), value)?;
        let container = self.metadata.get("containerName").text().map(Into::into);
        to.add_metric(resource, Measure::Resource { target, container });
        Ok(None)
    }

    fn add_queue(&self, queue: QueueRule, need: Need, activation: &str, to: &mut Translation) -> Activation {
        if self.field.get("metricType").is("Value") {
            return Err("a queue's threshold is for each pod, and this one is for all of them".to_owned());
        }
        let activation = self.metadata.get(activation).quantity()?.unwrap_or(0.0);
        let source = Some(self.source(need, to));
        to.rule.queues.push(QueueRule { source, ..queue });
        Ok(Some(activation))
    }

    fn source(&self, mut need: Need, to: &mut Translation) -> Name {
        need.remarks.extend_from_slice(&self.credentials);
        to.sources.name(need)
    }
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
