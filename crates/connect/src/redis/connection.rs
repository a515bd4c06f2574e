//! A connection to the one server that has all the keys. It never moves to another: after a failover it fails, so that
//! its owner discards whatever it had learnt from the old server.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::{ConnectionLike, PubSub};
use redis::{Cmd, Pipeline, RedisError, RedisFuture, Value};
use tidegate_core::Name;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Options;
use super::form::Form;
use super::named_server::NamedServer;
use super::replication::{RoleQuery, hello};
use super::sentinel::{Primary, Sentinels};
use super::servers::{Endpoint, Topology};
use super::socket::{self, Socket};
use crate::{Access, Failure, Profile};

const WATCH_EVERY: Duration = Duration::from_secs(1);
const WATCH_DEADLINE: Duration = Duration::from_secs(5);

/// How far what a server has said can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Sure,
    /// It may be out of date, for this reason.
    InDoubt(&'static str),
}

/// Its clones share one socket, which closes with the last. It sets no deadlines: they are the caller's.
#[derive(Clone)]
pub struct Connection {
    socket: Socket,
    server: Endpoint,
    pub options: Arc<Options>,
    /// A `redis://` URL names one node of a Cluster.
    pub(super) is_cluster_node: bool,
    check: Arc<Mutex<Check>>,
}

struct Check {
    question: RoleQuery,
    authority: Authority,
}

/// Who can say that the server is still the right one.
enum Authority {
    Itself(NamedServer),
    Sentinels(Sentinels, Primary),
}

impl Connection {
    pub async fn open(access: &Access) -> Result<Self, Failure> {
        let options = Arc::new(Options::read(access)?);
        let (server, authority) = match &options.servers.topology {
            Topology::Server(server) => (server.clone(), Authority::Itself(NamedServer::new(&access.profile))),
            Topology::Sentinel { sentinels, master_name, .. } => {
                let mut sentinels = Sentinels::new(&access.profile, sentinels, master_name);
                let primary = sentinels.ask().await?.primary;
                (primary.endpoint.clone(), Authority::Sentinels(sentinels, primary))
            }
            Topology::Cluster { .. } => {
                return Err("a Redis Cluster can only be counted: Celery's remote control does not work on one".into());
            }
        };
        let (socket, mode, question) = greet(access, &server, &options).await?;
        if mode == "sentinel" {
            return Err(format!("{server} is a Sentinel; write {}", options.servers.in_form(Form::Sentinel)).into());
        }
        let check = Arc::new(Mutex::new(Check { question, authority }));
        let connection = Self { socket, server, options, is_cluster_node: mode == "cluster", check };
        connection.confirm().await?;
        Ok(connection)
    }

    /// Fails if the server is no longer the right one. Call it after reading, and before believing what was read.
    pub async fn confirm(&self) -> Result<Standing, Failure> {
        let (check, socket) = (self.check.clone(), self.socket.clone());
        // In a task, so that a caller who is not being polled does not keep the lock from the other clones.
        AbortOnDropHandle::new(tokio::spawn(async move { check.lock().await.run(socket).await })).await?
    }

    /// Ends when the server is no longer the right one, or hangs. For a subscriber, who would only hear nothing more.
    pub async fn until_lost(self) {
        while let Ok(Ok(_)) = timeout(WATCH_DEADLINE, self.confirm()).await {
            sleep(WATCH_EVERY).await;
        }
    }

    /// Opens another connection to the same server, for subscribing to channels.
    pub async fn subscriber(&self, profile: &Profile) -> Result<PubSub, Failure> {
        socket::subscriber(&profile.access().await?, &self.server, &self.options.servers.login).await
    }

    pub(super) async fn sentinels_in_trouble(&self) -> Vec<Name> {
        match &mut self.check.lock().await.authority {
            Authority::Itself(_) => Vec::new(),
            Authority::Sentinels(sentinels, _) => sentinels.troubles().await,
        }
    }

    pub fn database(&self) -> i64 {
        self.options.database
    }

    /// Kombu's `global_keyprefix`, which goes before every key and channel.
    pub fn key_prefix(&self) -> &str {
        &self.options.prefix
    }

    /// Kombu's `sep`, which joins the parts of a binding.
    pub fn separator(&self) -> &str {
        &self.options.separator
    }

    /// The set in which Kombu lists an exchange's queues.
    pub fn bindings_key(&self, exchange: &str) -> String {
        self.options.bindings_key(exchange)
    }

    /// Sends commands together. The server's refusal of one is that command's value, and spoils no other.
    pub async fn pipeline(&mut self, commands: Vec<Cmd>) -> Result<Vec<Value>, RedisError> {
        self.socket.pipeline(commands).await
    }
}

/// Returns the socket, the server's mode, and what it may be asked.
async fn greet(access: &Access, server: &Endpoint, options: &Options) -> Result<(Socket, String, RoleQuery), Failure> {
    let open = || Socket::open(access, server, &options.servers.login, options.database);
    // A proxy such as twemproxy hangs up on a command that it does not know. Once may be chance.
    for _ in 0..2 {
        let mut socket = open().await?;
        match hello(&mut socket).await {
            Ok(mut fields) => return Ok((socket, fields.remove("mode").unwrap_or_default(), RoleQuery::Info)),
            Err(error) if error.is_connection_dropped() => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok((open().await?, String::new(), RoleQuery::Nothing))
}

impl Check {
    async fn run(&mut self, mut socket: Socket) -> Result<Standing, Failure> {
        match &mut self.authority {
            Authority::Itself(server) => {
                let replication = self.question.ask(&mut socket).await?;
                server.judge(&socket, &replication)
            }
            Authority::Sentinels(sentinels, ours) => {
                let verdict = sentinels.ask().await?;
                if verdict.primary != *ours {
                    return Err(
                        format!("Redis has failed over, and its primary is {}", verdict.primary.endpoint).into()
                    );
                }
                verdict.check(&self.question.ask(&mut socket).await?)?;
                Ok(Standing::Sure)
            }
        }
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        self.socket.req_packed_command(command)
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        all: &'a Pipeline,
        skip: usize,
        take: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.socket.req_packed_commands(all, skip, take)
    }

    fn get_db(&self) -> i64 {
        self.database()
    }
}
