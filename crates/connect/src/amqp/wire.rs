//! Frames to and from the broker, and the login.

use std::io;

use amq_protocol::frame::{AMQPFrame, ProtocolVersion, frame_len, gen_frame, parse_frame};
use amq_protocol::protocol::{AMQPClass, basic, channel, connection};
use amq_protocol::types::{AMQPValue, FieldTable, ShortString};
use bytes::{Buf, BytesMut};
use futures::FutureExt;
use secrecy::ExposeSecret;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};

use super::endpoint::Endpoint;
use crate::{Access, AccessError, Stream};

const LARGEST_FRAME: u32 = 128 * 1024;
/// The least that AMQP lets a broker offer.
const SMALLEST_FRAME: u32 = 4096;
const MOST_CHANNELS: u16 = 1024;

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error(transparent)]
    Dial(#[from] AccessError),
    #[error("the connection to RabbitMQ was lost")]
    Lost(#[from] io::Error),
    #[error("the connection was lost before RabbitMQ's greeting; check the port, and any client certificate")]
    NoGreeting(#[source] io::Error),
    #[error("the server does not speak AMQP 0-9-1; check the port, and whether it needs amqps://")]
    NotAmqp,
    #[error("RabbitMQ refused the login of user `{0}`; check the user and the password")]
    Login(String),
    #[error("RabbitMQ refused the vhost ({0}); check its name, and that the user has permissions in it")]
    Vhost(String),
    #[error("RabbitMQ closed the connection: {text}")]
    Closed { code: u16, text: String },
    #[error("RabbitMQ refused a request: {0}")]
    Refused(String),
    #[error("RabbitMQ has stopped answering")]
    Silent,
    #[error("RabbitMQ has deleted the queue that Tidegate was reading")]
    Cancelled,
    #[error("every channel is waiting for a queue that does not answer; check the broker's nodes")]
    OutOfChannels,
    #[error("a name is too long for AMQP")]
    Encode,
}

/// How a connection presents itself.
#[derive(Clone, Copy)]
pub struct Client<'a> {
    /// Shown in the broker's pages, after `tidegate: `.
    pub purpose: &'a str,
    /// The broker hangs up after twice this much silence, and itself speaks twice within it.
    pub heartbeat_seconds: u16,
}

pub struct Wire {
    pub(super) reader: Reader,
    pub(super) writer: Writer,
    pub(super) last_channel: u16,
}

pub(super) struct Reader {
    stream: ReadHalf<Box<dyn Stream>>,
    incoming: BytesMut,
}

pub(super) struct Writer {
    stream: WriteHalf<Box<dyn Stream>>,
    outgoing: Vec<u8>,
    pub largest_frame: u32,
}

impl Wire {
    pub async fn open(access: &Access, endpoint: &Endpoint, client: Client<'_>) -> Result<Self, WireError> {
        let mut wire = Self::over(access.dial(&endpoint.host, endpoint.port, endpoint.tls).await?);
        wire.log_in(endpoint, client).await.map_err(|error| match error {
            WireError::Closed { code: 403, .. } => WireError::Login(endpoint.user.clone()),
            WireError::Closed { code: 530, text } => WireError::Vhost(text),
            other => other,
        })?;
        Ok(wire)
    }

    pub fn over(stream: Box<dyn Stream>) -> Self {
        let (reading, writing) = tokio::io::split(stream);
        Self {
            reader: Reader { stream: reading, incoming: BytesMut::new() },
            writer: Writer { stream: writing, outgoing: Vec::new(), largest_frame: LARGEST_FRAME },
            last_channel: MOST_CHANNELS,
        }
    }

    pub async fn log_in(&mut self, endpoint: &Endpoint, client: Client<'_>) -> Result<(), WireError> {
        use connection::AMQPMethod::{Open, OpenOk, Start, StartOk, Tune, TuneOk};

        self.writer.push(&AMQPFrame::ProtocolHeader(ProtocolVersion::amqp_0_9_1()))?;
        match self.exchange().await {
            Ok(AMQPClass::Connection(Start(_))) => {}
            Err(WireError::Lost(error)) => return Err(WireError::NoGreeting(error)),
            _ => return Err(WireError::NotAmqp),
        }
        self.writer.push_connection(StartOk(connection::StartOk {
            client_properties: client_properties(client.purpose),
            mechanism: "PLAIN".into(),
            response: format!("\0{}\0{}", endpoint.user, endpoint.password.expose_secret()).into(),
            locale: "en_US".into(),
        }))?;
        let AMQPClass::Connection(Tune(offer)) = self.exchange().await? else { return Err(WireError::NotAmqp) };
        // An offer of zero sets no limit.
        if offer.frame_max != 0 {
            self.writer.largest_frame = offer.frame_max.clamp(SMALLEST_FRAME, LARGEST_FRAME);
        }
        if offer.channel_max != 0 {
            self.last_channel = offer.channel_max.min(MOST_CHANNELS);
        }
        self.writer.push_connection(TuneOk(connection::TuneOk {
            channel_max: self.last_channel,
            frame_max: self.writer.largest_frame,
            heartbeat: client.heartbeat_seconds,
        }))?;
        self.writer.push_connection(Open(connection::Open { virtual_host: short(&endpoint.vhost)? }))?;
        let AMQPClass::Connection(OpenOk(_)) = self.exchange().await? else { return Err(WireError::NotAmqp) };
        Ok(())
    }

    /// Sends what was pushed, and returns the broker's next method.
    pub(super) async fn exchange(&mut self) -> Result<AMQPClass, WireError> {
        self.writer.flush().await?;
        Ok(self.reader.next_method().await?.1)
    }
}

/// Its methods are cancel-safe.
impl Reader {
    /// With its channel.
    pub async fn next_method(&mut self) -> Result<(u16, AMQPClass), WireError> {
        loop {
            match self.next_frame().await? {
                AMQPFrame::Heartbeat => {}
                AMQPFrame::Method(channel, method) => return Ok((channel, method)),
                _ => return Err(WireError::NotAmqp),
            }
        }
    }

    pub async fn next_frame(&mut self) -> Result<AMQPFrame, WireError> {
        loop {
            match frame_len(&self.incoming[..]) {
                Ok(length) if length > u64::from(LARGEST_FRAME) => return Err(WireError::NotAmqp),
                Ok(length) if length <= self.incoming.len() as u64 => return self.take_frame(),
                _incomplete => self.incoming.reserve(16 * 1024),
            }
            if self.stream.read_buf(&mut self.incoming).await? == 0 {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
        }
    }

    fn take_frame(&mut self) -> Result<AMQPFrame, WireError> {
        let (rest, frame) = parse_frame(&self.incoming[..]).map_err(|_| WireError::NotAmqp)?;
        self.incoming.advance(self.incoming.len() - rest.len());
        match frame {
            AMQPFrame::Method(_, AMQPClass::Connection(connection::AMQPMethod::Close(close))) => {
                Err(WireError::Closed { code: close.reply_code, text: close.reply_text.into() })
            }
            frame => Ok(frame),
        }
    }
}

impl Writer {
    pub fn push(&mut self, frame: &AMQPFrame) -> Result<(), WireError> {
        let written = gen_frame(frame)(std::mem::take(&mut self.outgoing).into()).map_err(|_| WireError::Encode)?;
        self.outgoing = written.write;
        Ok(())
    }

    pub fn push_method(&mut self, channel: u16, method: AMQPClass) -> Result<(), WireError> {
        self.push(&AMQPFrame::Method(channel, method))
    }

    pub fn push_channel(&mut self, channel: u16, method: channel::AMQPMethod) -> Result<(), WireError> {
        self.push_method(channel, AMQPClass::Channel(method))
    }

    /// AMQP has no ping. This sets the prefetch to what it is already, which the connected node answers by itself.
    pub fn push_ping(&mut self, channel: u16) -> Result<(), WireError> {
        self.push_method(channel, AMQPClass::Basic(basic::AMQPMethod::Qos(basic::Qos::default())))
    }

    fn push_connection(&mut self, method: connection::AMQPMethod) -> Result<(), WireError> {
        self.push_method(0, AMQPClass::Connection(method))
    }

    /// Cancel-safe: the next call goes on where this one stopped.
    pub async fn flush(&mut self) -> io::Result<()> {
        while !self.outgoing.is_empty() {
            let written = self.stream.write(&self.outgoing).await?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.outgoing.drain(..written);
        }
        self.stream.flush().await
    }
}

/// Sends `connection.close` if that takes no waiting, so that the broker logs no warning.
impl Drop for Writer {
    fn drop(&mut self) {
        let close = connection::Close { reply_code: 200, ..connection::Close::default() };
        if self.outgoing.is_empty() && self.push_connection(connection::AMQPMethod::Close(close)).is_ok() {
            let _ = self.flush().now_or_never();
        }
    }
}

pub(super) fn short(name: &str) -> Result<ShortString, WireError> {
    ShortString::try_new(name).map_err(|_| WireError::Encode)
}

fn client_properties(purpose: &str) -> FieldTable {
    let mut capabilities = FieldTable::default();
    // Without these a wrong password and an alarm look like a broken network, and a deleted queue like an empty one.
    for capability in ["authentication_failure_close", "connection.blocked", "consumer_cancel_notify"] {
        capabilities.insert(capability.into(), AMQPValue::Boolean(true));
    }
    let mut properties = FieldTable::default();
    properties.insert("capabilities".into(), AMQPValue::FieldTable(capabilities));
    let name = format!("tidegate: {purpose}");
    for (key, value) in [("product", "Tidegate"), ("version", env!("CARGO_PKG_VERSION")), ("connection_name", &name)] {
        properties.insert(key.into(), AMQPValue::LongString(value.into()));
    }
    properties
}
