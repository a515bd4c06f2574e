//! The management API, on whichever node answers. Every field of its replies may be absent.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tidegate_connect::http::{Http, HttpError, HttpKeys};
use tidegate_connect::{Profile, encode};
use tidegate_core::Name;
use tidegate_core::reading::Unknown;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::timeout;

use super::endpoint::{Endpoint, management_address, management_option};
use crate::{Access, AccessError, Address, Failure};

/// No sweep waits for these requests, so they can be given the time that a very large broker needs.
const TIME_LIMIT: Duration = Duration::from_secs(20);
/// Asks the queues themselves. The statistics database is seconds late, and shows a stopped queue as empty.
pub const TOTALS: &str =
    "disable_stats=true&enable_queue_totals=true&columns=name,type,state,node,messages_ready,messages_unacknowledged";
/// Asks no queue, and so also lists those whose node is gone.
pub const STATES: &str = "disable_stats=true&columns=name,type,state,node";
/// Requests run one at a time, to share one connection, but wait no longer than this for one that hangs.
const WAIT_FOR_A_TURN: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum ManagementError {
    #[error("it is turned off by ?management=off")]
    Off,
    #[error("{0}")]
    Address(String),
    #[error("{0}")]
    NoNode(Failure),
    #[error(transparent)]
    Access(#[from] AccessError),
    #[error(transparent)]
    Http(#[from] HttpError),
    #[error("{0} refused the login; the user needs the `management` tag and permissions in the vhost")]
    Login(String),
    #[error("{0} answered {1}")]
    Status(String, StatusCode),
    #[error("the reply from {0} is not RabbitMQ's, or was cut short")]
    Reply(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum QueueType {
    #[default]
    Classic,
    Quorum,
    Stream,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Totals {
    pub name: Name,
    #[serde(default, rename = "type")]
    pub kind: QueueType,
    pub state: Option<String>,
    /// Where a classic queue lives, or a quorum queue's leader.
    pub node: Option<Name>,
    pub messages_ready: Option<u64>,
    pub messages_unacknowledged: Option<u64>,
}

impl Totals {
    /// Its state, if that is one in which its counts mean nothing.
    pub fn trouble(&self) -> Option<&str> {
        const TROUBLES: [&str; 7] = ["down", "stopped", "crashed", "minority", "terminated", "recovering", "timeout"];
        self.state.as_deref().filter(|state| TROUBLES.contains(state))
    }

    pub fn unavailable(&self) -> Option<Unknown> {
        let (name, state) = (&self.name, self.trouble()?);
        let place = self.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        Some(Unknown::failed(format!("queue `{name}` is unavailable ({state}{place}); check the broker's nodes")))
    }

    pub fn without_counts(&self) -> Self {
        Self { messages_ready: None, messages_unacknowledged: None, ..self.clone() }
    }
}

#[derive(Deserialize)]
pub struct Channel {
    messages_unacknowledged: Option<u64>,
    /// An object, or `[]` while it is empty.
    #[serde(default)]
    connection_details: serde_json::Value,
}

pub fn by_peer(channels: Vec<Channel>) -> HashMap<IpAddr, u64> {
    let mut peers = HashMap::<_, u64>::new();
    for channel in channels {
        if let Some(Ok(peer)) = channel.connection_details["peer_host"].as_str().map(str::parse::<IpAddr>) {
            let held = peers.entry(peer.to_canonical()).or_default();
            *held = held.saturating_add(channel.messages_unacknowledged.unwrap_or(0));
        }
    }
    peers
}

#[derive(Clone)]
pub struct Management(Arc<Shared>);

struct Shared {
    profile: Profile,
    vhost: String,
    http: Mutex<Option<Arc<Http>>>,
    turn: Mutex<()>,
}

impl Management {
    pub fn new(access: &Access, broker: &Address) -> Result<Self, String> {
        Ok(Self::of(access.profile.clone(), encode(&Endpoint::of(broker)?.vhost)))
    }

    pub fn with_own_connection(&self) -> Self {
        Self::of(self.0.profile.clone(), self.0.vhost.clone())
    }

    fn of(profile: Profile, vhost: String) -> Self {
        Self(Arc::new(Shared { profile, vhost, http: Mutex::default(), turn: Mutex::default() }))
    }

    pub fn profile(&self) -> &Profile {
        &self.0.profile
    }

    pub async fn wait_for_a_turn(&self) -> Option<MutexGuard<'_, ()>> {
        timeout(WAIT_FOR_A_TURN, self.0.turn.lock()).await.ok()
    }

    /// Every queue of the vhost, in one reply. Pages would each cost a whole listing, and could miss a queue.
    pub async fn queues<T: DeserializeOwned>(&self, query: &str) -> Result<Vec<T>, ManagementError> {
        self.get(&format!("/api/queues/{}?{query}", self.0.vhost)).await
    }

    /// Those of the named queues that exist.
    pub async fn each<T: DeserializeOwned>(
        &self,
        names: &BTreeSet<Name>,
        query: &str,
    ) -> Result<Vec<T>, ManagementError> {
        let mut found = Vec::new();
        for name in names {
            match self.get(&format!("/api/queues/{}/{}?{query}", self.0.vhost, encode(name))).await {
                Err(ManagementError::Status(_, StatusCode::NOT_FOUND)) => {}
                queue => found.push(queue?),
            }
        }
        Ok(found)
    }

    pub async fn unacknowledged_by_peer(&self) -> Result<HashMap<IpAddr, u64>, ManagementError> {
        let columns = "messages_unacknowledged,connection_details.peer_host";
        let path = format!("/api/vhosts/{}/channels?columns={columns}", self.0.vhost);
        self.get(&path).await.map(by_peer)
    }

    /// Either setting that turns rates off leaves them out of every reply, as if no queue had ever had a message.
    pub async fn keeps_rates(&self) -> Result<bool, ManagementError> {
        #[derive(Deserialize)]
        struct Overview {
            rates_mode: Option<String>,
            disable_stats: Option<bool>,
        }

        let Overview { rates_mode, disable_stats } = self.get("/api/overview").await?;
        Ok(rates_mode.as_deref() != Some("none") && disable_stats != Some(true))
    }

    /// The client is kept only while it works. The AMQP connection outlives a change of password, and may go to another
    /// node, so this has to notice either by itself.
    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ManagementError> {
        let kept = self.0.http.lock().await.clone();
        let http = match kept {
            Some(http) => http,
            None => Arc::new(self.connect().await?),
        };
        let outcome = request(&http, path).await;
        let works = match &outcome {
            Ok(_) => true,
            Err(ManagementError::Status(_, status)) => *status == StatusCode::NOT_FOUND,
            Err(_) => false,
        };
        *self.0.http.lock().await = works.then(|| http.clone());
        serde_json::from_slice(&outcome?).map_err(|_| ManagementError::Reply(http.base.clone()))
    }

    /// Of several nodes, the first that answers a question for which it needs no other.
    async fn connect(&self) -> Result<Http, ManagementError> {
        let access = &self.0.profile.access().await?;
        if access.failover.is_empty() {
            return client(access, &access.address).await;
        }
        let answering = |broker| async move {
            let http = client(access, broker).await?;
            match request(&http, "/api/whoami").await {
                // A gateway may pass on only some paths.
                Err(ManagementError::Status(_, status)) if status.is_client_error() => Ok(http),
                outcome => Ok(outcome.map(|_| http)?),
            }
        };
        access.first_to_connect(answering).await.map_err(ManagementError::NoNode)
    }
}

async fn client(access: &Access, broker: &Address) -> Result<Http, ManagementError> {
    // A URL that may not be used for want of TLS must not send its password here either.
    Endpoint::checked(access, broker).map_err(ManagementError::Address)?;
    let address = management_address(broker, management_option(access, broker)).map_err(ManagementError::Address)?;
    Ok(Http::new(access, &address.ok_or(ManagementError::Off)?, &HttpKeys::default()).await?)
}

async fn request(http: &Http, path: &str) -> Result<Vec<u8>, ManagementError> {
    match http.get(path, TIME_LIMIT).await? {
        (StatusCode::UNAUTHORIZED, _) => Err(ManagementError::Login(http.base.clone())),
        (status, body) if status.is_success() => Ok(body),
        (status, _) => Err(ManagementError::Status(http.base.clone(), status)),
    }
}
