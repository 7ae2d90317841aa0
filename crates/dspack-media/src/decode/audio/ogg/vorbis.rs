//! Vorbis. Parsing a stream's setup takes longer than decoding a short clip, and the files of one
//! dataset have very few setups between them, so decoders are kept by their headers.

use lewton::audio::{PreviousWindowRight, read_audio_packet_generic};
use lewton::header::{IdentHeader, SetupHeader, read_header_ident, read_header_setup};
use symphonia::core::codecs::audio::AudioDecoder;
use symphonia::core::codecs::audio::well_known::CODEC_ID_VORBIS;
use symphonia::default::codecs::VorbisDecoder;

use super::setup::residue_types;
use crate::decode::audio::sink::Sink;
use crate::decode::audio::{LruCache, codec};
use crate::decode::{Error, Result};

const NAME: &str = "Vorbis stream";
/// The length of the first header.
const IDENTIFICATION_LEN: usize = 30;
/// The type of residue that codes all channels as one vector.
const INTERLEAVED: u32 = 2;

#[derive(Default)]
pub(in crate::decode::audio) struct VorbisCache(LruCache<Vec<u8>, Vorbis>);

impl VorbisCache {
    /// A decoder at the start of a stream with these headers.
    pub(super) fn get(&mut self, identification: &[u8], setup: &[u8]) -> Result<&mut Vorbis> {
        let identification = identification.get(..IDENTIFICATION_LEN).unwrap_or(identification);
        let headers = [identification, setup].concat();
        let vorbis = self.0.get_or_make(headers, |_| Vorbis::new(identification, setup))?;
        match vorbis {
            Vorbis::Fast(decoder) => decoder.reset(),
            Vorbis::General(decoder) => decoder.2 = PreviousWindowRight::new(),
        }
        Ok(vorbis)
    }
}

/// Symphonia is the faster, but gives wrong samples where channels have residues of their own or are
/// coupled in several steps. So it gets mono and the usual stereo, and Lewton the rest.
pub(super) enum Vorbis {
    Fast(Box<VorbisDecoder>),
    General(Box<(IdentHeader, SetupHeader, PreviousWindowRight)>),
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::damaged(NAME, why)
}

impl Vorbis {
    fn new(identification: &[u8], setup: &[u8]) -> Result<Self> {
        let residues = residue_types(setup);
        let residues =
            residues.ok_or_else(|| damaged("its setup is malformed or absurdly large"))?;
        let header = read_header_ident(identification).map_err(damaged)?;
        let channels = header.audio_channels;
        if channels == 1 || channels == 2 && residues.iter().all(|&kind| kind == INTERLEAVED) {
            let headers = [identification, setup].concat();
            let decoder = codec::open(NAME, VorbisDecoder::try_new, CODEC_ID_VORBIS, &headers)?;
            return Ok(Self::Fast(Box::new(decoder)));
        }
        let blocks = (header.blocksize_0, header.blocksize_1);
        let setup = read_header_setup(setup, channels, blocks).map_err(damaged)?;
        Ok(Self::General(Box::new((header, setup, PreviousWindowRight::new()))))
    }

    /// Gives the packet's length in frames. The first has none.
    pub(super) fn decode(&mut self, packet: &[u8], at: i64, sink: &mut Sink<'_>) -> Result<usize> {
        match self {
            Self::Fast(decoder) => {
                codec::deliver(codec::decode(NAME, &mut **decoder, packet)?, at, sink)
            }
            Self::General(decoder) => {
                let (header, setup, overlap) = &mut **decoder;
                let planes: Vec<Vec<f32>> =
                    read_audio_packet_generic(header, setup, packet, overlap).map_err(damaged)?;
                sink.push_planes(at, planes.iter().map(Vec::as_slice), |sample| sample)?;
                Ok(planes.first().map_or(0, Vec::len))
            }
        }
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use crate::decode::{AudioDecoder, AudioOptions, Segment};

    #[test]
    fn files_with_one_setup_share_a_decoder() {
        let mut decoder = AudioDecoder::default();
        for (name, kept) in
            [("8000_mono", 1), ("8000_mono", 1), ("48000_stereo", 2), ("8000_mono", 2)]
        {
            let file = std::fs::read(format!("../../fixtures/audio/{name}.ogg")).unwrap();
            let options = AudioOptions::default();
            decoder.decode(&file, Segment::default(), &options, 0, &mut Vec::new()).unwrap();
            assert_eq!(decoder.vorbis.0.0.len(), kept);
        }
    }
}
