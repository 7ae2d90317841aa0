//! Vorbis: three header packets, then audio in blocks of two sizes.

use crate::AudioInfo;
use crate::input::field;

const MAX_MODES: u32 = 64;
/// The bytes that hold the longest list of modes: a count, the modes and the framing bit, with up
/// to seven bits of padding.
pub(super) const MODES_LEN: usize = (6 + MAX_MODES as usize * 41 + 1 + 7).div_ceil(8);

pub(super) struct Vorbis {
    info: AudioInfo,
    short_block: u32,
    long_block: u32,
    has_comments: bool,
    modes: Option<Modes>,
    previous_block: Option<u32>,
}

impl Vorbis {
    pub(super) fn identify(packet: &[u8]) -> Option<Self> {
        // The four zeros are the version.
        let fields = packet.strip_prefix(b"\x01vorbis\0\0\0\0")?;
        let channels = *fields.first()?;
        let sample_rate = u32::from_le_bytes(field(fields, 1)?);
        let exponents = *fields.get(17)?;
        Some(Self {
            info: AudioInfo::new(sample_rate, channels.into(), None)?,
            short_block: 1 << (exponents & 15),
            long_block: 1 << (exponents >> 4),
            has_comments: false,
            modes: None,
            previous_block: None,
        })
    }

    pub(super) fn has_headers(&self) -> bool {
        self.modes.is_some()
    }

    /// Takes both ends of the second or third packet. `None` means that it is not that header.
    pub(super) fn read_header(&mut self, head: &[u8], tail: &[u8]) -> Option<()> {
        if self.has_comments {
            head.strip_prefix(b"\x05vorbis")?;
            self.modes = Some(Modes::from_setup_tail(tail)?);
        } else {
            head.strip_prefix(b"\x03vorbis")?;
            self.has_comments = true;
        }
        Some(())
    }

    /// The samples that the next packet adds, or `None` if it is not audio.
    pub(super) fn duration(&mut self, packet: &[u8]) -> Option<u32> {
        let first = packet.first().filter(|&first| first & 1 == 0)?;
        let is_long = self.modes?.is_long(first >> 1);
        let block = if is_long { self.long_block } else { self.short_block };
        // Output runs from the middle of one block to the middle of the next, and they overlap by
        // half, so the first gives none.
        let previous = self.previous_block.replace(block);
        Some(previous.map_or(0, |previous| previous.saturating_add(block) / 4))
    }

    pub(super) fn info(&self, granules: Option<u64>) -> AudioInfo {
        AudioInfo { frames: granules, ..self.info }
    }
}

/// Every audio packet names a mode, which sets its block size.
#[derive(Clone, Copy)]
struct Modes {
    count: u32,
    /// Bit `n` is set if mode `n` uses the long block.
    long: u64,
}

impl Modes {
    /// The modes end the setup header, behind kilobytes of codebooks that have no stated length, so
    /// they are read backwards. A mode is known by its 32 zero bits, and the start of the list by a
    /// count that fits. Part of a mode can pass for a small count, so the longest list wins.
    fn from_setup_tail(tail: &[u8]) -> Option<Self> {
        let mut bits = tail.iter().rev().flat_map(|byte| (0..8).rev().map(move |n| byte >> n & 1));
        bits.find(|&framing| framing == 1)?;
        let mut found = None;
        let mut long = 0;
        for count in 1..=MAX_MODES {
            // The mapping, the window and transform types, and the block flag.
            let mode = (read(&mut bits, 8), read(&mut bits, 32), read(&mut bits, 1));
            let (Some(0..64), Some(0), Some(flag)) = mode else { break };
            long = long << 1 | u64::from(flag);
            if read(&mut bits.clone(), 6) == count.checked_sub(1) {
                found = Some(Self { count, long });
            }
        }
        found
    }

    /// `bits` starts with a mode's number, in as few bits as the count allows.
    fn is_long(self, bits: u8) -> bool {
        let mode = u32::from(bits) & self.count.next_power_of_two().saturating_sub(1);
        self.long >> mode & 1 == 1
    }
}

/// Vorbis packs the lowest bit first, so going backwards meets the highest first.
fn read(bits: &mut impl Iterator<Item = u8>, width: u32) -> Option<u32> {
    (0..width).try_fold(0, |value, _| Some(value << 1 | u32::from(bits.next()?)))
}
