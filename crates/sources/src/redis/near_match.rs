//! An empty queue has no key, so a wrong name, prefix or layout reads as zero for ever. For `doctor`, this looks for
//! the key that was probably meant.

use std::collections::BTreeSet;
use std::time::Duration;

use tidegate_connect::encode;
use tidegate_connect::redis::{Keyspace, Request, parse};
use tidegate_core::Name;
use tidegate_frameworks::{Framework, Sighting};
use tokio::time::Instant;

use super::listing::scan;
use super::{Layout, Options};
use crate::Advice;

const TIME_ALLOWED: Duration = Duration::from_secs(2);
const MOST_SHOWN: usize = 3;
/// Kombu's own, and the one that Celery's manual shows.
const USUAL_SEPARATORS: [&str; 2] = ["\x06\x16", ":"];

/// What was found for one queue.
struct Candidates {
    queue: Name,
    /// None of its keys exists.
    is_absent: bool,
    /// Lists for priorities that the URL does not name: each one's separator, step and key.
    other_steps: BTreeSet<(String, char, String)>,
    /// Keys of a framework, each with the URL's options and the name that would read it.
    sightings: BTreeSet<(String, String, String)>,
    similar: BTreeSet<String>,
}

/// Each queue comes with the keys of which it would have at least one.
pub(super) async fn advise(keyspace: &mut Keyspace, queues: Vec<(Name, Vec<String>)>) -> Vec<Advice> {
    let options = keyspace.options.clone();
    let questions = queues.iter().flat_map(|(_, signs)| signs).map(|key| Request::new("EXISTS", key)).collect();
    let mut counts = keyspace.ask(questions).await.into_iter();
    let mut all = Vec::new();
    for (queue, signs) in queues {
        let found = counts.by_ref().take(signs.len()).filter(|count| parse(count.clone(), &queue) != Ok(0)).count();
        let (other_steps, sightings, similar) = Default::default();
        all.push(Candidates { queue, is_absent: found == 0, other_steps, sightings, similar });
    }
    let listed: BTreeSet<Name> = all.iter().map(|candidates| candidates.queue.clone()).collect();

    let kinds: &[_] = match options.layout {
        _ if all.iter().any(|candidates| candidates.is_absent) => &["list", "stream", "zset", "set", "hash"],
        Layout::Celery if !all.is_empty() => &["list"],
        _ => &[],
    };
    let until = Instant::now() + TIME_ALLOWED;
    for &kind in kinds {
        for shard in keyspace.shards() {
            let mut cursor = 0;
            while Instant::now() < until
                && let Ok(keys) = scan(keyspace, &shard, &mut cursor, kind, None).await
            {
                for key in &keys {
                    let name = key.strip_prefix(&options.prefix).unwrap_or(key);
                    let found =
                        Found { key, name, kind, sighting: Sighting::of(name), is_listed: listed.contains(name) };
                    all.iter_mut().for_each(|candidates| candidates.consider(&found, &options));
                }
                if cursor == 0 {
                    break;
                }
            }
        }
    }
    all.into_iter().filter_map(|candidates| candidates.advice(&options)).collect()
}

struct Found<'a> {
    key: &'a str,
    /// Without the URL's `global_keyprefix`.
    name: &'a str,
    kind: &'a str,
    sighting: Option<Sighting<'a>>,
    /// Some rule reads it as a queue of its own.
    is_listed: bool,
}

impl Candidates {
    fn consider(&mut self, found: &Found<'_>, options: &Options) {
        let is_celery_list = options.layout == Layout::Celery && found.kind == "list" && !found.is_listed;
        if is_celery_list && let Some((separator, step)) = priority_of(found.name, &self.queue, options) {
            if !options.keys(&self.queue).any(|key| key == found.key) {
                self.other_steps.insert((separator.to_owned(), step, found.key.to_owned()));
            }
            return;
        }
        if !self.is_absent {
            return;
        }
        if let Some(sighting) = found.sighting.filter(|sighting| self.may_mean(sighting)) {
            self.sightings.insert((found.key.to_owned(), sighting.url_options(), sighting.queue.to_owned()));
        } else if found.kind != "hash" && resembles(found.key, &self.queue, options) {
            self.similar.insert(found.key.to_owned());
        }
    }

