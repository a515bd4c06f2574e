//! Counts many queues, with passive declares that are sent back to back and matched to their replies by order.
//!
//! The broker answers a channel's requests one by one, so a queue on a lost node holds up those behind it, for a minute
//! or more. When answers stop and the connected node still answers a ping, the queue at the front is reported as silent
//! and its channel is set aside. The next call then asks side by side, one queue to a channel, to find the other silent
//! ones together.

mod channels;

use std::collections::VecDeque;
use std::time::Duration;

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{AMQPClass, channel};
use tidegate_core::Name;
use tokio::time::{Instant, timeout};

use self::channels::{Channels, Reply};
use super::endpoint::Endpoint;
use super::wire::{Client, Wire, WireError};
use crate::{Access, Address, Failure};

/// Twice the longest time between sweeps, each of which counts as a heartbeat.
const CLIENT: Client<'_> = Client { purpose: "queues", heartbeat_seconds: 60 };
/// The others carry declares.
const PING_CHANNEL: u16 = 1;
/// Declares in flight. Their replies fit in the socket's buffers, so that neither side can block the other.
const WINDOW: usize = 256;
/// Each refusal costs a round trip. After this long, the queues behind one are left to the next sweep.
const TIME_FOR_REFUSALS: Duration = Duration::from_secs(1);
/// A queue is silent if no answer comes in this time, nor in as much again after a ping was answered.
const PATIENCE: Duration = Duration::from_millis(350);
const TIME_FOR_A_PING: Duration = Duration::from_millis(2_500);
/// The broker waits 250 ms for a quorum queue's leader, and then answers with zeros.
const WAIT_FOR_A_LEADER: Duration = Duration::from_millis(240);
/// How many such waits are sat out before the rest are asked side by side.
const MOST_WAITS: usize = 2;
/// How many times more channels are used after a call was held up.
const WIDENING: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Counts {
        ready: u32,
        consumers: u32,
    },
    Refused {
        code: u16,
        text: String,
    },
    /// The connected node answers, but the queue does not.
    Silent,
}

pub struct Counter {
    wire: Wire,
    channels: Channels,
    /// How many channels the next call uses.
    width: usize,
    round_trip: Duration,
}

/// One call's progress. Queues go by their position.
struct Batch<'a> {
    queues: &'a [Name],
    answers: Vec<Option<Answer>>,
    unasked: VecDeque<usize>,
    /// How many declares a channel is given at a time.
    window: usize,
    waits_for_leaders: usize,
    started: Instant,
}

impl Counter {
    /// Also says which of the failover URLs it went to.
    pub async fn connect(access: &Access) -> Result<(Self, &Address), Failure> {
        let open = |address| async move {
            let mut counter = Self::over(Wire::open(access, &Endpoint::checked(access, address)?, CLIENT).await?);
            counter.open_ping_channel().await?;
            Ok((counter, address))
        };
        access.first_to_connect(open).await
    }

    pub fn over(wire: Wire) -> Self {
        let channels = Channels::new(PING_CHANNEL + 1..=wire.last_channel);
        Self { wire, channels, width: 1, round_trip: Duration::ZERO }
    }

    async fn open_ping_channel(&mut self) -> Result<(), WireError> {
        let sent = Instant::now();
        self.wire.writer.push_channel(PING_CHANNEL, channel::AMQPMethod::Open(channel::Open {}))?;
        let AMQPClass::Channel(channel::AMQPMethod::OpenOk(_)) = self.wire.exchange().await? else {
            return Err(WireError::NotAmqp);
        };
        self.round_trip = sent.elapsed();
        Ok(())
    }

    /// Whether the last call left queues unanswered behind silent ones. Another call will get further.
    pub fn was_held_up(&self) -> bool {
        self.width > 1
    }

