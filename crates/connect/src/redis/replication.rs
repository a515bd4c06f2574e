//! What a server says of its own role.

use std::collections::HashMap;

use redis::{FromRedisValue, RedisError, Value, cmd};

use super::socket::Socket;

/// A primary pings its replicas every 10 s, but a link that went silent is reported as up for a minute.
const LONGEST_SILENCE_SECONDS: u64 = 15;
/// A replica reports to its primary every second.
const LONGEST_LAG_SECONDS: u64 = 2;

/// The most that this user may ask of this server.
#[derive(Clone, Copy)]
pub(super) enum RoleQuery {
    Info,
    /// It needs no right, and gives only the role.
    Hello,
    /// A proxy may know neither.
    Nothing,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Replication {
    pub is_replica: bool,
    /// A primary and its replicas share it. A replica that is promoted takes a new one. `None` without `INFO`.
    pub id: Option<String>,
    /// For a replica.
    pub hears_its_primary: bool,
    pub replicas: usize,
    /// Those that have reported a moment ago.
    pub live_replicas: usize,
}

/// The fields of `HELLO`'s reply that are text. None if it is refused.
pub(super) async fn hello(socket: &mut Socket) -> Result<HashMap<String, String>, RedisError> {
    let reply: Option<Value> = unless_unavailable(cmd("HELLO").query_async(socket).await)?;
    let fields = reply.and_then(|reply| HashMap::<String, Value>::from_redis_value(reply).ok()).unwrap_or_default();
    Ok(fields.into_iter().filter_map(|(name, value)| Some((name, String::from_redis_value(value).ok()?))).collect())
}

impl RoleQuery {
    /// What is refused is not asked again.
    pub async fn ask(&mut self, socket: &mut Socket) -> Result<Replication, RedisError> {
        if let Self::Info = self {
            match unless_unavailable::<String>(cmd("INFO").arg("replication").query_async(socket).await)? {
                Some(info) => return Ok(Replication::parse(&info)),
                None => *self = Self::Hello,
            }
        }
        if let Self::Hello = self {
            match hello(socket).await?.get("role") {
                Some(role) => return Ok(Replication { is_replica: role == "replica", ..Replication::default() }),
                None => *self = Self::Nothing,
            }
        }
        Ok(Replication::default())
    }
}

/// `None` if the server lacks the command, or the user the right. Proxies have words of their own for that.
fn unless_unavailable<T>(reply: Result<T, RedisError>) -> Result<Option<T>, RedisError> {
    const TRANSIENT: [&str; 4] = ["BUSY", "LOADING", "MASTERDOWN", "NOAUTH"];
    match reply {
        Err(refusal) if refusal.code().is_some_and(|code| !TRANSIENT.contains(&code)) => Ok(None),
        reply => reply.map(Some),
    }
}

impl Replication {
    fn parse(info: &str) -> Self {
        let fields: HashMap<_, _> = info.lines().filter_map(|line| line.split_once(':')).collect();
        let is = |name, value| fields.get(name) == Some(&value);
        let number = |name| fields.get(name).and_then(|text| text.parse::<u64>().ok());
        let is_silent = number("master_last_io_seconds_ago") > Some(LONGEST_SILENCE_SECONDS);
        let replicas = fields.values().filter(|replica| replica.contains("state=online"));
        let lag = |replica: &str| replica.split(',').find_map(|part| part.strip_prefix("lag=")?.parse::<u64>().ok());
        Self {
            is_replica: is("role", "slave") || is("role", "replica"),
            id: Some(fields.get("master_replid").copied().unwrap_or_default().into()),
            hears_its_primary: is("master_link_status", "up") && !is_silent,
            replicas: replicas.clone().count(),
            live_replicas: replicas
                .filter_map(|replica| lag(replica))
                .filter(|&lag| lag <= LONGEST_LAG_SECONDS)
                .count(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_that_is_called_up_but_has_gone_silent_does_not_count() {
        let replica =
            |seconds| format!("role:slave\r\nmaster_link_status:up\r\nmaster_last_io_seconds_ago:{seconds}\r\n");
        assert_eq!([10, 16].map(|seconds| Replication::parse(&replica(seconds)).hears_its_primary), [true, false]);
        let primary = Replication::parse(
            "role:master\r\nslave0:ip=::1,port=1,state=online,offset=9,lag=1\r\n\
             slave1:ip=::1,port=2,state=online,offset=9,lag=7\r\nslave2:ip=::1,port=3,state=wait_bgsave,offset=0,lag=0",
        );
        assert_eq!((primary.is_replica, primary.replicas, primary.live_replicas), (false, 2, 1));
    }
}
