//! The sources that imported rules need. Of an address, only the host, port and path are ever kept.

use std::collections::{HashMap, HashSet};
use std::fmt;

use tidegate_core::rule::Measure;
use tidegate_core::{Name, Rule};
use tidegate_formats::print;
use url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    RabbitMq,
    Kafka,
    Redis,
    Postgres,
    MySql,
    Prometheus,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["rabbitmq", "kafka", "redis", "postgres", "mysql", "prom"][self as usize]
    }
}

/// A source as one trigger or metric describes it. What is unknown in its URL is in capitals.
pub struct Need {
    kind: Kind,
    url: String,
    pub remarks: Vec<String>,
    pub queries: Vec<(String, String)>,
}

impl Need {
    pub fn new(kind: Kind, url: String) -> Self {
        Self { kind, url, remarks: Vec::new(), queries: Vec::new() }
    }

    pub fn prometheus(address: Option<&str>) -> Self {
        let url = address.and_then(parse).map_or("http://HOST:9090".to_owned(), |url| {
            format!("{}://{}{}", url.scheme(), host_and_port(&url), url.path().trim_end_matches('/'))
        });
        let mut need = Self::new(Kind::Prometheus, format!("prometheus+{url}"));
        need.remarks.extend(address.is_none().then(|| "the Prometheus that the metrics adapter reads".to_owned()));
        need
    }
}

#[derive(Default)]
pub struct Sources {
    needs: Vec<(Name, Need)>,
    /// By URL, and by remarks too, since those may be all that tells two brokers apart.
    places: HashMap<(String, Vec<String>), usize>,
    counts: HashMap<Kind, usize>,
}

impl Sources {
    /// The name of a source, which all who describe it alike share.
    pub fn name(&mut self, need: Need) -> Name {
        let telling = if need.url.contains("HOST") { need.remarks.clone() } else { Vec::new() };
        let place = *self.places.entry((need.url.clone(), telling)).or_insert(self.needs.len());
        if let Some((name, known)) = self.needs.get_mut(place) {
            known.queries.extend(need.queries);
            return name.clone();
        }
        let count = self.counts.entry(need.kind).and_modify(|count| *count += 1).or_insert(1);
        let name: Name =
            if *count == 1 { need.kind.name().into() } else { format!("{}-{count}", need.kind.name()).into() };
        self.needs.push((name.clone(), need));
        name
    }

    /// Forgets the sources that no rule came to use. The only source, or the only broker, becomes `default`.
    pub fn settle(&mut self, rules: &mut [Rule]) {
        let used: HashSet<Name> = rules.iter_mut().flat_map(source_keys).filter_map(|source| source.clone()).collect();
        self.needs.retain(|(name, _)| used.contains(name));
        let is_alone = self.needs.len() == 1;
        let mut candidates = self.needs.iter_mut().filter(|(_, need)| is_alone || need.kind != Kind::Prometheus);
        if let (Some((name, _)), None) = (candidates.next(), candidates.next()) {
            rules.iter_mut().flat_map(source_keys).for_each(|source| _ = source.take_if(|source| source == name));
            *name = "default".into();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.needs.is_empty()
    }
}

/// As a `--config` file, indented.
impl fmt::Display for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| print::inline(&text.into());
        writeln!(f, "  sources:")?;
        for (name, need) in &self.needs {
            writeln!(f, "    {name}:")?;
            need.remarks.iter().try_for_each(|remark| writeln!(f, "      # {}", remark.replace('\n', " ")))?;
            writeln!(f, "      url: {}", quoted(&need.url))?;
            if !need.queries.is_empty() {
                writeln!(f, "      queries:")?;
            }
            need.queries.iter().try_for_each(|(name, sql)| writeln!(f, "        {}: {}", quoted(name), quoted(sql)))?;
        }
        Ok(())
    }
}

fn source_keys(rule: &mut Rule) -> impl Iterator<Item = &mut Option<Name>> {
    let of_metrics = rule.metrics.iter_mut().filter_map(|metric| match &mut metric.measure {
        Measure::Query { query, .. } => Some(&mut query.source),
        Measure::Resource { .. } => None,
    });
    rule.queues.iter_mut().map(|queue| &mut queue.source).chain(of_metrics)
}

/// KEDA's `host` is the broker's URL, or that of its management API.
pub fn rabbitmq_url(host: Option<&str>, vhost: Option<&str>) -> String {
    let url = host.and_then(parse);
    let in_url = url.as_ref().and_then(|url| url.path().rsplit('/').next());
    let vhost =
        vhost.map(|vhost| vhost.replace('/', "%2F")).or(in_url.map(str::to_owned)).unwrap_or("VHOST".to_owned());
    match url {
        None => format!("amqp://USER@HOST:5672/{vhost}"),
        Some(url) if url.scheme().starts_with("amqp") => {
            format!("{}://USER@{}/{vhost}", url.scheme(), host_and_port(&url))
        }
        Some(url) => {
            let (host, management) = (url.host_str().unwrap_or_default(), host_and_port(&url));
            format!("amqp://USER@{host}:5672/{vhost}?management={}://{management}", url.scheme())
        }
    }
}

/// Plain host names and ports, or else `unknown`.
pub fn hosts(text: Option<&str>, unknown: &str) -> String {
    let is_plain = |text: &&str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:,[] ".contains(&byte));
    text.filter(is_plain).unwrap_or(unknown).replace(' ', "")
}

/// An unescaped `/`, `?` or `#` in a password leaves a URL with the password where its host or path should be.
fn parse(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| url.has_host() && !url[url::Position::BeforePath..].contains('@'))
}

fn host_and_port(url: &Url) -> &str {
    &url[url::Position::BeforeHost..url::Position::AfterPort]
}
