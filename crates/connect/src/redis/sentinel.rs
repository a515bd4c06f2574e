//! Asks the Sentinels which server is the primary.
//!
//! The primary itself is the last to know that it was replaced, and a Sentinel that was down or cut off names the old
//! one too. So all of them are asked, every time, and the newest configuration wins. A failover needs a majority,
//! so any half of the Sentinels includes one that knows of it.

use std::collections::HashMap;

use futures::future::join_all;
use redis::{FromRedisValue, Value, cmd};
use tidegate_core::Name;

use super::peer::Peer;
use super::replication::Replication;
use super::servers::Endpoint;
use crate::{Failure, Profile};

pub(super) struct Sentinels {
    peers: Vec<Peer>,
    master_name: String,
}

/// Changes with every failover, also with one back to an earlier server.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Primary {
    pub endpoint: Endpoint,
    epoch: u64,
}

pub(super) struct Verdict {
    pub primary: Primary,
    replicas: usize,
    /// Why the others gave no answer, if fewer than half did.
    too_few: Option<String>,
}

impl Sentinels {
    pub fn new(profile: &Profile, sentinels: &[Endpoint], master_name: &str) -> Self {
        let peers = sentinels.iter().map(|sentinel| Peer::new(profile, sentinel)).collect();
        Self { peers, master_name: master_name.into() }
    }

    pub async fn ask(&mut self) -> Result<Verdict, Failure> {
        let (mut verdicts, mut causes) = (Vec::new(), Vec::new());
        for answer in self.ask_each().await {
            match answer {
                Ok(verdict) => verdicts.push(verdict),
                Err(cause) => causes.push(cause),
            }
        }
        let votes = |primary: &Primary| verdicts.iter().filter(|other| other.primary == *primary).count();
        let newest = verdicts.iter().max_by_key(|verdict| (verdict.primary.epoch, votes(&verdict.primary)));
        let newest = newest.ok_or_else(|| format!("no Sentinel names a primary: {}", causes.join(", and ")))?;
        let too_few = (verdicts.len() < causes.len()).then(|| causes.join(", and "));
        Ok(Verdict { primary: newest.primary.clone(), replicas: newest.replicas, too_few })
    }

    /// Why each Sentinel that names no primary does not.
    pub async fn troubles(&mut self) -> Vec<Name> {
        self.ask_each().await.into_iter().filter_map(Result::err).collect()
    }

    async fn ask_each(&mut self) -> Vec<Result<Verdict, Name>> {
        let asked: Vec<_> = self.peers.iter_mut().map(|peer| ask_one(peer, &self.master_name)).collect();
        join_all(asked).await
    }
}

impl Verdict {
    /// Checks the Sentinels' answer against the role that the named server reports.
    pub fn check(&self, server: &Replication) -> Result<(), Failure> {
        let named = &self.primary.endpoint;
        if server.is_replica {
            return Err(format!("Sentinel names {named} as the primary, but that is a replica").into());
        }
        // While every replica follows it, none can have taken its place.
        let is_followed_by_all = self.replicas > 0 && server.live_replicas >= self.replicas;
        match &self.too_few {
            Some(causes) if !is_followed_by_all => {
                Err(format!("too few Sentinels answer to be sure that {named} is still the primary: {causes}").into())
            }
            _ => Ok(()),
        }
    }
}

async fn ask_one(peer: &mut Peer, name: &str) -> Result<Verdict, Name> {
    // The first has the epoch, but gives the old address until the last replica has been moved.
    let questions = ["MASTER", "GET-MASTER-ADDR-BY-NAME"].map(|what| cmd("SENTINEL").arg(what).arg(name).take());
    let replies = peer.ask(questions.into()).await?;
    let sentinel = peer.endpoint();
    if let Some(Value::ServerError(refusal)) = replies.iter().find(|reply| matches!(reply, Value::ServerError(_))) {
        let detail = refusal.details().unwrap_or_default();
        let why = if detail.contains("No such master") {
            format!("knows no primary called {name:?}; check `master_name`")
        } else if detail.contains("unknown command") {
            "is no Sentinel; give the Sentinels' port, which is usually 26379, or write redis://".into()
        } else {
            format!("answered {} {detail}; docs/reference/sources/redis.md lists what the user needs", refusal.code())
        };
        return Err(format!("{sentinel} {why}").into());
    }
    parse(&replies).ok_or_else(|| format!("{sentinel} gave an unexpected reply").into())
}

fn parse(replies: &[Value]) -> Option<Verdict> {
    let [state, address] = replies else { return None };
    let state = HashMap::<String, String>::from_redis_value_ref(state).ok()?;
    let (host, port) = FromRedisValue::from_redis_value_ref(address).ok()?;
    let primary = Primary { endpoint: Endpoint { host, port }, epoch: state.get("config-epoch")?.parse().ok()? };
    Some(Verdict { primary, replicas: state.get("num-slaves")?.parse().ok()?, too_few: None })
}