    /// The rule may have the queue's name, or the whole key of one of the same framework.
    fn may_mean(&self, sighting: &Sighting<'_>) -> bool {
        let is_same_framework = |own: Sighting<'_>| own.framework.layout == sighting.framework.layout;
        is_typo(sighting.queue, &self.queue) || Sighting::of(&self.queue).is_some_and(is_same_framework)
    }

    fn advice(self, options: &Options) -> Option<Advice> {
        let queue = &self.queue;
        let (text, fix) = if let Some((separator, ..)) = self.other_steps.first() {
            let steps: BTreeSet<_> =
                self.other_steps.iter().map(|(_, step, _)| step.to_string()).chain(["0".into()]).collect();
            let (keys, steps) = (shown(self.other_steps.iter().map(|it| &it.2)), Vec::from_iter(steps).join(","));
            let mending = format!("?sep={}&priority_steps={steps}", encode(separator).replace("%3A", ":"));
            (
                format!("Redis has {keys}, which look like priorities of queue {queue:?} that are not counted"),
                format!("add `{mending}` to the URL, with every one of the app's `priority_steps`"),
            )
        } else if let Some((_, mending, name)) = self.sightings.first() {
            (
                absent(queue, self.sightings.iter().map(|it| &it.0)),
                format!("if that is the queue, give the URL `?{mending}`, and name the queue {name:?}"),
            )
        } else if !self.similar.is_empty() {
            let other = match options.layout {
                Layout::Celery => {
                    "add `?global_keyprefix=` to the URL; for a list that is not Celery's, `?layout=list`"
                }
                layout if Framework::of(layout).is_some() => "the URL's `layout` or `prefix`",
                _ => "add `?global_keyprefix=` to the URL",
            };
            (absent(queue, self.similar.iter()), format!("if that is the queue, correct its name, or {other}"))
        } else {
            return None;
        };
        Some(Advice { code: "near_match", text, fix, queue: Some(self.queue) })
    }
}

fn absent<'a>(queue: &str, near: impl Iterator<Item = &'a String>) -> String {
    format!("Redis has no key for queue {queue:?}, but it has {}", shown(near))
}

fn shown<'a>(keys: impl Iterator<Item = &'a String>) -> String {
    keys.take(MOST_SHOWN).map(|key| format!("{key:?}")).collect::<Vec<_>>().join(", ")
}

/// The separator and the step, if this could be the list of one of the queue's priorities.
fn priority_of<'a>(name: &'a str, queue: &str, options: &Options) -> Option<(&'a str, char)> {
    let rest = name.strip_prefix(queue)?;
    let step = rest.chars().next_back().filter(char::is_ascii_digit)?;
    let separator = rest.strip_suffix(step)?;
    (USUAL_SEPARATORS.contains(&separator) || separator == options.separator).then_some((separator, step))
}

/// The name is a whole part of the key, or the key is the name with one typo.
fn resembles(key: &str, queue: &str, options: &Options) -> bool {
    let is_edge = |c: Option<char>| c.is_none_or(|c| !c.is_alphanumeric() && c != '-');
    let is_part = key
        .match_indices(queue)
        .any(|(at, _)| is_edge(key[..at].chars().next_back()) && is_edge(key[at + queue.len()..].chars().next()));
    let name = key.strip_prefix(&options.bindings_key("")).or_else(|| options.queue_of(key)).unwrap_or(key);
    is_part || is_typo(name, queue)
}

/// A different number is no typo: `mail-1` and `mail-2` are simply two queues.
fn is_typo(name: &str, queue: &str) -> bool {
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    name.len().abs_diff(queue.len()) <= 1
        && strsim::osa_distance(&name.to_lowercase(), &queue.to_lowercase()) <= 1
        && digits(name) == digits(queue)
}
