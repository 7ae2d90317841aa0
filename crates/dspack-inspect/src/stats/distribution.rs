//! The range and the histogram of many numbers, from two passes over them.

use dspack::Scalar;

use super::unit::{Unit, as_float};

const MAX_BINS: usize = 24;

pub(crate) struct Distribution {
    pub name: &'static str,
    pub unit: Unit,
    /// This, `range`, `sum` and `bins` cover the finite numbers only.
    pub count: u64,
    pub not_finite: u64,
    pub range: Option<(Scalar, Scalar)>,
    pub sum: f64,
    /// Empty in the first pass.
    pub bins: Vec<u64>,
    scale: Scale,
    has_floats: bool,
}

#[derive(Clone, Copy)]
enum Scale {
    /// Every bin has equally many integers.
    Whole { start: i128, width: u128 },
    /// Both ends are halved, so that the distance between them is finite.
    Linear { start: f64, end: f64 },
    /// For a long tail. The ends are logarithms of the numbers plus `shift`.
    Log { start: f64, end: f64, shift: f64 },
}

fn is_less(a: Scalar, b: Scalar) -> bool {
    match (a, b) {
        (Scalar::Int(a), Scalar::Int(b)) => a < b,
        _ => as_float(a) < as_float(b),
    }
}

impl Distribution {
    pub(super) fn new(name: &'static str, unit: Unit) -> Self {
        Self {
            name,
            unit,
            count: 0,
            not_finite: 0,
            range: None,
            sum: 0.0,
            bins: Vec::new(),
            scale: Scale::Whole { start: 0, width: 1 },
            has_floats: false,
        }
    }

    #[inline]
    pub(super) fn add(&mut self, mut number: Scalar) {
        if let Scalar::Bool(value) = number {
            number = Scalar::Int(value.into());
        }
        let float = as_float(number);
        if let Some(last) = self.bins.len().checked_sub(1) {
            let share = |at: f64, start, end: f64| (at - start) / (end - start) * MAX_BINS as f64;
            let bin = match (self.scale, number) {
                (Scale::Whole { start, width }, Scalar::Int(int)) => {
                    (int.abs_diff(start) / width) as usize
                }
                (Scale::Whole { .. }, _) => 0,
                (Scale::Linear { start, end }, _) => share(float / 2.0, start, end) as usize,
                (Scale::Log { start, end, shift }, _) => {
                    share((float + shift).ln(), start, end) as usize
                }
            };
            self.bins[bin.min(last)] += u64::from(float.is_finite());
        } else if float.is_finite() {
            let (least, greatest) = self.range.get_or_insert((number, number));
            if is_less(number, *least) {
                *least = number;
            } else if is_less(*greatest, number) {
                *greatest = number;
            }
            self.count += 1;
            self.sum += float;
            self.has_floats |= matches!(number, Scalar::Float(_));
        } else {
            self.not_finite += 1;
        }
    }

    pub(super) fn end_pass(&mut self) {
        if !self.bins.is_empty() {
            return;
        }
        let (least, greatest) = self.range.unwrap_or((Scalar::Int(0), Scalar::Int(0)));
        let (low, high) = (as_float(least), as_float(greatest));
        let shift = if low == 0.0 && !self.has_floats { 1.0 } else { 0.0 };
        let has_long_tail = low + shift > 0.0
            && high > (low + shift) * 200.0
            && self.mean() - low < (high - low) / 16.0;
        let (scale, bins) = match (least, greatest) {
            _ if has_long_tail => {
                let (start, end) = ((low + shift).ln(), (high + shift).ln());
                (Scale::Log { start, end, shift }, MAX_BINS)
            }
            (Scalar::Int(start), Scalar::Int(end)) if !self.has_floats => {
                let width = end.abs_diff(start) / MAX_BINS as u128 + 1;
                (Scale::Whole { start, width }, (end.abs_diff(start) / width) as usize + 1)
            }
            _ => {
                let scale = Scale::Linear { start: low / 2.0, end: high / 2.0 };
                (scale, if low == high { 1 } else { MAX_BINS })
            }
        };
        (self.scale, self.bins) = (scale, vec![0; bins]);
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count as f64
    }

    pub fn is_logarithmic(&self) -> bool {
        matches!(self.scale, Scale::Log { .. })
    }

    /// The least number that a bin takes.
    pub fn bin_start(&self, bin: usize) -> Scalar {
        let share = bin as f64 / MAX_BINS as f64;
        let between = |start: f64, end: f64| start + (end - start) * share;
        match (self.scale, self.range) {
            (_, Some((least, _))) if bin == 0 => least,
            (Scale::Whole { start, width }, _) => {
                Scalar::Int(start.saturating_add_unsigned(width.saturating_mul(bin as u128)))
            }
            (Scale::Linear { start, end }, _) => Scalar::Float(between(start, end) * 2.0),
            (Scale::Log { start, end, shift }, _) => {
                Scalar::Float(between(start, end).exp() - shift)
            }
        }
    }

    /// `0.5 to 20 s`
    pub fn show_range(&self) -> String {
        let range = self.range.map(|(least, greatest)| self.unit.show_range(least, greatest));
        range.unwrap_or_default()
    }
}
