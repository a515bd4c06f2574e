//! Bytes in any common encoding, as UTF-8 with `\n` line ends and no byte-order mark.

use std::io::{self, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The largest file that is read whole. The rules of 10,000 consumers take about 2 MiB.
pub const MAX_FILE_BYTES: u64 = 32 << 20;
/// The encoding is judged from the first chunk.
const CHUNK_BYTES: u64 = 1 << 20;

/// All of `input`, unless it is larger than [`MAX_FILE_BYTES`].
pub fn read(input: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if input.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(invalid(format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let mut decoded = Decoded::new(bytes.as_slice());
    decoded.decoder = Some(encoding(&bytes)?.new_decoder());
    io::read_to_string(decoded)
}

/// Decodes as it is read, so that input of any size takes little memory.
pub struct Decoded<R> {
    input: R,
    decoder: Option<encoding_rs::Decoder>,
    ready: io::Cursor<Vec<u8>>,
    after_carriage_return: bool,
    ended: bool,
}

impl<R: Read> Decoded<R> {
    pub fn new(input: R) -> Self {
        Self { input, decoder: None, ready: io::Cursor::default(), after_carriage_return: false, ended: false }
    }

    fn refill(&mut self) -> io::Result<()> {
        let mut chunk = Vec::new();
        self.ended = ((&mut self.input).take(CHUNK_BYTES).read_to_end(&mut chunk)? as u64) < CHUNK_BYTES;
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            none => none.insert(encoding(&chunk)?.new_decoder()),
        };
        let mut text = vec![0; decoder.max_utf8_buffer_length_without_replacement(chunk.len()).unwrap_or_default()];
        let (result, _, written) = decoder.decode_to_utf8_without_replacement(&chunk, &mut text, self.ended);
        if result != DecoderResult::InputEmpty {
            self.ended = true;
            let name = decoder.encoding().name();
            return Err(invalid(format!("it starts as {name} text but does not stay so; save it again as UTF-8")));
        }
        text.truncate(written);
        text.retain_mut(|byte| {
            let second_half = *byte == b'\n' && self.after_carriage_return;
            self.after_carriage_return = *byte == b'\r';
            if self.after_carriage_return {
                *byte = b'\n';
            }
            !second_half
        });
        self.ready = io::Cursor::new(text);
        Ok(())
    }
}

impl<R: Read> Read for Decoded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.ready.read(buffer)?;
            if count > 0 || self.ended || buffer.is_empty() {
                return Ok(count);
            }
            self.refill()?;
        }
    }
}

fn encoding(start: &[u8]) -> io::Result<&'static Encoding> {
    if let Some((encoding, _)) = Encoding::for_bom(start) {
        return Ok(encoding);
    }
    match start {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err(invalid("it is a workbook or an archive, not text; save it as CSV"));
        }
        [0x1f, 0x8b, ..] => return Err(invalid("it is compressed; unpack it first")),
        [1..=255, 0, 1..=255, 0, ..] => return Ok(UTF_16LE),
        [0, 1..=255, 0, 1..=255, ..] => return Ok(UTF_16BE),
        _ => {}
    }
    // An error without a length is only a character that the end of the chunk cut in two.
    let Some(error) = str::from_utf8(start).err().filter(|error| error.error_len().is_some()) else { return Ok(UTF_8) };
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let telling = &start[error.valid_up_to().saturating_sub(1 << 10)..];
    detector.feed(&telling[..telling.len().min(64 << 10)], false);
    Ok(detector.guess(None, Utf8Detection::Deny))
}

fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}
