//! Reads one reply of a pipeline, where the server's refusal makes one queue unknown and no more.

use redis::{FromRedisValue, Value};
use tidegate_core::reading::Unknown;

use super::Reply;

pub fn parse<T: FromRedisValue>(reply: Reply, key: &str) -> Result<T, Unknown> {
    let reply = reply?;
    let Value::ServerError(refusal) = reply else {
        // The parser's own error would quote the reply, which may hold a task's arguments.
        return T::from_redis_value(reply).map_err(|_| Unknown::failed(format!("key {key:?}: an unexpected reply")));
    };
    let detail = refusal.details().unwrap_or_default();
    let advice = match refusal.code() {
        "ERR" if detail.contains("no such key") => return Err(Unknown::missing(format!("key {key:?} does not exist"))),
        "WRONGTYPE" => "; check the queue's name and the URL's `layout`",
        "NOPERM" => "; docs/reference/sources/redis.md lists what the user needs",
        _ => "",
    };
    Err(Unknown::failed(format!("key {key:?}: Redis answered {} {detail}{advice}", refusal.code())))
}

/// The code of a refusal, such as `NOPERM`.
pub fn refusal(reply: &Reply) -> Option<&str> {
    if let Ok(Value::ServerError(refusal)) = reply { Some(refusal.code()) } else { None }
}
