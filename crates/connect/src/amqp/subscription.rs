//! A connection in use: a task reads its deliveries, and pings so that a frozen node is noticed within seconds.
//!
//! Under a memory or disk alarm the broker stops reading from a connection that has published, and so would not see it
//! close. Such a connection is therefore kept, and nothing more is sent on it until the alarm is over.

use std::sync::Arc;
use std::time::Duration;

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, FRAME_OVERHEAD};
use amq_protocol::protocol::{AMQPClass, BasicProperties, basic, channel, connection};
use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::wire::{Reader, Wire, WireError, Writer, short};
use crate::{Failure, with_causes};

pub(super) const CHANNEL: u16 = 1;
pub(super) const HEARTBEAT_SECONDS: u16 = 20;
const PING_EVERY: Duration = Duration::from_secs(1);
/// Under an alarm only the broker's heartbeats show that it is there.
const PATIENCE_UNDER_AN_ALARM: Duration = Duration::from_secs(2 * HEARTBEAT_SECONDS as u64);
const BASIC_CLASS: u16 = 60;

/// The broker takes no messages for now. The connection is sound, and must be kept.
#[derive(Clone, Debug, thiserror::Error)]
#[error("RabbitMQ has an alarm ({0}), and takes no messages until that is cleared")]
pub struct Alarm(String);

pub struct Delivery {
    pub properties: BasicProperties,
    pub body: Vec<u8>,
}

pub type Deliveries = BoxStream<'static, Result<Delivery, WireError>>;

pub struct Publication {
    pub exchange: &'static str,
    pub routing_key: String,
    pub properties: BasicProperties,
    pub body: Vec<u8>,
}

pub struct Publisher {
    sender: Arc<Mutex<Sender>>,
    received: watch::Receiver<Received>,
}

struct Sender {
    writer: Writer,
    pings: u64,
}

#[derive(Default)]
struct Received {
    answered_pings: u64,
    alarm: Option<Alarm>,
    /// Why the connection ended.
    failure: Option<String>,
}

pub(super) fn start(Wire { reader, writer, .. }: Wire, patience: Duration) -> (Publisher, Deliveries) {
    let (status, received) = watch::channel(Received::default());
    let publisher = Publisher { sender: Arc::new(Mutex::new(Sender { writer, pings: 0 })), received };
    let pinger = Publisher { sender: publisher.sender.clone(), received: publisher.received.clone() };
    // It has no bound, since a reader that stopped would also miss the answer that a publisher waits for.
    let (deliver, delivered) = mpsc::unbounded_channel();
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        let mut receiver = Receiver { reader, patience, status };
        let outcome = tokio::select! {
            outcome = receiver.deliver_to(&deliver) => outcome,
            outcome = pinger.keep_pinging() => outcome,
        };
        if let Err(error) = outcome {
            receiver.status.send_modify(|received| received.failure = Some(with_causes(&error)));
            let _ = deliver.send(Err(error));
        }
    }));
    let deliveries = stream::unfold((delivered, task), |(mut delivered, task)| async move {
        Some((delivered.recv().await?, (delivered, task)))
    });
    (publisher, deliveries.boxed())
}

impl Publisher {
    /// Sends the messages in order, each taken when nothing more has to be waited for. It fails with an [`Alarm`] if
    /// the broker is known to have one.
    ///
    /// The node has to answer a ping first: a frozen one would keep the messages, and pass them on long after their time.
    pub async fn publish(&self, messages: &mut (dyn Iterator<Item = Publication> + Send)) -> Result<(), Failure> {
        let sending = async {
            let ping = self.sender.lock().await.ping().await?;
            if self.received.clone().wait_for(|received| received.answered_pings >= ping).await.is_err() {
                return Err(WireError::Silent);
            }
            let mut sender = self.sender.lock().await;
            for message in messages {
                sender.publish(message).await?;
            }
            Ok(())
        };
        tokio::select! {
            biased;
            Some(trouble) = self.until_trouble() => Err(trouble),
            sent = sending => Ok(sent?),
        }
    }

    /// Known only once something was published under it.
    pub fn alarm(&self) -> Option<Alarm> {
        self.received.borrow().alarm.clone()
    }

