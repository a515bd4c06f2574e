//! Why a number is what it is.

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {}

impl std::fmt::Display for Reason {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {}
    }
}
