//! Finds the samples in a WAV or a SPHERE file, and how they are encoded.

use super::adpcm::{Adpcm, Variant};
use super::mp3::Mp3;
use super::pcm::{Encoding, Pcm};
use super::{CONVERT_HINT, Track};
use crate::decode::source::Reader;
use crate::decode::{Error, Result};
use crate::mp3::Lead;
use crate::sphere::{self, Coding};
use crate::wav::{self, A_LAW, FLOAT, GSM, IMA_ADPCM, MS_ADPCM, MU_LAW, PCM};

const MPEG_LAYER_3: u16 = 0x55;

pub(super) fn open(reader: &mut Reader<'_>) -> Result<Box<dyn Track>> {
    let mut parser = wav::Parser::default();
    let mut offset = 0;
    while !parser.is_done() && offset < reader.size() {
        let bytes = reader.rest_of_block(offset)?;
        parser.feed(bytes);
        offset += bytes.len() as u64;
    }
    let Some(data) = parser.data(reader.size()) else {
        let head = reader.get(0, 12)?;
        return Err(match head.ends_with(b"WAVE") {
            true => {
                Error::damaged("WAV", "it lacks a usable `fmt ` chunk, or a `data` chunk after it")
            }
            false => Error::other_format(head, "audio"),
        });
    };
    reader.narrow(data.bytes.clone());
    let wav::Data { info, format, is_big_endian, .. } = data;
    let encoding = match (format.encoding, format.sample_len()) {
        (PCM, 1) => Encoding::Unsigned8,
        (PCM, 4) if format.bits_per_sample == 24 => place_of_24_bits(reader, is_big_endian)?,
        (PCM, len @ 2..=4) => Encoding::Signed(len as usize),
        (FLOAT, 4) => Encoding::Float32,
        (FLOAT, 8) => Encoding::Float64,
        (A_LAW, _) => Encoding::ALaw,
        (MU_LAW, _) => Encoding::MuLaw,
        (IMA_ADPCM, _) => return Ok(Box::new(Adpcm::new(Variant::Ima, &data)?)),
        (MS_ADPCM, _) => return Ok(Box::new(Adpcm::new(Variant::Microsoft, &data)?)),
        (MPEG_LAYER_3, _) => return Ok(Box::new(Mp3::open(reader, Lead::Junk)?)),
        (PCM | FLOAT, _) => {
            return Err(not_decoded(format_args!("a WAV of {} bits", format.bits_per_sample)));
        }
        (GSM, _) => return Err(not_decoded("GSM 6.10 in a WAV")),
        (code, _) => return Err(not_decoded(format_args!("the WAV encoding {code:#06x}"))),
    };
    Ok(Box::new(Pcm { info, encoding, is_big_endian }))
}

/// RIFF puts 24 bits at the top of four bytes, ALSA at the bottom, and Cool Edit stores floats under
/// that header. The first samples that are not silent tell which it is.
fn place_of_24_bits(reader: &mut Reader<'_>, is_big_endian: bool) -> Result<Encoding> {
    const SAMPLES: usize = 4096;
    let read = if is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
    let mut samples = Vec::new();
    for offset in (0..reader.size()).step_by(4 * SAMPLES) {
        let stored = reader.get(offset, 4 * SAMPLES)?.as_chunks().0.iter();
        samples.extend(stored.map(|&it| read(it)).filter(|&it| it != 0));
        if samples.len() >= SAMPLES {
            break;
        }
    }
    let is_float = |&it: &u32| it << 1 == 0 || (1e-20..16.0).contains(&f32::from_bits(it).abs());
    Ok(if samples.iter().all(|it| it & 0xff == 0) {
        Encoding::Signed(4)
    } else if samples.iter().all(|it| matches!(it >> 24, 0 | 0xff)) {
        Encoding::Low24Of32
    } else if samples.iter().all(is_float) {
        Encoding::Float32
    } else {
        Encoding::Signed(4)
    })
}

pub(super) fn open_sphere(reader: &mut Reader<'_>) -> Result<Box<dyn Track>> {
    let len = sphere::header_len(reader.get(0, 16)?).unwrap_or(0);
    let mut parser = sphere::Parser::default();
    parser.feed(reader.get(0, len as usize)?);
    let found = parser.header().and_then(|header| Some((header, header.info(reader.size())?)));
    let (header, info) =
        found.ok_or_else(|| Error::damaged("SPHERE file", "its header is incomplete"))?;
    let encoding = match (header.coding, header.sample_len) {
        (Coding::Pcm, Some(len @ 1..=4)) => Encoding::Signed(len.into()),
        (Coding::Pcm, _) => return Err(Error::damaged("SPHERE file", "`sample_n_bytes` is wrong")),
        (Coding::ALaw, _) => Encoding::ALaw,
        (Coding::MuLaw, _) => Encoding::MuLaw,
        (Coding::Compressed, _) => {
            return Err(
                not_decoded("compressed SPHERE").with_hint("convert it with sph2pipe first")
            );
        }
    };
    reader.narrow(header.len..u64::MAX);
    Ok(Box::new(Pcm { info, encoding, is_big_endian: header.is_big_endian }))
}

fn not_decoded(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format_args!("{what} cannot be decoded")).with_hint(CONVERT_HINT)
}