    async fn until_trouble(&self) -> Option<Failure> {
        let mut received = self.received.clone();
        let received =
            received.wait_for(|received| received.failure.is_some() || received.alarm.is_some()).await.ok()?;
        received.failure.clone().map(Failure::from).or_else(|| received.alarm.clone().map(Failure::from))
    }

    async fn keep_pinging(&self) -> Result<(), WireError> {
        loop {
            sleep(PING_EVERY).await;
            if self.alarm().is_none() {
                self.sender.lock().await.ping().await?;
            }
        }
    }
}

impl Sender {
    /// Returns its number.
    async fn ping(&mut self) -> Result<u64, WireError> {
        self.writer.push_ping(CHANNEL)?;
        self.pings += 1;
        self.writer.flush().await?;
        Ok(self.pings)
    }

    async fn publish(&mut self, message: Publication) -> Result<(), WireError> {
        let (exchange, routing_key) = (short(message.exchange)?, short(&message.routing_key)?);
        let publish = basic::Publish { exchange, routing_key, ..Default::default() };
        self.writer.push_method(CHANNEL, AMQPClass::Basic(basic::AMQPMethod::Publish(publish)))?;
        let body_size = message.body.len() as u64;
        let header = AMQPContentHeader { class_id: BASIC_CLASS, body_size, properties: message.properties };
        self.writer.push(&AMQPFrame::Header(CHANNEL, header))?;
        for part in message.body.chunks(self.writer.largest_frame as usize - FRAME_OVERHEAD) {
            self.writer.push(&AMQPFrame::Body(CHANNEL, part.into()))?;
        }
        Ok(self.writer.flush().await?)
    }
}

struct Receiver {
    reader: Reader,
    patience: Duration,
    status: watch::Sender<Received>,
}

impl Receiver {
    async fn deliver_to(&mut self, out: &mpsc::UnboundedSender<Result<Delivery, WireError>>) -> Result<(), WireError> {
        while out.send(Ok(self.next_delivery().await?)).is_ok() {}
        Ok(())
    }

    async fn next_delivery(&mut self) -> Result<Delivery, WireError> {
        let AMQPFrame::Header(_, header) = self.next_content().await? else { return Err(WireError::NotAmqp) };
        // It grows as its parts arrive, so that a header alone cannot take memory.
        let mut body = Vec::new();
        while (body.len() as u64) < header.body_size {
            let AMQPFrame::Body(_, part) = self.next_content().await? else { return Err(WireError::NotAmqp) };
            body.extend(part);
        }
        if body.len() as u64 != header.body_size {
            return Err(WireError::NotAmqp);
        }
        Ok(Delivery { properties: header.properties, body })
    }

    /// The next part of a message. Whatever else the broker says meanwhile is taken in.
    async fn next_content(&mut self) -> Result<AMQPFrame, WireError> {
        loop {
            let has_alarm = self.status.borrow().alarm.is_some();
            let patience = if has_alarm { PATIENCE_UNDER_AN_ALARM } else { self.patience };
            match timeout(patience, self.reader.next_frame()).await.map_err(|_| WireError::Silent)?? {
                AMQPFrame::Heartbeat => {}
                AMQPFrame::Method(_, method) => self.handle_method(method)?,
                content => return Ok(content),
            }
        }
    }

    fn handle_method(&self, method: AMQPClass) -> Result<(), WireError> {
        match method {
            AMQPClass::Basic(basic::AMQPMethod::Deliver(_)) => {}
            AMQPClass::Basic(basic::AMQPMethod::QosOk(_)) => {
                self.status.send_modify(|received| received.answered_pings += 1)
            }
            AMQPClass::Connection(connection::AMQPMethod::Blocked(blocked)) => {
                self.status.send_modify(|received| received.alarm = Some(Alarm(blocked.reason.into())));
            }
            AMQPClass::Connection(connection::AMQPMethod::Unblocked(_)) => {
                self.status.send_modify(|received| received.alarm = None);
            }
            AMQPClass::Basic(basic::AMQPMethod::Cancel(_)) => return Err(WireError::Cancelled),
            AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                return Err(WireError::Refused(close.reply_text.into()));
            }
            _ => return Err(WireError::NotAmqp),
        }
        Ok(())
    }
}
