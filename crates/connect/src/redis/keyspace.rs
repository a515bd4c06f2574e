//! All the keys of a source, wherever they are. What counts queues asks this, and knows nothing of servers.
//!
//! A round of questions goes between [`Keyspace::begin`] and [`Keyspace::finish`]. Its replies may be believed only
//! once that has succeeded.

use std::sync::Arc;

use redis::{Cmd, FromRedisValue, RedisError, ToRedisArgs, Value, cmd};
use tidegate_core::Name;
use tidegate_core::reading::Unknown;

use super::cluster::{Cluster, hash_tag};
use super::form::Form;
use super::servers::{Endpoint, Topology};
use super::{Connection, Options, Standing};
use crate::{Access, Failure};

/// A command about one key.
pub struct Request {
    pub(super) key: String,
    pub(super) command: Cmd,
}

/// `Err` if no server that has the key could be asked. A server's refusal is a value.
pub type Reply = Result<Value, Unknown>;

/// A server with a share of the keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard(Option<Endpoint>);

pub struct Keyspace {
    pub options: Arc<Options>,
    backend: Backend,
}

enum Backend {
    One(Single),
    Cluster(Cluster),
}

struct Single {
    connection: Connection,
    /// Ends the round.
    failure: Option<RedisError>,
}

impl Request {
    /// `verb` is what goes before the key, such as `LLEN` or `XINFO GROUPS`.
    pub fn new(verb: &str, key: &str) -> Self {
        let mut command = Cmd::new();
        for word in verb.split(' ') {
            command.arg(word);
        }
        command.arg(key);
        Self { key: key.into(), command }
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    #[must_use]
    pub fn arg(mut self, argument: impl ToRedisArgs) -> Self {
        self.command.arg(argument);
        self
    }
}

impl Keyspace {
    pub async fn open(access: &Access) -> Result<Self, Failure> {
        let options = Arc::new(Options::read(access)?);
        let backend = match &options.servers.topology {
            Topology::Cluster { seeds } => {
                Backend::Cluster(Cluster::open(&access.profile, seeds, &options.servers).await?)
            }
            _ => Backend::One(Single { connection: Connection::open(access).await?, failure: None }),
        };
        Ok(Self { options, backend })
    }

    pub async fn begin(&mut self) -> Result<(), Failure> {
        match &mut self.backend {
            Backend::One(_) => Ok(()),
            Backend::Cluster(cluster) => cluster.refresh(&self.options.servers).await,
        }
    }

    /// Fails if the source has to be opened anew, as after a failover.
    pub async fn finish(&mut self) -> Result<Standing, Failure> {
        match &mut self.backend {
            Backend::One(single) => match single.failure.take() {
                Some(failure) => Err(failure.into()),
                None => single.connection.confirm().await,
            },
            // A node refuses the keys that are no longer its own.
            Backend::Cluster(_) => Ok(Standing::Sure),
        }
    }

    /// Sends requests together, and returns a reply for each.
    pub async fn ask(&mut self, requests: Vec<Request>) -> Vec<Reply> {
        match &mut self.backend {
            Backend::One(single) => single.ask(requests.into_iter().map(|request| request.command).collect()).await,
            Backend::Cluster(cluster) => cluster.ask(&requests).await,
        }
    }

    pub async fn ask_one(&mut self, request: Request) -> Reply {
        self.ask(vec![request]).await.pop().unwrap_or(Ok(Value::Nil))
    }

    /// Those that can be asked now, in a fixed order. [`Self::check_reach`] says whether they are enough.
    pub fn shards(&mut self) -> Vec<Shard> {
        let Backend::Cluster(cluster) = &mut self.backend else { return vec![Shard(None)] };
        let reachable = cluster.primaries().filter(|(_, trouble)| trouble.is_none());
        reachable.map(|(node, _)| Shard(Some(node.clone()))).collect()
    }

    /// For a command that has no key, such as `SCAN`.
    pub async fn ask_shard(&mut self, shard: &Shard, command: Cmd) -> Reply {
        match (&mut self.backend, &shard.0) {
            (Backend::One(single), _) => single.ask_one(command).await,
            (Backend::Cluster(cluster), Some(node)) => cluster.ask_node(node, command).await,
            (Backend::Cluster(_), None) => Err(Unknown::failed("that is no node of the Cluster")),
        }
    }

    /// Fails unless the shards have every key that starts like this.
    pub async fn check_reach(&mut self, start: &str) -> Result<(), Unknown> {
        match &mut self.backend {
            Backend::One(single) => single.check_reach(start).await,
            Backend::Cluster(cluster) => cluster.check_reach(start),
        }
    }

    /// A sentence for each Sentinel or Cluster node that does not answer, although the source does.
    pub async fn troubles(&mut self) -> Vec<Name> {
        let (what, causes) = match &mut self.backend {
            Backend::One(single) => ("Sentinel", single.connection.sentinels_in_trouble().await),
            Backend::Cluster(cluster) => ("Cluster node", cluster.primaries().filter_map(|(_, cause)| cause).collect()),
        };
        causes.iter().map(|cause| format!("{what} {cause}").into()).collect()
    }
}

impl Single {
    async fn ask(&mut self, commands: Vec<Cmd>) -> Vec<Reply> {
        let count = commands.len();
        if self.failure.is_none() {
            match self.connection.pipeline(commands).await {
                Ok(values) => return values.into_iter().map(|value| self.reject_redirection(value)).collect(),
                Err(failure) => self.failure = Some(failure),
            }
        }
        vec![Err(Unknown::failed("the connection to Redis failed")); count]
    }

    async fn ask_one(&mut self, command: Cmd) -> Reply {
        self.ask(vec![command]).await.pop().unwrap_or(Ok(Value::Nil))
    }

    fn reject_redirection(&self, value: Value) -> Reply {
        match &value {
            Value::ServerError(refusal) if matches!(refusal.code(), "MOVED" | "ASK") => Err(self.only_one_node()),
            _ => Ok(value),
        }
    }

    /// One node of a Cluster is enough if it has every slot, or that of the keys' hash tag.
    async fn check_reach(&mut self, start: &str) -> Result<(), Unknown> {
        if !self.connection.is_cluster_node {
            return Ok(());
        }
        // A node that lacks the key's slot, such as a replica, redirects this.
        if let Value::ServerError(_) = self.ask_one(Cmd::exists(start)).await? {
            return Err(self.only_one_node());
        }
        if hash_tag(start).is_some() {
            return Ok(());
        }
        let info = String::from_redis_value(self.ask_one(cmd("CLUSTER").arg("INFO").take()).await?).unwrap_or_default();
        if info.lines().any(|line| line == "cluster_size:1") { Ok(()) } else { Err(self.only_one_node()) }
    }

    fn only_one_node(&self) -> Unknown {
        let url = self.connection.options.servers.in_form(Form::Cluster);
        Unknown::failed(format!("the URL names one node of a Redis Cluster, which has only some keys; write {url}"))
    }
}
