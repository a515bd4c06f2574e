//! The fuzzer's way in to the private parsers of what servers answer. Each function panics if it finds a fault.

pub use crate::kafka::fuzz::reply as kafka;
use crate::{prometheus, rabbitmq, redis};

pub fn replies(input: &[u8]) {
    prometheus::fuzz::reply(input);
    rabbitmq::fuzz::frames(input);
    rabbitmq::fuzz::management(input);
    redis::fuzz::reply(input);
    redis::fuzz::task(input);
}
