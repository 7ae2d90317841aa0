//! The first directory of a TIFF structure, which is also what EXIF is.

use crate::input::{Buffer, take_from};

/// What may come before the structure in a PNG or a WebP, and does in a JPEG.
pub(crate) const EXIF_PREFIX: &[u8] = b"Exif\0\0";
const ORIENTATION: u64 = 274;

#[derive(Default)]
pub(crate) struct Parser {
    state: State,
    buffer: Buffer<12>,
    /// The bytes that lie before the directory.
    skip: u64,
    is_big_endian: bool,
    pub(crate) orientation: Option<u64>,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Header,
    Count,
    /// With the number that are left.
    Entries(u64),
    Done,
}

impl Parser {
    pub(crate) fn feed(&mut self, mut input: &[u8]) {
        while let Some(next) = self.step(&mut input) {
            self.state = next;
            self.buffer.clear();
        }
    }

    /// Completes the current state and returns the next, or `None` if the input runs out first.
    fn step(&mut self, input: &mut &[u8]) -> Option<State> {
        match self.state {
            State::Header => {
                self.buffer.fill_to(EXIF_PREFIX.len(), input).then_some(())?;
                if self.buffer.bytes() == EXIF_PREFIX {
                    return Some(State::Header);
                }
                self.buffer.fill_to(8, input).then(|| self.header().unwrap_or(State::Done))
            }
            State::Count => {
                take_from(input, &mut self.skip);
                self.buffer.fill_to(2, input).then(|| State::Entries(self.number(0, 2)))
            }
            State::Entries(count) => {
                let left = count.checked_sub(1)?;
                self.buffer.fill(input).then_some(())?;
                if self.number(0, 2) == ORIENTATION {
                    self.orientation = self.integer();
                }
                Some(State::Entries(left))
            }
            State::Done => None,
        }
    }

    fn header(&mut self) -> Option<State> {
        self.is_big_endian = match self.buffer.bytes() {
            [b'I', b'I', ..] => false,
            [b'M', b'M', ..] => true,
            _ => return None,
        };
        self.skip = self.number(4, 4).checked_sub(8)?;
        Some(State::Count)
    }

    /// The value of the entry in the buffer, if it is one integer.
    fn integer(&self) -> Option<u64> {
        let len = match self.number(2, 2) {
            3 | 8 => 2,
            4 | 9 => 4,
            _ => return None,
        };
        (self.number(4, 4) == 1).then(|| self.number(8, len))
    }

    /// The unsigned number in these bytes of the buffer.
    fn number(&self, offset: usize, len: usize) -> u64 {
        let bytes = self.buffer.bytes().iter().skip(offset).take(len);
        let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        if self.is_big_endian { bytes.fold(0, append) } else { bytes.rfold(0, append) }
    }
}
