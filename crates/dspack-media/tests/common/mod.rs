//! Inputs and shorthand shared by the tests.

#![allow(dead_code, reason = "each test file uses its own part")]

pub mod wav;

use std::fs;
use std::path::{Path, PathBuf};

use dspack_media::{Info, Probe};
use fastrand::Rng;

/// Sample rate, channels and frames.
pub type Attributes = Option<(u32, u32, Option<u64>)>;

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures")
}

pub fn audio(name: &str) -> Vec<u8> {
    fs::read(fixtures().join("audio").join(name)).unwrap()
}

pub fn json(path: &Path) -> serde_json::Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// The name and content of every audio fixture, in a fixed order.
pub fn all_audio() -> Vec<(String, Vec<u8>)> {
    let expected = json(&fixtures().join("audio/expected.json"));
    let names = expected["files"].as_object().unwrap().keys();
    names.map(|name| (name.clone(), audio(name))).collect()
}

fn fed_in_pieces(bytes: &[u8], size: usize) -> Option<Info> {
    let mut probe = Probe::new();
    for piece in bytes.chunks(size) {
        probe.feed(piece);
        probe.feed(&[]);
    }
    probe.finish()
}

fn of_audio(info: Option<Info>) -> Attributes {
    info?.audio().map(|info| (info.sample_rate, info.channels, info.frames))
}

pub fn in_pieces(bytes: &[u8], size: usize) -> Attributes {
    of_audio(fed_in_pieces(bytes, size))
}

/// What the headers of `bytes` say, checked to be the same when they are fed in pieces.
#[track_caller]
pub fn info(bytes: &[u8]) -> Option<Info> {
    let whole = dspack_media::probe(bytes);
    for size in [1, 7, 256] {
        assert_eq!(fed_in_pieces(bytes, size), whole, "in pieces of {size}");
    }
    whole
}

#[track_caller]
pub fn probe(bytes: &[u8]) -> Attributes {
    of_audio(info(bytes))
}

#[track_caller]
pub fn frames(bytes: &[u8]) -> Option<u64> {
    probe(bytes).expect("readable header").2
}

pub fn pages(mut file: &[u8]) -> Vec<Vec<u8>> {
    let mut pages = Vec::new();
    while !file.is_empty() {
        let lacing = &file[27..][..file[26].into()];
        let len = 27 + lacing.iter().map(|&len| 1 + usize::from(len)).sum::<usize>();
        pages.push(file.split_off(..len).unwrap().to_vec());
    }
    pages
}

pub fn granule(page: &[u8]) -> i64 {
    i64::from_le_bytes(page[6..14].try_into().unwrap())
}

pub fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    // Most of what is parsed is near the start of the file or of an Ogg page.
    let near = rng.usize(..bytes.len());
    let at = match rng.u8(..3) {
        0 => rng.usize(..100),
        1 => near + bytes[near..].iter().position(|&b| b == b'O').unwrap_or(0) + rng.usize(..40),
        _ => near,
    };
    let at = at.min(bytes.len() - 1);
    let end = (at + rng.usize(1..=8)).min(bytes.len());
    match rng.u8(..5) {
        0 => bytes[at..end].fill(0),
        1 => bytes[at..end].fill(0xff),
        2 => rng.fill(&mut bytes[at..end]),
        3 => bytes.insert(at, rng.u8(..)),
        _ => drop(bytes.drain(at..end)),
    }
}
