//! The sources that imported rules need.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use tidegate_core::rule::Measure;
use tidegate_core::{Name, Rule};
use tidegate_formats::print;

use crate::address;

/// What the report calls the workers' broker, where a rule reads none that can reach them.
pub const CELERY_SOURCE: &str = "celery";
const DEFAULT_SOURCE: &str = "default";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    RabbitMq,
    Kafka,
    Redis,
    Postgres,
    MySql,
    Prometheus,
    Sqs,
    Nats,
    Json,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["rabbitmq", "kafka", "redis", "postgres", "mysql", "prom", "sqs", "nats", "json"][self as usize]
    }
}

/// A source as one trigger or metric describes it. What is unknown or secret is in capitals.
///
/// Only those that are equal in every field become one source.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Need {
    kind: Kind,
    url: String,
    /// Its other keys in `--config`, each with its value as YAML.
    pub keys: BTreeMap<&'static str, String>,
    pub remarks: Vec<String>,
    /// Logins and headers. They are never printed, and may be all that tells two tenants apart.
    pub secrets: Vec<String>,
}

impl Need {
    pub fn new(kind: Kind, url: String) -> Self {
        Self { kind, url, keys: BTreeMap::new(), remarks: Vec::new(), secrets: Vec::new() }
    }

    /// `parameters` are already encoded.
    pub fn prometheus(server: Option<&str>, needs_user: bool, parameters: &[String]) -> Self {
        let url = server.and_then(address::parse);
        let has_user = url.as_ref().is_some_and(|url| !url.username().is_empty());
        let user = if needs_user || has_user { "USER@" } else { "" };
        let scheme = if server.is_some_and(|server| server.starts_with("https:")) { "https" } else { "http" };
        let base = url.map_or(format!("{scheme}://{user}HOST:9090"), |url| {
            format!("{}://{user}{}{}", url.scheme(), address::host_and_port(&url), url.path().trim_end_matches('/'))
        });
        let separator = if parameters.is_empty() { "" } else { "?" };
        let mut need = Self::new(Kind::Prometheus, format!("prometheus+{base}{separator}{}", parameters.join("&")));
        need.remarks.extend(server.is_none().then(|| "the Prometheus that the metrics adapter reads".to_owned()));
        need.secrets.extend(server.map(|server| server.trim_end_matches('/').to_owned()));
        need
    }
}

struct Source {
    name: Name,
    need: Need,
    queries: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Sources {
    sources: Vec<Source>,
    places: HashMap<Need, usize>,
    counts: HashMap<Kind, usize>,
    rabbitmq_names: HashSet<Name>,
}

impl Sources {
    /// The name of a source, which all who describe it alike share.
    pub fn name(&mut self, need: Need) -> Name {
        self.source(need).name.clone()
    }

    /// Gives a source a query, under this name unless another has it. Returns the names of both.
    pub fn add_query(&mut self, need: Need, mut name: String, sql: &str) -> (Name, Name) {
        let source = self.source(need);
        while source.queries.get(&name).is_some_and(|other| other != sql) {
            name = format!("{name}-{}", source.queries.len());
        }
        source.queries.insert(name.clone(), sql.to_owned());
        (source.name.clone(), name.into())
    }

    fn source(&mut self, need: Need) -> &mut Source {
        let place = *self.places.entry(need.clone()).or_insert(self.sources.len());
        if place == self.sources.len() {
            let (kind, count) = (need.kind.name(), self.counts.entry(need.kind).or_default());
            *count += 1;
            let name = if *count == 1 { kind.into() } else { format!("{kind}-{count}").into() };
            self.sources.push(Source { name, need, queries: BTreeMap::new() });
        }
        &mut self.sources[place]
    }

    /// Forgets the sources that no rule came to use. The only source, or the only broker, becomes `default`.
    pub fn keep_used(&mut self, rules: &mut [Rule]) {
        let used: HashSet<Name> = rules.iter_mut().flat_map(source_keys).filter_map(|source| source.clone()).collect();
        self.places.clear();
        self.sources.retain(|source| used.contains(&source.name));
        let is_alone = self.sources.len() == 1;
        let is_broker = |source: &Source| ![Kind::Prometheus, Kind::Json].contains(&source.need.kind);
        let mut candidates = self.sources.iter_mut().filter(|source| is_alone || is_broker(source));
        if let (Some(Source { name, .. }), None) = (candidates.next(), candidates.next()) {
            rules.iter_mut().flat_map(source_keys).for_each(|source| _ = source.take_if(|source| source == name));
            *name = DEFAULT_SOURCE.into();
        }
        let brokers = self.sources.iter().filter(|source| source.need.kind == Kind::RabbitMq);
        self.rabbitmq_names = brokers.map(|source| source.name.clone()).collect();
    }

    /// The value of `workers` that is valid in this rule, if its pods run Celery.
    pub fn celery_workers(&self, rule: &Rule) -> String {
        let queues = rule.queues.iter().map(|queue| &queue.source);
        let metrics = rule.metrics.iter().filter_map(|metric| match &metric.measure {
            Measure::Query { query, .. } => Some(&query.source),
            Measure::Resource { .. } => None,
        });
        let names = queues.chain(metrics).map(|source| source.as_deref().unwrap_or(DEFAULT_SOURCE));
        match names.enumerate().find(|(_, name)| self.rabbitmq_names.contains(*name)) {
            Some((0, _)) if !rule.queues.is_empty() => "celery".to_owned(),
            found => format!("{{celery: {{source: {}}}}}", found.map_or(CELERY_SOURCE, |(_, name)| name)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }
}

/// As a `--config` file, indented.
impl fmt::Display for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  sources:")?;
        for Source { name, need, queries } in &self.sources {
            writeln!(f, "    {name}:")?;
            for remark in &need.remarks {
                writeln!(f, "      # {}", remark.replace(|c: char| c.is_control() || c.is_whitespace(), " "))?;
            }
            writeln!(f, "      url: {}", quoted(&need.url))?;
            need.keys.iter().try_for_each(|(key, value)| writeln!(f, "      {key}: {value}"))?;
            if !queries.is_empty() {
                writeln!(f, "      queries:")?;
            }
            queries.iter().try_for_each(|(name, sql)| writeln!(f, "        {}: {}", quoted(name), quoted(sql)))?;
        }
        Ok(())
    }
}

/// As one value of YAML.
pub fn quoted(text: &str) -> String {
    print::inline(&text.into())
}

fn source_keys(rule: &mut Rule) -> impl Iterator<Item = &mut Option<Name>> {
    let of_metrics = rule.metrics.iter_mut().filter_map(|metric| match &mut metric.measure {
        Measure::Query { query, .. } => Some(&mut query.source),
        Measure::Resource { .. } => None,
    });
    rule.queues.iter_mut().map(|queue| &mut queue.source).chain(of_metrics)
}
