//! Mixes parts by weight: how many rows each gives to an epoch, and at which positions.

use std::cmp::Reverse;

use super::options::{MOST_ROWS, refuse};
use super::part::Parts;
use super::{Error, Result};
use dspack_set::Permutation;

/// The greatest weight, as an integer.
const FULL_WEIGHT: f64 = (1u64 << 52) as f64;
/// So many positions have their parts shuffled among them. An even pattern would hand each rank
/// the same part every time.
pub(super) const TURN: u64 = 256;

/// A part, and how many rows it gave to the epoch before this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Draw {
    pub(super) part: usize,
    pub(super) earlier: u64,
}

/// The running total of the rows that the parts give to an epoch, from 0.
#[derive(Debug)]
pub(super) struct Shares(Vec<u64>);

impl Shares {
    pub(super) fn new(parts: &Parts, weights: &[f64], epoch_size: Option<u64>) -> Result<Self> {
        let sizes: Vec<u64> = parts.as_slice().iter().map(|part| part.len() as u64).collect();
        check_weights(&sizes, weights)?;
        let used = sizes.iter().zip(weights).filter(|(_, weight)| **weight > 0.0);
        let total = epoch_size.unwrap_or_else(|| used.map(|(size, _)| size).sum());
        if !(1..=MOST_ROWS).contains(&total) {
            return refuse(format_args!("`epoch_size` is from 1 to 2^62, not {total}"));
        }
        let shares = apportion(total, weights);
        if let Some(part) = (0..shares.len()).find(|&it| shares[it] == 0 && weights[it] > 0.0) {
            return Err(Error::Options(format!(
                "the weight {} gives pack {part} no row in an epoch of {total}; raise it or \
                 `epoch_size`, or make it 0",
                weights[part]
            )));
        }
        Ok(Self(super::part::running_total(shares)))
    }

    pub(super) fn total(&self) -> u64 {
        self.0[self.0.len() - 1]
    }

    pub(super) fn of(&self, part: usize) -> u64 {
        self.0[part + 1] - self.0[part]
    }

    /// The draw at a position if every part is spread evenly over the epoch. The parts are halved
    /// again and again, and each half takes its share of the positions that are left.
    pub(super) fn evenly(&self, mut position: u64) -> Draw {
        let (mut low, mut high) = (0, self.0.len() - 1);
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            let share = u128::from(self.0[middle] - self.0[low]);
            let whole = u128::from(self.0[high] - self.0[low]);
            let in_first_half = |before: u64| (u128::from(before) * share).div_ceil(whole) as u64;
            let earlier = in_first_half(position);
            match in_first_half(position + 1) > earlier {
                true => (high, position) = (middle, earlier),
                false => (low, position) = (middle, position - earlier),
            }
        }
        Draw { part: low, earlier: position }
    }

    /// The draws of one turn with their parts shuffled. Those of each part stay in order, so that
    /// it gives all its rows before it repeats one.
    pub(super) fn shuffled(&self, turn: u64, key: u64) -> Vec<Draw> {
        let positions = turn * TURN..self.total().min((turn + 1) * TURN);
        let mut draws: Vec<Draw> = positions.map(|position| self.evenly(position)).collect();
        draws.sort_unstable();
        let permutation = Permutation::new(draws.len() as u64, key);
        let place = |(draw, number): (&Draw, u64)| (draw.part, permutation.at(number));
        let mut places: Vec<_> = draws.iter().zip(0..).map(place).collect();
        places.sort_unstable();
        let mut shuffled = draws.clone();
        for (draw, (_, place)) in draws.into_iter().zip(places) {
            shuffled[place as usize] = draw;
        }
        shuffled
    }
}

fn check_weights(sizes: &[u64], weights: &[f64]) -> Result<()> {
    if weights.len() != sizes.len() {
        let (weights, packs) = (weights.len(), sizes.len());
        return refuse(format_args!("`weights` has one number per pack: {packs}, not {weights}"));
    }
    for (part, (&size, &weight)) in sizes.iter().zip(weights).enumerate() {
        if !(weight.is_finite() && weight >= 0.0) {
            return refuse(format_args!("a weight is a finite number from 0 up, not {weight}"));
        }
        if size == 0 && weight > 0.0 {
            return refuse(format_args!("pack {part} has a weight but no rows; make its weight 0"));
        }
    }
    if weights.iter().all(|&weight| weight == 0.0) {
        return refuse("no pack has a weight above 0");
    }
    Ok(())
}

/// Divides `total` by the weights, with the largest remainder method.
fn apportion(total: u64, weights: &[f64]) -> Vec<u64> {
    let greatest = weights.iter().copied().fold(0.0, f64::max);
    let integer = |weight: &f64| (weight / greatest * FULL_WEIGHT) as u128;
    let sum: u128 = weights.iter().map(integer).sum();
    let exact: Vec<u128> = weights.iter().map(|it| integer(it) * u128::from(total)).collect();
    let mut shares: Vec<u64> = exact.iter().map(|it| (it / sum) as u64).collect();
    let mut by_loss: Vec<usize> = (0..shares.len()).collect();
    by_loss.sort_by_key(|&part| Reverse(exact[part] % sum));
    let left = total - shares.iter().sum::<u64>();
    for &part in &by_loss[..left as usize] {
        shares[part] += 1;
    }
    shares
}
