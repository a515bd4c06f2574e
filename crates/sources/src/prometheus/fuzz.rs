//! For [`crate::fuzz`].

use super::reply::{one_number, parse};

pub fn reply(input: &[u8]) {
    if let Some(Ok(number)) = parse(input).map(|series| one_number(&series?, "up")) {
        assert!(number.is_finite());
    }
}
