//! PBM, PGM and PPM, whose header is text: a magic, the width and the height, among comments.

use crate::ImageInfo;

pub(crate) fn matches(head: &[u8]) -> bool {
    matches!(head, [b'P', b'1'..=b'6', space, ..] if space.is_ascii_whitespace())
}

#[derive(Default)]
pub(crate) struct Parser {
    /// The digit of the magic, the width and the height.
    numbers: [u32; 3],
    /// How many of them have ended.
    count: usize,
    in_number: bool,
    in_comment: bool,
    is_unreadable: bool,
}

impl Parser {
    pub(crate) fn feed(&mut self, input: &[u8]) {
        for &byte in input {
            if self.is_unreadable || self.count == self.numbers.len() {
                return;
            }
            self.is_unreadable = self.step(byte).is_none();
        }
    }

    fn step(&mut self, byte: u8) -> Option<()> {
        match byte {
            b'\n' | b'\r' if self.in_comment => self.in_comment = false,
            _ if self.in_comment => {}
            b'P' if self.count == 0 => {}
            b'0'..=b'9' => {
                let number = self.numbers.get_mut(self.count)?;
                *number = number.checked_mul(10)?.checked_add((byte & 15).into())?;
                self.in_number = true;
            }
            b'#' | b' ' | b'\t'..=b'\r' => {
                self.count = self.count.checked_add(std::mem::take(&mut self.in_number).into())?;
                self.in_comment = byte == b'#';
            }
            _ => return None,
        }
        Some(())
    }

    pub(crate) fn finish(&self) -> Option<ImageInfo> {
        let [_, width, height] = self.numbers;
        ImageInfo::new(width, height).filter(|_| self.count == self.numbers.len())
    }
}
