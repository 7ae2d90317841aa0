//! GIF: the size of its screen, enlarged as in Pillow if the first image reaches beyond it.

use crate::ImageInfo;
use crate::input::{Buffer, field, take, take_from};

const SCREEN_LEN: usize = 13;
const HAS_PALETTE: u8 = 0x80;

pub(crate) fn matches(head: &[u8]) -> bool {
    head.starts_with(b"GIF87a") || head.starts_with(b"GIF89a")
}

#[derive(Default)]
pub(crate) struct Parser {
    state: State,
    screen: Buffer<SCREEN_LEN>,
    /// The first image's left, top, width and height.
    image: Buffer<8>,
    skip: u64,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Screen,
    Block,
    /// Before the length of an extension's next piece.
    Extension,
    Image,
    Unreadable,
}

impl Parser {
    pub(crate) fn feed(&mut self, mut input: &[u8]) {
        while let Some(next) = self.step(&mut input) {
            self.state = next;
        }
    }

    /// Completes the current state and returns the next, or `None` if the input runs out first.
    fn step(&mut self, input: &mut &[u8]) -> Option<State> {
        take_from(input, &mut self.skip);
        match self.state {
            State::Screen => {
                self.screen.fill(input).then_some(())?;
                let flags = self.screen.bytes().get(10)?;
                self.skip = if flags & HAS_PALETTE == 0 { 0 } else { 6 << (flags & 7) };
                Some(State::Block)
            }
            State::Block => Some(match take(input, 1).first()? {
                b',' => State::Image,
                b'!' => {
                    self.skip = 1;
                    State::Extension
                }
                _ => State::Unreadable,
            }),
            State::Extension => {
                self.skip = (*take(input, 1).first()?).into();
                Some(if self.skip == 0 { State::Block } else { State::Extension })
            }
            State::Image => {
                self.image.fill(input);
                None
            }
            State::Unreadable => None,
        }
    }

    pub(crate) fn finish(&self) -> Option<ImageInfo> {
        let number = |bytes, at| field(bytes, at).map(u16::from_le_bytes).map(u32::from);
        let screen = self.screen.bytes();
        let image = self.image.bytes();
        let right = number(image, 0)?.checked_add(number(image, 4)?)?;
        let bottom = number(image, 2)?.checked_add(number(image, 6)?)?;
        ImageInfo::new(right.max(number(screen, 6)?), bottom.max(number(screen, 8)?))
    }
}
