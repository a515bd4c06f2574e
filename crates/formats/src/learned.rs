//! What consumers have learned, as it is stored: JSON with a version, in gzip.

use std::io::{self, Read};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tidegate_core::learned::Learned;
use tidegate_core::{ConsumerId, Name};

const VERSION: u32 = 1;
/// Half of what a ConfigMap holds, which leaves room for a copy that was set aside.
pub const MOST_BYTES: usize = 480 * 1024;
/// Unpacked. Real state packs about five to one.
const MOST_TEXT_BYTES: usize = 16 * 1024 * 1024;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is corrupt")]
    Corrupt,
    #[error("it has version {0}, and this Tidegate reads version {VERSION}")]
    OtherVersion(u32),
    #[error("it has too many consumers to fit {} KiB", MOST_BYTES / 1024)]
    TooLarge,
}

#[derive(Debug, Default)]
pub struct Unpacked {
    pub consumers: Vec<(ConsumerId, Learned)>,
    /// Entries that could not be used. The others are still read.
    pub corrupt: usize,
}

#[derive(Debug)]
pub struct Packed {
    pub bytes: Vec<u8>,
    /// Older history was left out to make it fit.
    pub is_shortened: bool,
}

#[derive(Serialize, Deserialize)]
struct Document<Consumers> {
    version: u32,
    #[serde(default)]
    consumers: Consumers,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    namespace: Name,
    name: Name,
    learned: Learned,
}

pub fn pack(consumers: Vec<(ConsumerId, Learned)>) -> Result<Packed, Error> {
    let entry = |(ConsumerId { namespace, name }, learned)| Entry { namespace, name, learned };
    let mut document = Document { version: VERSION, consumers: consumers.into_iter().map(entry).collect::<Vec<_>>() };
    let mut is_shortened = false;
    loop {
        let (bytes, text_bytes) = compress(&document).map_err(|_| Error::Corrupt)?;
        if bytes.len() <= MOST_BYTES && text_bytes <= MOST_TEXT_BYTES as u64 {
            return Ok(Packed { bytes, is_shortened });
        }
        is_shortened = false;
        for entry in &mut document.consumers {
            is_shortened |= entry.learned.forget_older_half();
        }
        if !is_shortened {
            return Err(Error::TooLarge);
        }
    }
}

fn compress(document: &Document<Vec<Entry>>) -> io::Result<(Vec<u8>, u64)> {
    let text = serde_json::to_vec(document)?;
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    let text_bytes = io::copy(&mut text.as_slice(), &mut encoder)?;
    Ok((encoder.finish()?, text_bytes))
}

pub fn unpack(bytes: &[u8]) -> Result<Unpacked, Error> {
    let mut text = String::new();
    GzDecoder::new(bytes).take(MOST_TEXT_BYTES as u64).read_to_string(&mut text).map_err(|_| Error::Corrupt)?;
    read(&text)
}

/// The JSON by itself.
pub fn read(text: &str) -> Result<Unpacked, Error> {
    // A later version may keep anything under `consumers`.
    let document: Document<Option<&RawValue>> = serde_json::from_str(text).map_err(|_| Error::Corrupt)?;
    if document.version != VERSION {
        return Err(Error::OtherVersion(document.version));
    }
    let entries = document.consumers.ok_or(Error::Corrupt)?;
    let entries: Vec<&RawValue> = serde_json::from_str(entries.get()).map_err(|_| Error::Corrupt)?;
    let sound = entries.iter().filter_map(|entry| serde_json::from_str::<Entry>(entry.get()).ok());
    let mut consumers: Vec<_> = sound
        .filter(|entry| entry.learned.is_plausible())
        .map(|Entry { namespace, name, learned }| (ConsumerId { namespace, name }, learned))
        .collect();
    consumers.sort_by(|a, b| a.0.cmp(&b.0));
    consumers.dedup_by(|a, b| a.0 == b.0);
    Ok(Unpacked { corrupt: entries.len() - consumers.len(), consumers })
}
