//! A counter's channels, and the declares that each has yet to answer.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use amq_protocol::protocol::{AMQPClass, channel, queue};
use futures::FutureExt;
use tidegate_core::Name;
use tokio::time::Instant;

use super::Answer;
use crate::amqp::wire::{Wire, WireError, Writer, short};

pub(super) struct Channels {
    /// Numbers that were never opened.
    unused: RangeInclusive<u16>,
    closed: BTreeSet<u16>,
    idle: Vec<u16>,
    /// Those that the current call waits for.
    busy: HashMap<u16, Questions>,
    /// Those that an earlier call gave up on. Their answers are too old to use.
    set_aside: HashMap<u16, Questions>,
}

struct Questions {
    /// Each with its position in the call.
    queues: VecDeque<(usize, Name)>,
    /// When a prompt answer to the first would have come.
    since: Instant,
}

pub(super) struct Reply {
    pub position: usize,
    pub answer: Answer,
    pub waited: Duration,
    /// A refusal closes the channel, and the broker drops the requests behind it.
    pub dropped: Vec<usize>,
}

impl Channels {
    pub fn new(numbers: RangeInclusive<u16>) -> Self {
        let (closed, idle, busy, set_aside) = Default::default();
        Self { unused: numbers, closed, idle, busy, set_aside }
    }

    pub fn busy(&self) -> usize {
        self.busy.len()
    }

    pub fn has_free(&self) -> bool {
        !(self.idle.is_empty() && self.closed.is_empty() && self.unused.is_empty())
    }

    pub fn is_waiting_for(&self, queue: &Name) -> bool {
        self.set_aside.values().any(|questions| questions.queues.front().is_some_and(|(_, first)| first == queue))
    }

    /// The position of the queue that each busy channel waits for.
    pub fn first_unanswered(&self) -> impl Iterator<Item = usize> {
        self.busy.values().filter_map(|questions| Some(questions.queues.front()?.0))
    }

    pub fn set_aside_busy(&mut self) {
        self.set_aside.extend(self.busy.drain());
    }

    /// Between calls: takes in the late answers that have come, and closes all idle channels but one.
    pub fn tidy(&mut self, wire: &mut Wire) -> Result<(), WireError> {
        while let Some(method) = wire.reader.next_method().now_or_never() {
            let (number, method) = method?;
            self.handle_method(&mut wire.writer, number, method)?;
        }
        for number in self.idle.split_off(self.idle.len().min(1)) {
            let close = channel::Close { reply_code: 200, ..channel::Close::default() };
            wire.writer.push_channel(number, channel::AMQPMethod::Close(close))?;
        }
        Ok(())
    }

    /// Sends the declares on one free channel.
    pub fn ask(
        &mut self,
        writer: &mut Writer,
        queues: impl Iterator<Item = (usize, Name)>,
        since: Instant,
    ) -> Result<(), WireError> {
        let number = match self.idle.pop() {
            Some(number) => number,
            None => self.open(writer)?,
        };
        let queues: VecDeque<_> = queues.collect();
        for (_, name) in &queues {
            let declare = queue::Declare { queue: short(name)?, passive: true, ..queue::Declare::default() };
            writer.push_method(number, AMQPClass::Queue(queue::AMQPMethod::Declare(declare)))?;
        }
        self.busy.insert(number, Questions { queues, since });
        Ok(())
    }

    fn open(&mut self, writer: &mut Writer) -> Result<u16, WireError> {
        let number = self.closed.pop_first().or_else(|| self.unused.next()).ok_or(WireError::OutOfChannels)?;
        writer.push_channel(number, channel::AMQPMethod::Open(channel::Open {}))?;
        Ok(number)
    }

    /// Returns a reply if the current call waits for it.
    pub fn handle_method(
        &mut self,
        writer: &mut Writer,
        number: u16,
        method: AMQPClass,
    ) -> Result<Option<Reply>, WireError> {
        let answer = match method {
            AMQPClass::Queue(queue::AMQPMethod::DeclareOk(counts)) => {
                Answer::Counts { ready: counts.message_count, consumers: counts.consumer_count }
            }
            AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                writer.push_channel(number, channel::AMQPMethod::CloseOk(channel::CloseOk {}))?;
                Answer::Refused { code: close.reply_code, text: close.reply_text.into() }
            }
            AMQPClass::Channel(channel::AMQPMethod::CloseOk(_)) => {
                self.closed.insert(number);
                return Ok(None);
            }
            // Only publishers are blocked by an alarm, so what the connection itself is told does not matter.
            AMQPClass::Channel(channel::AMQPMethod::OpenOk(_)) | AMQPClass::Connection(_) => return Ok(None),
            _ => return Err(WireError::NotAmqp),
        };
        let is_awaited = self.busy.contains_key(&number);
        let channels = if is_awaited { &mut self.busy } else { &mut self.set_aside };
        let questions = channels.get_mut(&number).ok_or(WireError::NotAmqp)?;
        let (position, _) = questions.queues.pop_front().ok_or(WireError::NotAmqp)?;
        let waited = questions.since.elapsed();
        questions.since = Instant::now();

        let mut dropped = Vec::new();
        if matches!(answer, Answer::Refused { .. }) {
            dropped.extend(questions.queues.iter().map(|(position, _)| *position));
            channels.remove(&number);
            self.closed.insert(number);
        } else if questions.queues.is_empty() {
            channels.remove(&number);
            self.idle.push(number);
        }
        Ok(is_awaited.then_some(Reply { position, answer, waited, dropped }))
    }
}
