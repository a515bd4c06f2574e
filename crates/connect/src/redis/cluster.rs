//! A Redis Cluster: each command goes to the primary that has its key. A node that is lost costs only its own keys.

mod slots;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use redis::{Cmd, FromRedisValue, Value, cmd};
use tidegate_core::Name;
use tidegate_core::reading::Unknown;
use tokio::time::Instant;

use self::slots::MOST_NODES;
pub use self::slots::SlotMap;
pub(super) use self::slots::hash_tag;
use super::form::Form;
use super::peer::Peer;
use super::servers::Endpoint;
use super::{Reply, Request, Servers};
use crate::{Failure, Profile};

/// A failover redirects nobody who still asks the dead primary, so the map is read again this often.
const MAP_LASTS: Duration = Duration::from_secs(1);
/// One may be cut off from the others, and so be out of date.
const NODES_ASKED_FOR_THE_MAP: usize = 3;
/// To a slot's new owner, and from there to the node that it is being moved to.
const MOST_HOPS: usize = 3;

pub(super) struct Cluster {
    profile: Profile,
    peers: BTreeMap<Endpoint, Peer>,
    map: SlotMap,
    map_expires: Instant,
}

/// A request on its way to a node.
struct Hop {
    request: usize,
    /// The node is importing the key's slot, and serves it only after `ASKING`.
    is_asking: bool,
}

type Hops = BTreeMap<Endpoint, Vec<Hop>>;

impl Cluster {
    pub async fn open(profile: &Profile, seeds: &[Endpoint], servers: &Servers) -> Result<Self, Failure> {
        let peers = seeds.iter().map(|seed| (seed.clone(), Peer::new(profile, seed))).collect();
        let mut cluster =
            Self { profile: profile.clone(), peers, map: SlotMap::default(), map_expires: Instant::now() };
        cluster.read_map(seeds.len(), servers).await?;
        Ok(cluster)
    }

    /// Fails if no node that is asked knows the map. The source is then opened anew, from the hosts in its URL.
    pub async fn refresh(&mut self, servers: &Servers) -> Result<(), Failure> {
        if Instant::now() < self.map_expires { Ok(()) } else { self.read_map(NODES_ASKED_FOR_THE_MAP, servers).await }
    }

    async fn read_map(&mut self, nodes: usize, servers: &Servers) -> Result<(), Failure> {
        let mut peers: Vec<_> = self.peers.values_mut().map(|peer| (peer.poll_trouble().is_some(), peer)).collect();
        peers.sort_by_key(|(is_lost, _)| *is_lost);
        let asked: Vec<_> = peers.into_iter().take(nodes).map(|(_, peer)| map_of(peer, servers)).collect();
        let answers = join_all(asked).await;
        let causes: Vec<_> = answers.iter().filter_map(|answer| answer.as_ref().err().cloned()).collect();
        let newest = answers.into_iter().flatten().max_by_key(|map| map.epoch);
        self.map = newest.ok_or_else(|| format!("no node gives the Cluster's slots: {}", causes.join(", and ")))?;
        self.map_expires = Instant::now() + MAP_LASTS;
        self.peers.retain(|node, _| self.map.primaries.binary_search(node).is_ok());
        for node in &self.map.primaries {
            self.peers.entry(node.clone()).or_insert_with(|| Peer::new(&self.profile, node));
        }
        Ok(())
    }

    pub async fn ask(&mut self, requests: &[Request]) -> Vec<Reply> {
        let mut replies = vec![Err(Unknown::failed("no node of the Cluster serves the key's slot")); requests.len()];
        let mut hops = Hops::new();
        for (at, request) in requests.iter().enumerate() {
            if let Some(owner) = self.map.owner(&request.key) {
                hops.entry(owner.clone()).or_default().push(Hop { request: at, is_asking: false });
            }
        }
        for _ in 0..MOST_HOPS {
            for (node, request, reply) in self.send(std::mem::take(&mut hops), requests).await {
                match self.redirection(&reply, &node) {
                    Some((next, is_asking)) => hops.entry(next).or_default().push(Hop { request, is_asking }),
                    None => replies[request] = reply,
                }
            }
        }
        replies
    }

