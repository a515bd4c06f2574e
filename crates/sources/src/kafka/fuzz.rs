//! For [`crate::fuzz`].

use std::sync::LazyLock;

use bytes::Bytes;
use kafka_protocol::messages::{
    ApiVersionsRequest, FetchRequest, FindCoordinatorRequest, ListOffsetsRequest, MetadataRequest, OffsetFetchRequest,
    SaslAuthenticateRequest, SaslHandshakeRequest,
};

use super::connection::Question;
use super::decode::decode;
use super::markers::Tail;
use super::scram::{Greeting, Hash, Proof, ScramError};

/// The first byte chooses the kind of reply, and the second one of the versions of it that Tidegate speaks.
pub fn reply(input: &[u8]) {
    let &[kind, version, ref rest @ ..] = input else { return };
    match kind % 10 {
        0 => reply_to::<ApiVersionsRequest>(version, rest),
        1 => reply_to::<SaslHandshakeRequest>(version, rest),
        2 => reply_to::<SaslAuthenticateRequest>(version, rest),
        3 => reply_to::<MetadataRequest>(version, rest),
        4 => reply_to::<FindCoordinatorRequest>(version, rest),
        5 => reply_to::<OffsetFetchRequest>(version, rest),
        6 => reply_to::<ListOffsetsRequest>(version, rest),
        7 => reply_to::<FetchRequest>(version, rest),
        8 => batches(rest),
        _ => scram(rest),
    }
}

fn reply_to<Q: Question>(choice: u8, frame: &[u8]) {
    let version = Q::SPOKEN.start() + i16::from(choice) % Q::SPOKEN.len() as i16;
    let _ = decode::<Q::Response>(Bytes::copy_from_slice(frame), version);
}

/// More markers than offsets would make a lag negative, however often a batch is sent.
fn batches(batches: &[u8]) {
    let mut tail = Tail::new(0..2);
    tail.read(batches);
    tail.read(batches);
    assert!((0..=2).contains(&tail.markers));
}

/// One proof serves for all inputs, since making it is slow by design. No input can know its password.
fn scram(message: &[u8]) {
    fn greeting() -> Greeting {
        Greeting::with_nonce(Hash::Sha256, "user", "ours".into())
    }
    static PROOF: LazyLock<Result<Proof, ScramError>> =
        LazyLock::new(|| greeting().prove(b"r=ours,s=c2FsdA==,i=4096", "pencil"));

    let _ = greeting().accept(message);
    assert!(PROOF.as_ref().is_ok_and(|proof| proof.verify(message).is_err()));
}
