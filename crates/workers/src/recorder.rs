//! Turns the task events of a live Celery fleet into rows of a trace. It only listens, and changes no worker.

pub(crate) mod ledger;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tidegate_core::Name;
use tidegate_core::worker::CALL_DEADLINE;
use tidegate_sources::{DEADLINE, Settings};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval, timeout};

use self::ledger::{Event, Ledger, Run};
use crate::broker::{Broker, Messages};
use crate::celery::Celery;

/// A short task can end before its sender has announced it.
const GRACE: Duration = Duration::from_secs(1);
const MOST_WORKERS: usize = 100_000;
const DEFAULT_QUEUE: &str = "celery";

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("source `{0}` is no Celery broker; give a RabbitMQ or Redis URL")]
    NoBroker(Name),
    #[error("cannot listen to task events on source `{name}`: {cause}")]
    Listen { name: Name, cause: String },
}

/// One run of a task. A retry is another.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub arrival: jiff::Timestamp,
    pub duration: Duration,
    pub queue: Name,
}

/// How far a trace can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    pub events: u64,
    /// Messages that were not JSON, or were too large.
    pub unreadable: u64,
    pub rows: u64,
    /// Rows with no `task-sent` event, whose arrival is the moment that a worker fetched the task.
    pub unannounced: u64,
    /// Of those, the rows whose worker has several queues or did not say, so that the queue is a guess.
    pub guessed: u64,
    /// Tasks that had not ended when the recording did, and so have no row.
    pub unfinished: u64,
    /// Events that were passed over because a million tasks were under way.
    pub overflow: u64,
}

pub struct Recorder {
    broker: Broker,
    celery: Arc<Celery>,
    events: Messages,
    ledger: Ledger,
    /// The queues of each worker that has said.
    queues: HashMap<Name, Vec<Name>>,
    asked: HashSet<Name>,
    answers: FuturesUnordered<BoxFuture<'static, (Name, Vec<Name>)>>,
    tick: Interval,
    coverage: Coverage,
}

impl Recorder {
    pub async fn start(source: &Settings) -> Result<Self, RecordError> {
        let broker = Broker::of(source).ok_or_else(|| RecordError::NoBroker(source.name().clone()))?;
        let mut tick = interval(GRACE / 4);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            events: listen(&broker).await?,
            celery: Arc::new(Celery::new(broker.clone())),
            broker,
            ledger: Ledger::default(),
            queues: HashMap::new(),
            asked: HashSet::new(),
            answers: FuturesUnordered::new(),
            tick,
            coverage: Coverage::default(),
        })
    }

    /// The rows that became complete, a few times a second; often none. Cancel-safe. After an error, [`Self::resume`].
    pub async fn next(&mut self) -> Result<Vec<Row>, RecordError> {
        loop {
            tokio::select! {
                message = self.events.next() => match message {
                    Some(Ok(message)) => self.read(&message.body),
                    Some(Err(failure)) => return Err(lost(&self.broker, self.broker.describe(&failure))),
                    None => return Err(lost(&self.broker, "the broker closed the connection".into())),
                },
                Some((node, queues)) = self.answers.next() => {
                    self.asked.remove(&node);
                    if !queues.is_empty() {
                        self.queues.insert(node, queues);
                    }
                }
                _ = self.tick.tick() => return Ok(self.rows(GRACE)),
            }
        }
    }

    pub async fn resume(&mut self) -> Result<(), RecordError> {
        self.events = listen(&self.broker).await?;
        Ok(())
    }

    pub fn coverage(&self) -> Coverage {
        Coverage { unfinished: self.ledger.unfinished(), overflow: self.ledger.overflow, ..self.coverage }
    }

    /// The rows that were still being held back.
    pub fn finish(&mut self) -> Vec<Row> {
        self.rows(Duration::ZERO)
    }

    fn read(&mut self, body: &[u8]) {
        let events = Event::all_in(body);
        self.coverage.unreadable += u64::from(events.is_none());
        for event in events.into_iter().flatten() {
            self.coverage.events += 1;
            if let Some(node) = self.ledger.note(event, Instant::now()) {
                self.ask_for_queues(node);
            }
        }
    }

    /// Only `task-sent` names the queue. Without it, the worker's own queues are the best there is.
    fn ask_for_queues(&mut self, node: Name) {
        if self.queues.len() < MOST_WORKERS && !self.queues.contains_key(&node) && self.asked.insert(node.clone()) {
            let celery = self.celery.clone();
            let ask = async move {
                let queues = celery.queues_of(&node, Instant::now() + CALL_DEADLINE).await;
                (node, queues.unwrap_or_default())
            };
            self.answers.push(ask.boxed());
        }
    }

    fn rows(&mut self, grace: Duration) -> Vec<Row> {
        let runs = self.ledger.ended(Instant::now(), grace);
        runs.into_iter().filter_map(|run| self.row(run)).collect()
    }

    fn row(&mut self, Run { arrival, seconds, queue, node }: Run) -> Option<Row> {
        let arrival = jiff::Timestamp::from_millisecond((arrival * 1000.0).round() as i64).ok()?;
        let duration = Duration::try_from_secs_f64(seconds).ok()?;
        self.coverage.rows += 1;
        let queue = queue.unwrap_or_else(|| {
            let queues = self.queues.get(&node).map_or(&[][..], Vec::as_slice);
            self.coverage.unannounced += 1;
            self.coverage.guessed += u64::from(queues.len() != 1);
            queues.first().cloned().unwrap_or_else(|| DEFAULT_QUEUE.into())
        });
        Some(Row { arrival, duration, queue })
    }
}

async fn listen(broker: &Broker) -> Result<Messages, RecordError> {
    let events = timeout(DEADLINE, broker.events()).await.unwrap_or_else(|_| Err("connecting timed out".into()));
    events.map_err(|failure| lost(broker, broker.describe(&failure)))
}

fn lost(broker: &Broker, cause: String) -> RecordError {
    RecordError::Listen { name: broker.name().clone(), cause }
}
