//! A copy of Kombu's index of unacknowledged tasks: a sorted set of tags, each with the time of its delivery.
//!
//! A small index is read whole. A large one is mostly old tasks that wait for their `eta`, so the copy is cut into spans
//! of time, and a span is read again only if Redis counts another number of tags in it. A task that came as another went
//! leaves that number unchanged. New tasks are at the end, so the newest spans are always read; and as a worker's clock
//! may be behind, so is one other, in turn.

use std::collections::HashSet;
use std::sync::Arc;

use tidegate_connect::redis::{Keyspace, Reply, Request, parse, refusal};
use tidegate_core::reading::Unknown;
use tokio::time::Instant;

const MOST_TASKS: usize = 500_000;
const SPAN: usize = 200;
/// This many of the newest tags are read on every sweep.
const NEWEST: usize = 1000;
/// The most tags that one command may bring. A span with more has them all at one time, or has just had a burst.
const LARGEST_SPAN: usize = 5000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Entry {
    /// The bits of the score. A task that is delivered again is another entry.
    time: u64,
    pub tag: Arc<[u8]>,
}

/// Reaches from the end of the span before it.
struct Span {
    /// Inclusive. That of the last span is infinite.
    end: f64,
    entries: Vec<Entry>,
    /// No split has been tried since it was read. A span that stays large after one has all its tags at one time.
    may_split: bool,
}

#[derive(Default)]
pub(super) struct Index {
    spans: Vec<Span>,
    sweeps: usize,
    /// A reading of the whole index that ran out of time, and goes on with the next update.
    scan: Option<Scan>,
    /// The user lacks the right to read by time, and so the index is always read whole.
    is_refused: bool,
}

#[derive(Default)]
struct Scan {
    cursor: u64,
    /// A scan may bring an entry twice.
    entries: HashSet<Entry>,
}

/// Unless it is whole, the copy is as it was.
pub(super) enum Update {
    Whole(Changes),
    HalfRead,
    TooLarge,
}

#[derive(Default)]
pub(super) struct Changes {
    pub gone: Vec<Entry>,
    pub new: Vec<Entry>,
}

impl Index {
    pub fn is_half_read(&self) -> bool {
        self.scan.is_some()
    }

    pub async fn update(&mut self, keyspace: &mut Keyspace, until: Instant) -> Result<Update, Unknown> {
        let mut changes = Changes::default();
        let size: usize = self.spans.iter().map(|span| span.entries.len()).sum();
        if size > NEWEST
            && !self.is_refused
            && !self.is_half_read()
            && let Some(fresh) = self.read_changed_spans(keyspace).await?
        {
            for (at, entries) in fresh {
                let span = &mut self.spans[at];
                changes.note(&span.entries, &entries);
                span.entries = entries;
                span.may_split = true;
            }
        } else {
            let mut scan = self.scan.take().unwrap_or_default();
            let has_ended = scan.advance(keyspace, until).await?;
            if scan.entries.len() > MOST_TASKS {
                return Ok(Update::TooLarge);
            }
            if !has_ended {
                self.scan = Some(scan);
                return Ok(Update::HalfRead);
            }
            let entries = Vec::from_iter(scan.entries);
            changes.note(&Vec::from_iter(self.spans.drain(..).flat_map(|span| span.entries)), &entries);
            self.spans = vec![Span { end: f64::INFINITY, entries, may_split: true }];
        }
        self.rebalance();
        Ok(Update::Whole(changes))
    }

    /// Each with its number. `None` if the index had better be read whole.
    async fn read_changed_spans(
        &mut self,
        keyspace: &mut Keyspace,
    ) -> Result<Option<Vec<(usize, Vec<Entry>)>>, Unknown> {
        let key = keyspace.options.unacked_index.clone();
        let requests = (0..self.spans.len()).map(|at| self.span_request("ZCOUNT", &key, at)).collect();
        let Some(counts) = self.ask(keyspace, requests).await else { return Ok(None) };
        let counts = counts.into_iter().map(|count| parse(count, &key)).collect::<Result<Vec<usize>, _>>()?;
        self.sweeps = self.sweeps.wrapping_add(1);
        let stale = self.stale_spans(&counts);
        if counts.iter().sum::<usize>() > MOST_TASKS || stale.iter().any(|&at| counts[at] > LARGEST_SPAN) {
            return Ok(None);
        }
        let mut fresh = Vec::with_capacity(stale.len());
        for some in stale.chunks(LARGEST_SPAN / SPAN) {
            let requests =
                some.iter().map(|&at| self.span_request("ZRANGEBYSCORE", &key, at).arg("WITHSCORES")).collect();
            let Some(replies) = self.ask(keyspace, requests).await else { return Ok(None) };
            for (&at, reply) in some.iter().zip(replies) {
                fresh.push((at, entries(parse(reply, &key)?).collect()));
            }
        }
        Ok(Some(fresh))
    }

