//! What the broker's statistics database says of the queues: how many messages were acknowledged, and at what rates.
//!
//! It is asked apart from the census, since it is slower, and needs an answer from every node.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tidegate_core::Name;
use tidegate_core::reading::Unknown;
use tidegate_core::rule::Rate;

use super::background::Background;
use super::management::{Management, ManagementError};
use super::wanted::Wanted;

const COLUMNS: &str = "columns=name,consumers,message_stats.ack,message_stats.publish_details.rate,\
                       message_stats.deliver_get_details.rate,message_stats.ack_details.rate";
/// The broker updates them only every 5 s.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
pub struct QueueStatistics {
    name: Name,
    consumers: Option<u64>,
    #[serde(default)]
    message_stats: MessageStats,
}

/// The broker leaves out what has never happened.
#[derive(Default)]
struct MessageStats {
    acknowledged: Option<f64>,
    publish_rate: f64,
    deliver_rate: f64,
    ack_rate: f64,
}

impl<'de> Deserialize<'de> for MessageStats {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // An object, or `[]` while it is empty. The JSON itself would take a kilobyte for each queue.
        let stats = Value::deserialize(deserializer)?;
        // A counter that started again can give a negative rate.
        let rate = |key: &str| stats[key]["rate"].as_f64().unwrap_or(0.0).max(0.0);
        Ok(Self {
            acknowledged: stats["ack"].as_f64(),
            publish_rate: rate("publish_details"),
            deliver_rate: rate("deliver_get_details"),
            ack_rate: rate("ack_details"),
        })
    }
}

impl QueueStatistics {
    /// A queue with statistics, but none about acknowledgements, has had none yet.
    pub fn acknowledged(&self) -> Option<f64> {
        self.message_stats.acknowledged.or(self.consumers.map(|_| 0.0))
    }

    pub fn rate(&self, rate: Rate) -> f64 {
        match rate {
            Rate::Publish => self.message_stats.publish_rate,
            Rate::Deliver => self.message_stats.deliver_rate,
            Rate::Ack => self.message_stats.ack_rate,
        }
    }
}

struct Snapshot {
    queues: HashMap<Name, QueueStatistics>,
    /// Otherwise every queue looks like one that never had a message.
    broker_keeps_rates: bool,
}

pub struct Statistics {
    management: Management,
    wanted: Wanted,
    snapshot: Background<Snapshot>,
}

impl Statistics {
    pub fn new(management: Management) -> Self {
        Self { management, wanted: Wanted::default(), snapshot: Background::default() }
    }

    /// Takes in what has come, and asks again if that is due. Returns whether it asked for the first time.
    pub async fn refresh(&mut self, wanted: &Wanted, vhost_size: usize) -> bool {
        self.collect(Duration::ZERO).await;
        // What was taken for other queues would show these as idle.
        if self.wanted.statistics != wanted.statistics || self.wanted.has_rates != wanted.has_rates {
            self.wanted = wanted.clone();
            self.snapshot = Background::default();
        }
        if wanted.statistics.is_empty() {
            return false;
        }
        let is_first = !self.snapshot.has_started();
        // A rate is acted on at once, and a total only over a window.
        let pause = self.snapshot.usual_cost() * if wanted.has_rates { 10 } else { 50 };
        if self.snapshot.is_due(pause.max(SHORTEST_PAUSE)) {
            let broker_keeps_rates = self.snapshot.latest().is_ok_and(|last| last.broker_keeps_rates);
            let snapshot = Snapshot::take(self.management.clone(), wanted.clone(), vhost_size, broker_keeps_rates);
            self.snapshot.start(&self.management, snapshot);
        }
        is_first
    }

    pub async fn collect(&mut self, patience: Duration) {
        self.snapshot.collect(patience).await;
    }

    pub fn acknowledged(&self, queue: &str) -> Option<f64> {
        self.snapshot.latest().ok()?.queues.get(queue)?.acknowledged()
    }

    /// The sum over queues that are known to exist. One that is newer than the statistics adds nothing yet.
    pub fn rate<'a>(&self, rate: Rate, queues: impl Iterator<Item = &'a Name>) -> Result<f64, Unknown> {
        let snapshot = self.snapshot.latest().map_err(needs_the_api)?;
        if !snapshot.broker_keeps_rates {
            return Err(Unknown::failed(
                "RabbitMQ keeps no message rates; set `management.rates_mode = basic`, and leave its statistics on",
            ));
        }
        let found = queues.filter_map(|queue| snapshot.queues.get(queue));
        Ok(found.fold(0.0, |sum, queue| sum + queue.rate(rate)))
    }
}

pub fn needs_the_api(cause: &str) -> Unknown {
    Unknown::failed(format!("a rate needs RabbitMQ's management API: {cause}"))
}

impl Snapshot {
    async fn take(
        management: Management,
        wanted: Wanted,
        vhost_size: usize,
        is_known_to_keep_rates: bool,
    ) -> Result<Self, ManagementError> {
        let broker_keeps_rates = is_known_to_keep_rates || (wanted.has_rates && management.keeps_rates().await?);
        let queues: Vec<QueueStatistics> = if wanted.statistics.is_few_among(vhost_size) {
            management.each(&wanted.statistics.names, COLUMNS).await?
        } else {
            management.queues(COLUMNS).await?
        };
        Ok(Self { queues: queues.into_iter().map(|queue| (queue.name.clone(), queue)).collect(), broker_keeps_rates })
    }
}
