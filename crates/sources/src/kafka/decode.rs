//! Decodes a reply without trusting its lengths.
//!
//! The codec reserves room for a list before it reads it, so four damaged bytes could ask for more memory than there is
//! and end the process. So a first pass caps every 32-bit number at just over the bytes that remain. A list whose
//! length was capped cannot be read to its end, so a pass that succeeds shows that every length is true. If it capped
//! some other number, the reply is read again unaltered.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::messages::ResponseHeader;
use kafka_protocol::protocol::buf::ByteBuf;
use kafka_protocol::protocol::{Decodable, HeaderVersion};

use super::error::ConnectionError;

/// Three bytes hold lengths up to two million.
const LONGEST_VARINT: u8 = 3;

pub(super) fn decode<R: Decodable + HeaderVersion>(frame: Bytes, version: i16) -> Result<R, ConnectionError> {
    let mut check = LengthCheck { frame: frame.clone(), altered: false, varint_bytes: 0 };
    let reply = read(&mut check, version)?;
    if check.altered { read(&mut { frame }, version) } else { Ok(reply) }
}

fn read<R: Decodable + HeaderVersion>(frame: &mut impl ByteBuf, version: i16) -> Result<R, ConnectionError> {
    ResponseHeader::decode(frame, R::header_version(version)).map_err(ConnectionError::codec)?;
    R::decode(frame, version).map_err(ConnectionError::codec)
}

struct LengthCheck {
    frame: Bytes,
    /// A number was cut down. It may have been a port or an id rather than a length.
    altered: bool,
    varint_bytes: u8,
}

impl Buf for LengthCheck {
    fn remaining(&self) -> usize {
        self.frame.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.frame.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.frame.advance(count);
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let number = self.frame.try_get_i32()?;
        let just_too_long = i32::try_from(self.frame.len() + 1).unwrap_or(i32::MAX);
        self.altered |= number > just_too_long;
        Ok(number.min(just_too_long))
    }

    /// The codec reads varints through this, and otherwise only booleans.
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let byte = self.frame.try_get_u8()?;
        self.varint_bytes = if byte < 0x80 { 0 } else { self.varint_bytes + 1 };
        if self.varint_bytes < LONGEST_VARINT { Ok(byte) } else { Err(TryGetError { requested: 1, available: 0 }) }
    }
}

impl ByteBuf for LengthCheck {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.frame.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.frame.split_to(size)
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::{FindCoordinatorResponse, MetadataResponse, OffsetFetchResponse};

    use super::*;

    #[test]
    fn a_list_of_billions_is_refused_before_room_is_made_for_it() {
        let (header, throttle) = ([0; 4], [0; 4]);
        let fixed = [&header[..], &throttle, &i32::MAX.to_be_bytes()].concat();
        assert!(decode::<MetadataResponse>(fixed.into(), 8).is_err());
        let varint = [&header[..], &[0], &throttle, &[0xff, 0xff, 0xff, 0xff, 0x0f]].concat();
        assert!(decode::<OffsetFetchResponse>(varint.into(), 8).is_err());
    }

    #[test]
    fn a_large_number_that_is_no_length_is_kept() {
        let frame =
            [&[0; 10][..], &[0xff; 2], &i32::MAX.to_be_bytes(), &[0, 1, b'h'], &9092_i32.to_be_bytes()].concat();
        let reply: FindCoordinatorResponse = decode(frame.into(), 2).unwrap();
        assert_eq!((reply.node_id.0, reply.host.as_str(), reply.port), (i32::MAX, "h", 9092));
    }
}