    /// The spans to read again: those whose count changed, the newest, and one other in rotation.
    fn stale_spans(&self, counts: &[usize]) -> Vec<usize> {
        let (mut stale, mut newer) = (Vec::new(), 0);
        for (at, (span, &count)) in self.spans.iter().zip(counts).enumerate().rev() {
            let has_its_turn = newer < NEWEST || at == self.sweeps % counts.len();
            if count != span.entries.len() || (has_its_turn && count <= LARGEST_SPAN) {
                stale.push(at);
            }
            newer += count;
        }
        stale
    }

    fn span_request(&self, verb: &str, key: &str, at: usize) -> Request {
        let start = at.checked_sub(1).map_or("-inf".into(), |before| format!("({}", self.spans[before].end));
        Request::new(verb, key).arg(start).arg(self.spans[at].end.to_string())
    }

    async fn ask(&mut self, keyspace: &mut Keyspace, requests: Vec<Request>) -> Option<Vec<Reply>> {
        let replies = keyspace.ask(requests).await;
        self.is_refused = replies.iter().any(|reply| refusal(reply) == Some("NOPERM"));
        (!self.is_refused).then_some(replies)
    }

    /// Joins small spans, and splits large ones.
    fn rebalance(&mut self) {
        for span in std::mem::take(&mut self.spans) {
            match self.spans.last_mut() {
                Some(last) if last.entries.len() + span.entries.len() <= SPAN => {
                    last.entries.extend(span.entries);
                    last.end = span.end;
                }
                _ if span.may_split && span.entries.len() > 2 * SPAN => self.spans.extend(span.split()),
                _ => self.spans.push(span),
            }
        }
    }
}

impl Span {
    /// Never between two tags of one time.
    fn split(mut self) -> Vec<Self> {
        let time = |entry: &Entry| f64::from_bits(entry.time);
        self.entries.sort_by(|a, b| time(a).total_cmp(&time(b)));
        let (mut spans, mut entries) = (Vec::new(), Vec::new());
        for together in self.entries.chunk_by(|a, b| time(a) == time(b)) {
            entries.extend_from_slice(together);
            let end = time(&together[0]);
            if entries.len() >= SPAN && end < self.end {
                spans.push(Self { end, entries: std::mem::take(&mut entries), may_split: false });
            }
        }
        spans.push(Self { end: self.end, entries, may_split: false });
        spans
    }
}

impl Changes {
    fn note(&mut self, before: &[Entry], after: &[Entry]) {
        if before == after {
            return;
        }
        let mut unmatched: HashSet<_> = after.iter().collect();
        for entry in before {
            let has_stayed = unmatched.remove(entry);
            if !has_stayed {
                self.gone.push(entry.clone());
            }
        }
        self.new.extend(unmatched.into_iter().cloned());
    }
}

impl Scan {
    /// Returns whether it has reached the end.
    async fn advance(&mut self, keyspace: &mut Keyspace, until: Instant) -> Result<bool, Unknown> {
        let key = keyspace.options.unacked_index.clone();
        while self.entries.len() <= MOST_TASKS && Instant::now() < until {
            let step = Request::new("ZSCAN", &key).arg(self.cursor).arg("COUNT").arg(1000);
            let (cursor, page) = parse(keyspace.ask_one(step).await, &key)?;
            self.cursor = cursor;
            self.entries.extend(entries(page));
            if cursor == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn entries(tags_and_scores: Vec<(Vec<u8>, f64)>) -> impl Iterator<Item = Entry> {
    tags_and_scores.into_iter().map(|(tag, score)| Entry { time: score.to_bits(), tag: tag.into() })
}
