//! Redis and Valkey.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, FromRedisValue};
use rustix::process::Signal;
use tokio::sync::OnceCell;

use super::{Launch, Options, PASSWORD, Server, USER};
use crate::scratch::write;
use crate::{PATIENCE, Tls, Tool, free_address, scratch_dir};

/// A server on which [`PASSWORD`] is good both for the default user and for [`USER`].
pub struct Redis {
    server: Server,
    secure: Option<SocketAddr>,
    next_database: AtomicU32,
}

impl Redis {
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Redis> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await
    }

    pub async fn start() -> Self {
        Self::start_with(Options::default()).await
    }

    pub async fn start_with(options: Options) -> Self {
        Self::launch(Tool::Redis, "redis-server", options).await
    }

    pub async fn start_valkey(options: Options) -> Self {
        Self::launch(Tool::Valkey, "valkey-server", options).await
    }

    async fn launch(tool: Tool, name: &'static str, options: Options) -> Self {
        let dir = scratch_dir(name);
        let (address, secure) = (free_address(), free_address());
        let base = format!(
            "bind {}\nport {}\ndatabases 256\nsave \"\"\nappendonly yes\nappendfsync no\n\
             requirepass {PASSWORD}\nuser {USER} on >{PASSWORD} ~* &* +@all",
            address.ip(),
            address.port()
        );
        let tls = format!(
            "tls-port {}\ntls-ca-cert-file $CA\ntls-cert-file $CERT\ntls-key-file $KEY\ntls-auth-clients {}",
            secure.port(),
            if options.tls == Tls::Mutual { "yes" } else { "no" }
        );
        let mut command = tool.command(name);
        command.arg(write(&dir, "redis.conf", options.render(&base, &tls))).env("LC_ALL", "C");
        let launch = Launch { name, command, dir, address, ready: "Ready to accept connections", stop: Signal::TERM };
        let secure = (options.tls != Tls::Off).then_some(secure);
        Self { server: launch.start().await, secure, next_database: AtomicU32::new(0) }
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    /// A numbered database that no other test has.
    pub fn database(&self) -> RedisDatabase {
        let number = self.next_database.fetch_add(1, Ordering::Relaxed);
        RedisDatabase { address: self.server.address(), secure: self.secure, number }
    }
}

#[derive(Clone, Debug)]
pub struct RedisDatabase {
    address: SocketAddr,
    secure: Option<SocketAddr>,
    number: u32,
}

impl RedisDatabase {
    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn url(&self) -> String {
        format!("redis://:{PASSWORD}@{}/{}", self.address, self.number)
    }

    pub fn tls_url(&self) -> String {
        format!("rediss://:{PASSWORD}@{}/{}", self.secure.expect("this server was started with TLS"), self.number)
    }

    pub async fn connect(&self) -> MultiplexedConnection {
        let patient =
            AsyncConnectionConfig::new().set_connection_timeout(Some(PATIENCE)).set_response_timeout(Some(PATIENCE));
        let client = redis::Client::open(self.url()).expect("parse a Redis URL");
        client.get_multiplexed_async_connection_with_config(&patient).await.expect("connect to Redis")
    }

    /// Runs one command, such as `["LPUSH", "mail", "x"]`, which must succeed.
    pub async fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        let reply = redis::Cmd::new().arg(command).query_async(&mut self.connect().await).await;
        reply.unwrap_or_else(|error| panic!("{:?} failed: {error}", command.first()))
    }
}
