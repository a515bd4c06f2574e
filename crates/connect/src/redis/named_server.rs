//! Whether the one server that a `redis://` URL names is still worth reading.
//!
//! Nobody tells a primary that it was replaced: it goes on answering, with queues that no longer fill. There are two
//! signs. The replica that took its place has left it, and a new connection to the same name may lead elsewhere.

use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::replication::{Replication, RoleQuery};
use super::servers::Topology;
use super::socket::Socket;
use super::{Options, Standing};
use crate::{Failure, Profile};

/// Sentinel makes a replica of the old primary after some ten seconds.
const DOUBT_LASTS: Duration = Duration::from_secs(30);
const LOOK_UP_EVERY: Duration = Duration::from_secs(10);
const LOOK_UP_IN_DOUBT_EVERY: Duration = Duration::from_secs(1);

const CUT_OFF_REPLICA: &str = "Redis is a replica that is cut off from its primary; \
    point the URL at the primary, or at the Sentinels with sentinel://";
const UNCHECKED_REPLICA: &str = "Redis is a replica, and without `INFO` nothing shows that it is up to date; \
    give the user +info, or point the URL at the primary";
const LOST_A_REPLICA: &str =
    "Redis has just lost a replica, which may have taken its place; with a sentinel:// URL, Tidegate can tell";

pub(super) struct NamedServer {
    profile: Profile,
    /// How many it should have. A loss is accepted when the doubt ends.
    replicas: usize,
    replica_lost: Option<Instant>,
    looked_up: Instant,
    /// Says whether the name leads elsewhere.
    look_up: Option<AbortOnDropHandle<bool>>,
}

impl NamedServer {
    pub fn new(profile: &Profile) -> Self {
        Self { profile: profile.clone(), replicas: 0, replica_lost: None, looked_up: Instant::now(), look_up: None }
    }

    pub fn judge(&mut self, socket: &Socket, replication: &Replication) -> Result<Standing, Failure> {
        if replication.id.is_none() {
            return Ok(if replication.is_replica { Standing::InDoubt(UNCHECKED_REPLICA) } else { Standing::Sure });
        }
        if replication.is_replica && !replication.hears_its_primary {
            return Err(CUT_OFF_REPLICA.into());
        }
        let standing = if replication.is_replica { Standing::Sure } else { self.track_replicas(replication.replicas) };
        if self.poll_replaced(socket, standing) {
            return Err("the URL now leads to another Redis server, as after a failover".into());
        }
        Ok(standing)
    }

    fn track_replicas(&mut self, replicas: usize) -> Standing {
        if replicas < self.replicas && self.replica_lost.get_or_insert_with(Instant::now).elapsed() < DOUBT_LASTS {
            return Standing::InDoubt(LOST_A_REPLICA);
        }
        self.replicas = replicas;
        self.replica_lost = None;
        Standing::Sure
    }

    /// Collects a finished look-up, or starts one if it is due. True if it found that the URL leads to another server.
    /// It runs in the background, so that a slow connect delays no reading.
    fn poll_replaced(&mut self, socket: &Socket, standing: Standing) -> bool {
        if let Some(look_up) = &mut self.look_up {
            let Some(outcome) = look_up.now_or_never() else { return false };
            self.look_up = None;
            return outcome.unwrap_or(false);
        }
        let gap = if standing == Standing::Sure { LOOK_UP_EVERY } else { LOOK_UP_IN_DOUBT_EVERY };
        if self.looked_up.elapsed() >= gap {
            let look_up = timeout(LOOK_UP_EVERY, leads_elsewhere(self.profile.clone(), socket.clone()));
            // That no new connection can be had says nothing against the one that we have.
            let look_up = tokio::spawn(look_up.map(|outcome| matches!(outcome, Ok(Ok(true)))));
            self.looked_up = Instant::now();
            self.look_up = Some(AbortOnDropHandle::new(look_up));
        }
        false
    }
}

async fn leads_elsewhere(profile: Profile, mut ours: Socket) -> Result<bool, Failure> {
    let access = profile.access().await?;
    let servers = Options::read(&access)?.servers;
    let Topology::Server(server) = &servers.topology else { return Ok(true) };
    let mut new = Socket::open(&access, server, &servers.login, 0).await?;
    let mut question = RoleQuery::Info;
    let theirs = question.ask(&mut new).await?;
    Ok(question.ask(&mut ours).await?.id != theirs.id)
}
