//! One test's part of a RabbitMQ server, with the client side of its queues.

use std::net::SocketAddr;

use lapin::options::{
    BasicGetOptions, BasicPublishOptions, ConfirmSelectOptions, QueueDeclareOptions, QueueDeleteOptions,
    QueuePurgeOptions,
};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};

use super::{PASSWORD, USER};
use crate::network::install_crypto;

/// A virtual host. Each call makes a connection of its own, so it works across restarts of the broker.
#[derive(Clone, Debug)]
pub struct Vhost {
    pub(super) name: String,
    pub(super) amqp: SocketAddr,
    pub(super) management: SocketAddr,
    pub(super) secure: Option<(SocketAddr, SocketAddr)>,
}

impl Vhost {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The URL as a Celery app would have it.
    pub fn broker_url(&self) -> String {
        format!("amqp://{USER}:{PASSWORD}@{}/{}", self.amqp, self.segment())
    }

    /// The URL for Tidegate, which also says where the management API is.
    pub fn url(&self) -> String {
        format!("{}?management=http://{}", self.broker_url(), self.management)
    }

    /// [`url`](Self::url) with both protocols over TLS.
    pub fn tls_url(&self) -> String {
        let (amqps, https) = self.secure.expect("this broker was started with TLS");
        format!("amqps://{USER}:{PASSWORD}@{amqps}/{}?management=https://{https}", self.segment())
    }

    pub(super) fn segment(&self) -> String {
        self.name.replace('/', "%2F")
    }

    /// A connection with one channel, for what the other calls do not cover.
    pub async fn connect(&self) -> (Connection, Channel) {
        install_crypto();
        let connection = Connection::connect(&self.broker_url(), ConnectionProperties::default()).await;
        let connection = connection.expect("connect to RabbitMQ");
        let channel = connection.create_channel().await.expect("open a channel");
        (connection, channel)
    }

    /// Declares a durable classic queue, as Celery does.
    pub async fn declare(&self, queue: &str) {
        self.declare_all([queue]).await;
    }

    pub async fn declare_all(&self, queues: impl IntoIterator<Item = impl AsRef<str>>) {
        let (connection, channel) = self.connect().await;
        for queue in queues {
            declare(&channel, queue.as_ref(), FieldTable::default()).await;
        }
        close(&connection).await;
    }

    /// Declares a queue of type `quorum` or `stream`.
    pub async fn declare_typed(&self, queue: &str, queue_type: &str) {
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString(queue_type.into()));
        let (connection, channel) = self.connect().await;
        declare(&channel, queue, arguments).await;
        close(&connection).await;
    }

    /// Adds `count` persistent messages to a queue that exists, and waits until the broker has them.
    pub async fn publish(&self, queue: &str, count: usize) {
        let message = (b"{}".to_vec(), BasicProperties::default().with_delivery_mode(2));
        self.publish_messages(queue, vec![message; count]).await;
    }

    pub(crate) async fn publish_messages(&self, queue: &str, messages: Vec<(Vec<u8>, BasicProperties)>) {
        let (connection, channel) = self.connect().await;
        channel.confirm_select(ConfirmSelectOptions::default()).await.expect("ask for confirms");
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let mut confirms = Vec::new();
        for (body, properties) in messages {
            let sent = channel.basic_publish("".into(), queue.into(), options, &body, properties).await;
            confirms.push(sent.expect("publish"));
        }
        for confirm in confirms {
            let returned = confirm.await.expect("get a confirm").take_message();
            assert!(returned.is_none(), "there is no queue {queue:?} to publish to");
        }
        close(&connection).await;
    }

    /// Takes `count` messages without acknowledging them, as a busy worker does.
    pub async fn hold(&self, queue: &str, count: usize) -> Held {
        let (connection, channel) = self.connect().await;
        let mut last_tag = 0;
        for _ in 0..count {
            let message = channel.basic_get(queue.into(), BasicGetOptions::default()).await.expect("get a message");
            last_tag = message.unwrap_or_else(|| panic!("{queue:?} has fewer than {count} messages")).delivery_tag;
        }
        Held { connection, channel, last_tag }
    }

    /// How many messages wait in a queue.
    pub async fn ready(&self, queue: &str) -> u32 {
        let (connection, channel) = self.connect().await;
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let found = channel.queue_declare(queue.into(), passive, FieldTable::default()).await.expect("find the queue");
        close(&connection).await;
        found.message_count()
    }

    /// Drops the waiting messages.
    pub async fn purge(&self, queue: &str) {
        let (connection, channel) = self.connect().await;
        channel.queue_purge(queue.into(), QueuePurgeOptions::default()).await.expect("purge a queue");
        close(&connection).await;
    }

    pub async fn delete(&self, queue: &str) {
        let (connection, channel) = self.connect().await;
        channel.queue_delete(queue.into(), QueueDeleteOptions::default()).await.expect("delete a queue");
        close(&connection).await;
    }
}

/// Unacknowledged messages. They return to their queue when this is dropped.
#[must_use]
pub struct Held {
    connection: Connection,
    channel: Channel,
    last_tag: u64,
}

impl Held {
    pub async fn acknowledge(self) {
        let all = lapin::options::BasicAckOptions { multiple: true };
        self.channel.basic_ack(self.last_tag, all).await.expect("acknowledge");
        self.requeue().await;
    }

    pub async fn requeue(self) {
        self.channel.close(200, "done".into()).await.expect("close a channel");
        close(&self.connection).await;
    }
}

async fn declare(channel: &Channel, queue: &str, arguments: FieldTable) {
    let durable = QueueDeclareOptions { durable: true, ..Default::default() };
    channel.queue_declare(queue.into(), durable, arguments).await.expect("declare a queue");
}

async fn close(connection: &Connection) {
    // The work is confirmed by now, and the broker may hang up before its goodbye is read.
    let _ = connection.close(200, "done".into()).await;
}
