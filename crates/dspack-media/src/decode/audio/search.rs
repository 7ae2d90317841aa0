//! An interpolation search for a position in a file whose bit rate varies.

/// A search ends when it is down to this many bytes, which are then read in order.
const NEAR: u64 = 8 << 10;
/// After this many guesses by interpolation, the search bisects.
const INTERPOLATED_GUESSES: u32 = 6;

/// A place in a file, and the position in the audio that is stated there.
#[derive(Clone, Copy)]
pub(super) struct SeekPoint {
    pub(super) offset: u64,
    pub(super) position: u64,
}

/// The bytes in which the last mark at or before `target` lies.
pub(super) struct Search {
    pub(super) low: SeekPoint,
    /// No mark from here on is at or before the target.
    pub(super) high: u64,
    beyond: Option<SeekPoint>,
    target: u64,
    guesses: u32,
}

impl Search {
    pub(super) fn new(low: SeekPoint, size: u64, total: Option<u64>, target: u64) -> Self {
        let beyond = total.map(|position| SeekPoint { offset: size, position });
        Self { low, high: size, beyond, target, guesses: 0 }
    }

    pub(super) fn has_passed_target(&self) -> bool {
        self.beyond.is_some()
    }

    /// Where to look next, or `None` when the search is over.
    pub(super) fn guess(&mut self) -> Option<u64> {
        let span = self.high.checked_sub(self.low.offset).filter(|&span| span > NEAR)?;
        let distance = match self.beyond.filter(|it| it.position > self.low.position) {
            Some(beyond) if self.guesses < INTERPOLATED_GUESSES => {
                self.guesses += 1;
                let part = (self.target - self.low.position) as f64
                    / (beyond.position - self.low.position) as f64;
                // Aiming short and long by turns closes the range from both sides.
                let bias = if self.guesses % 2 == 1 { -0.75 } else { 0.25 } * NEAR as f64;
                (part * (beyond.offset - self.low.offset) as f64 + bias) as u64
            }
            _ => span / 2,
        };
        Some(self.low.offset + distance.clamp(1, span - 1))
    }

    /// Takes the first mark from `guess` on, if there is one before `high`.
    pub(super) fn found(&mut self, guess: u64, mark: Option<SeekPoint>) {
        match mark {
            Some(mark) if mark.position <= self.target => self.low = mark,
            _ => (self.high, self.beyond) = (guess, mark.or(self.beyond)),
        }
    }
}