    /// An answer for each queue, or `None` for one that was behind silent queues or many refused ones.
    pub async fn declare(&mut self, queues: &[Name]) -> Result<Vec<Option<Answer>>, WireError> {
        self.wire.writer.push(&AMQPFrame::Heartbeat)?;
        self.channels.tidy(&mut self.wire)?;
        let answers: Vec<_> =
            queues.iter().map(|queue| self.channels.is_waiting_for(queue).then_some(Answer::Silent)).collect();
        let unasked = (0..queues.len()).filter(|&position| answers[position].is_none()).collect();
        let window = if self.was_held_up() { 1 } else { WINDOW };
        let mut batch = Batch { queues, answers, unasked, window, waits_for_leaders: 0, started: Instant::now() };

        let is_held_up = self.work_through(&mut batch).await?;
        self.channels.set_aside_busy();
        let needs_more_channels = is_held_up && batch.answers.contains(&None);
        self.width = if needs_more_channels { self.width.saturating_mul(WIDENING) } else { 1 };
        Ok(batch.answers)
    }

    /// Returns whether silent queues stopped it.
    async fn work_through(&mut self, batch: &mut Batch<'_>) -> Result<bool, WireError> {
        let mut node_has_answered = false;
        loop {
            self.ask(batch)?;
            self.wire.writer.flush().await?;
            if self.channels.busy() == 0 {
                return Ok(false);
            }
            match timeout(PATIENCE + self.round_trip, self.wire.reader.next_method()).await {
                Ok(method) => {
                    self.handle_method(method?, batch)?;
                    node_has_answered = false;
                }
                Err(_) if node_has_answered => {
                    self.channels
                        .first_unanswered()
                        .for_each(|position| batch.answers[position] = Some(Answer::Silent));
                    return Ok(true);
                }
                Err(_) => node_has_answered = self.ping(batch).await?,
            }
            if !self.was_held_up() && batch.waits_for_leaders > MOST_WAITS {
                return Ok(true);
            }
        }
    }

    fn ask(&mut self, batch: &mut Batch<'_>) -> Result<(), WireError> {
        while self.channels.busy() < self.width && !batch.unasked.is_empty() {
            if !self.channels.has_free() {
                return if self.channels.busy() == 0 { Err(WireError::OutOfChannels) } else { Ok(()) };
            }
            let count = batch.window.min(batch.unasked.len());
            let asked = batch.unasked.drain(..count).map(|position| (position, batch.queues[position].clone()));
            self.channels.ask(&mut self.wire.writer, asked, Instant::now() + self.round_trip)?;
            if !self.was_held_up() {
                batch.window = WINDOW.min(batch.window * 4);
            }
        }
        Ok(())
    }

    /// Returns whether the ping's answer was the only one. If none comes, the connected node itself is lost.
    async fn ping(&mut self, batch: &mut Batch<'_>) -> Result<bool, WireError> {
        self.wire.writer.push_ping(PING_CHANNEL)?;
        self.wire.writer.flush().await?;
        let mut was_alone = true;
        loop {
            let method = timeout(TIME_FOR_A_PING, self.wire.reader.next_method()).await;
            let (channel, method) = method.map_err(|_| WireError::Silent)??;
            if channel == PING_CHANNEL {
                return Ok(was_alone);
            }
            self.handle_method((channel, method), batch)?;
            was_alone = false;
        }
    }

    fn handle_method(&mut self, (channel, method): (u16, AMQPClass), batch: &mut Batch<'_>) -> Result<(), WireError> {
        let Some(Reply { position, answer, waited, dropped }) =
            self.channels.handle_method(&mut self.wire.writer, channel, method)?
        else {
            return Ok(());
        };
        let has_no_leader = answer == (Answer::Counts { ready: 0, consumers: 0 }) && waited >= WAIT_FOR_A_LEADER;
        batch.waits_for_leaders += usize::from(has_no_leader);
        if matches!(answer, Answer::Refused { .. }) {
            // Refusals come in runs, and all that is sent behind one is wasted.
            batch.window = 1;
            dropped.into_iter().rev().for_each(|position| batch.unasked.push_front(position));
            if batch.started.elapsed() >= TIME_FOR_REFUSALS {
                batch.unasked.clear();
            }
        }
        batch.answers[position] = Some(if has_no_leader { Answer::Silent } else { answer });
        Ok(())
    }
}
