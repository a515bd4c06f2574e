//! For sources that make one request for each queue, where a failure may be the queue's or the whole source's.

use tidegate_core::Name;
use tidegate_core::reading::Unknown;

use crate::Failure;

#[derive(Clone, Debug)]
pub enum Trouble {
    OfQueue(Unknown),
    /// The server did not answer, or refused the login. If other requests went through, it is the queue's after all.
    OfSource(Name),
}

impl From<Unknown> for Trouble {
    fn from(unknown: Unknown) -> Self {
        Self::OfQueue(unknown)
    }
}

impl From<Trouble> for Unknown {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::OfQueue(unknown) => unknown,
            Trouble::OfSource(cause) => Self::failed(cause),
        }
    }
}

/// Takes each request's trouble, if it had any. Fails if there were requests and all failed with [`Trouble::OfSource`].
pub fn check_source_answered<'a>(requests: impl Iterator<Item = Option<&'a Trouble>>) -> Result<(), Failure> {
    let mut first = None;
    for trouble in requests {
        let Some(Trouble::OfSource(cause)) = trouble else { return Ok(()) };
        first.get_or_insert(cause);
    }
    first.map_or(Ok(()), |cause| Err(cause.to_string().into()))
}
