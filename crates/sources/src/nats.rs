//! NATS JetStream. A queue is a stream, and its `group` a durable consumer.
//!
//! The counts come from the JetStream API, which the consumer's leader answers. The monitoring port's come from whichever
//! server is asked, and a follower's are wrong.

pub(crate) mod api;
mod login;

use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, StreamExt};
use serde::Deserialize;
use tidegate_connect::Profile;
use tidegate_core::Name;
use tidegate_core::reading::{Abilities, Probe, QueueProbe, Reading, Unknown, matches_pattern};
use tidegate_core::rule::QueueSelector;
use tokio::time::Instant;

use self::api::{Api, ConsumerInfo, is_token};
use self::login::Keys;
use crate::trouble::{Trouble, check_source_answered};
use crate::{Access, Address, Advice, Failure, Kind, Link, Source, SourceConfig};

const REQUESTS_AT_ONCE: usize = 64;

/// It also looks at the login, of which [`SourceConfig::parse`] sees only a part.
pub(crate) const NATS: Kind = Kind { check, ..Kind::of::<NatsConfig>() };

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct UrlOptions {
    /// Of a JetStream behind a leaf node.
    domain: Option<String>,
}

struct NatsConfig {
    keys: Keys,
    api_prefix: String,
}

impl SourceConfig for NatsConfig {
    const NAME: &str = "nats";
    const SCHEMES: &[&str] = &["nats", "nats+tls"];
    const FASTEST: Duration = Duration::from_millis(100);
    type Keys = Keys;

    fn parse(urls: &[Address], keys: Keys) -> Result<Self, String> {
        let url = Self::only_url(urls)?;
        if !url.path_name().is_empty() {
            return Err(
                "a NATS URL has no path; the account follows from the login, and a rule names the stream".into()
            );
        }
        let api_prefix = match url.options_as::<UrlOptions>()?.domain {
            None => "$JS.API".to_owned(),
            Some(domain) if is_token(&domain) => format!("$JS.{domain}.API"),
            Some(_) => return Err("`domain` cannot hold a dot, a space, * or >".into()),
        };
        Ok(Self { keys, api_prefix })
    }

    fn abilities(&self) -> Abilities {
        Abilities { patterns: true, groups: true, wait: true, ..Abilities::default() }
    }

    async fn open(self, access: Access) -> Result<Box<dyn Source>, Failure> {
        Ok(Box::new(Nats(Api::new(login::connect(&access, &self.keys).await?, self.api_prefix))))
    }
}

fn check(urls: &[Address], profile: &Profile) -> Result<Abilities, String> {
    let config = NatsConfig::parse(urls, profile.keys()?)?;
    // Other clients take such a user for a token, and Tidegate would show it.
    if urls.iter().any(|url| url.user.is_some() && url.password.is_none()) && !profile.has_password_file() {
        return Err(
            "the URL has a user and no password; for a token, write nats://:TOKEN@host or give `token_file`".into()
        );
    }
    Ok(config.abilities())
}

struct Nats(Api);

/// What a probe came to: each of its streams, with what its consumer said.
type Consumers = Result<Vec<(Name, Result<ConsumerInfo, Trouble>)>, Trouble>;

impl Source for Nats {
    fn read<'a>(&'a self, probes: &'a [Probe]) -> BoxFuture<'a, Result<Vec<Reading>, Failure>> {
        async move { Ok(probes.iter().zip(self.consumers(probes).await?).map(reading).collect()) }.boxed()
    }

    fn advise<'a>(&'a self, probes: &'a [Probe]) -> BoxFuture<'a, Result<Vec<Advice>, Failure>> {
        async move {
            let consumers = self.consumers(probes).await?.into_iter().flatten().flatten();
            let held_back = consumers.filter(|(_, info)| info.as_ref().is_ok_and(ConsumerInfo::is_at_its_limit));
            let advice = held_back.map(|(stream, _)| Advice {
                code: "max_ack_pending",
                text: format!(
                    "the consumer of stream {stream:?} is at its max_ack_pending, so new pods get no message"
                ),
                fix: "raise it above the messages that `max` pods hold at once".into(),
                queue: Some(stream),
            });
            Ok(advice.collect())
        }
        .boxed()
    }
}

impl Nats {
    async fn consumers(&self, probes: &[Probe]) -> Result<Vec<Consumers>, Failure> {
        let until = Instant::now() + Link::time_to_ask(probes);
        let all_streams = if probes.iter().any(is_pattern) { self.0.streams(until).await } else { Ok(Vec::new()) };
        let selected: Vec<_> = probes.iter().map(|probe| select(probe, &all_streams)).collect();
        let requests = selected.iter().flatten().flatten().map(|(stream, group)| self.0.consumer(stream, group, until));
        let infos: Vec<_> = stream::iter(requests.collect::<Vec<_>>()).buffered(REQUESTS_AT_ONCE).collect().await;
        let of_listing = probes.iter().any(is_pattern).then(|| all_streams.as_ref().err());
        check_source_answered(infos.iter().map(|info| info.as_ref().err()).chain(of_listing))?;
        let mut infos = infos.into_iter();
        let mut paired = |readers: Vec<(Name, Name)>| readers.into_iter().map(|it| it.0).zip(infos.by_ref()).collect();
        Ok(selected.into_iter().map(|readers| readers.map(&mut paired)).collect())
    }
}

fn is_pattern(probe: &Probe) -> bool {
    matches!(probe, Probe::Queue(QueueProbe { selector: QueueSelector::Pattern(_), .. }))
}

/// Streams, each with the consumer.
fn select(probe: &Probe, all_streams: &Result<Vec<Name>, Trouble>) -> Result<Vec<(Name, Name)>, Trouble> {
    let Probe::Queue(QueueProbe { selector, group: Some(group), .. }) = probe else {
        return Err(Unknown::failed("a NATS source reads a stream's consumer; give the queue a `group`").into());
    };
    let streams = match selector {
        QueueSelector::Name(name) => vec![name.clone()],
        QueueSelector::Pattern(pattern) => {
            let fits = matches_pattern(pattern);
            all_streams.as_ref().map_err(Trouble::clone)?.iter().filter(|name| fits(name)).cloned().collect()
        }
    };
    Ok(streams.into_iter().map(|stream| (stream, group.clone())).collect())
}

fn reading((probe, consumers): (&Probe, Consumers)) -> Reading {
    let depth = |info: Result<ConsumerInfo, Trouble>| info.map_err(Unknown::from)?.depth();
    match consumers {
        Err(trouble) => Reading::Unknown(trouble.into()),
        Ok(all) if is_pattern(probe) => Reading::Matches(all.into_iter().map(|(name, it)| (name, depth(it))).collect()),
        Ok(mut one) => match one.pop().map(|(_, info)| depth(info)) {
            Some(Ok(depth)) => Reading::Queue(depth),
            Some(Err(unknown)) => Reading::Unknown(unknown),
            None => Reading::Unknown(Unknown::failed("the stream was not asked")),
        },
    }
}