    /// Asks all the nodes at once. Returns each reply with its node and the number of its request.
    async fn send(&mut self, mut hops: Hops, requests: &[Request]) -> Vec<(Endpoint, usize, Reply)> {
        for node in hops.keys().take(MOST_NODES.saturating_sub(self.peers.len())) {
            self.peers.entry(node.clone()).or_insert_with(|| Peer::new(&self.profile, node));
        }
        let asked = self.peers.iter_mut().filter_map(|(node, peer)| Some(send_to(peer, hops.remove(node)?, requests)));
        let asked: Vec<_> = asked.collect();
        join_all(asked).await.into_iter().flatten().collect()
    }

    fn redirection(&mut self, reply: &Reply, from: &Endpoint) -> Option<(Endpoint, bool)> {
        let Ok(Value::ServerError(refusal)) = reply else { return None };
        match refusal.code() {
            "MOVED" => self.map_expires = Instant::now(),
            "ASK" => {}
            _ => return None,
        }
        Some((self.map.redirection(refusal.details()?, &from.host)?, refusal.code() == "ASK"))
    }

    pub async fn ask_node(&mut self, node: &Endpoint, command: Cmd) -> Reply {
        let peer = self.peers.get_mut(node).ok_or_else(|| lost(&format!("{node} has left")))?;
        Ok(peer.ask(vec![command]).await.map_err(|cause| lost(&cause))?.pop().unwrap_or(Value::Nil))
    }

    /// Each primary, with the reason if it is lost.
    pub fn primaries(&mut self) -> impl Iterator<Item = (&Endpoint, Option<Name>)> {
        self.map.primaries.iter().map(|node| (node, self.peers.get_mut(node).and_then(Peer::poll_trouble)))
    }

    /// Fails unless every node that may have a key which starts like this can be asked.
    pub fn check_reach(&mut self, start: &str) -> Result<(), Unknown> {
        let only = hash_tag(start).and_then(|_| self.map.owner(start)).cloned();
        if only.is_none() && !self.map.has_every_slot() {
            return Err(Unknown::failed("some of the Cluster's slots have no node"));
        }
        let mut needed = self.primaries().filter(|(node, _)| only.as_ref().is_none_or(|only| only == *node));
        needed.find_map(|(_, trouble)| trouble).map_or(Ok(()), |cause| Err(lost(&cause)))
    }
}

async fn send_to(peer: &mut Peer, hops: Vec<Hop>, requests: &[Request]) -> Vec<(Endpoint, usize, Reply)> {
    let mut commands = Vec::with_capacity(hops.len());
    for hop in &hops {
        commands.extend(hop.is_asking.then(|| cmd("ASKING")));
        commands.push(requests[hop.request].command.clone());
    }
    let mut values = peer.ask(commands).await.map(Vec::into_iter).map_err(|cause| lost(&cause));
    let mut reply = |hop: &Hop| -> Reply {
        let values = values.as_mut().map_err(|unknown| unknown.clone())?;
        let asking = if hop.is_asking { values.next() } else { None };
        let value = values.next();
        // If `ASKING` is refused, that is the cause to show.
        Ok(asking.filter(|asking| matches!(asking, Value::ServerError(_))).or(value).unwrap_or(Value::Nil))
    };
    hops.iter().map(|hop| (peer.endpoint().clone(), hop.request, reply(hop))).collect()
}

async fn map_of(peer: &mut Peer, servers: &Servers) -> Result<SlotMap, Name> {
    let reply = peer.ask(vec![cmd("CLUSTER").arg("NODES").take()]).await?.pop().unwrap_or(Value::Nil);
    let node = peer.endpoint();
    if let Value::ServerError(refusal) = &reply {
        let detail = refusal.details().unwrap_or_default();
        return Err(if detail.contains("cluster support disabled") {
            format!("{node} is no node of a Cluster; write {}", servers.in_form(Form::Server)).into()
        } else {
            format!(
                "{node} answered {} {detail}; docs/reference/sources/redis.md lists what the user needs",
                refusal.code()
            )
            .into()
        });
    }
    let map = String::from_redis_value(reply).ok().and_then(|text| SlotMap::parse(&text, &node.host));
    map.ok_or_else(|| format!("{node} knows no node that has a slot, or over {MOST_NODES} primaries").into())
}

fn lost(cause: &str) -> Unknown {
    Unknown::failed(format!("Cluster node {cause}"))
}
