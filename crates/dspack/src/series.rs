//! Packs that one conversion wrote as shards or parts, and the order in which they are read.

use std::collections::HashMap;
use std::fmt::Display;

use crate::{ErrorKind, Pack, Result, quote};

/// How many missing shards a message names.
const SHOWN: usize = 10;

/// A pack's place among those of its conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part {
    /// A hash of the source and the options, which all parts of one conversion have in common.
    pub conversion: u128,
    /// The I of `--shard I/N`.
    pub shard: u64,
    /// The N of `--shard I/N`, or 1.
    pub shards: u64,
    /// Counts the parts of one shard, from 0.
    pub number: u64,
    /// No part of this shard follows.
    pub is_last: bool,
    /// A digest of fixed samples across the source, which all shards of one source agree on.
    pub samples: Option<u128>,
    /// Digests of the source where the shard starts and ends. Neighbours agree on the one between them.
    pub borders: Option<(u128, u128)>,
}

/// What a primary key means that more than one row has, in one pack or in several. Every row is
/// kept; the rule picks the one that lookup finds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnDuplicate {
    /// It is an error.
    #[default]
    Fail,
    /// Lookup finds the first row.
    First,
    /// Lookup finds the last row.
    Last,
}

impl Part {
    fn name(self) -> String {
        match (self.shards, self.number, self.is_last) {
            (1, number, _) => format!("part {number}"),
            (shards, 0, true) => format!("shard {}/{shards}", self.shard),
            (shards, number, _) => format!("part {number} of shard {}/{shards}", self.shard),
        }
    }
}

impl Pack {
    /// `None` unless it was converted with `--shard` or `--part-size`.
    pub fn part(&self) -> Result<Option<Part>> {
        let Some(entry) = self.recipe()?.get("part")? else { return Ok(None) };
        let get = |name| entry.get(name).ok().flatten();
        let count = |name| u64::try_from(get(name)?.as_i64()?).ok();
        let digest = |name| u128::from_str_radix(get(name)?.as_str()?, 16).ok();
        let read = || {
            let (shard, shards, is_last) = (count("shard")?, count("shards")?, get("last")?);
            let part = Part {
                conversion: digest("conversion")?,
                shard,
                shards,
                number: count("number")?,
                is_last: is_last.as_bool()?,
                samples: digest("samples"),
                borders: digest("start").zip(digest("end")),
            };
            (shard < shards).then_some(part)
        };
        read().map(Some).ok_or_else(|| self.0.damaged("its recipe's `part` is malformed"))
    }

    /// The rule that the pack was written with, which also holds between its keys and those of
    /// other parts.
    pub fn on_duplicate(&self) -> Result<OnDuplicate> {
        let chosen = self.recipe()?.get("on_duplicate")?.and_then(|rule| rule.as_str());
        Ok(if self.0.directory.tables.iter().any(|table| table.primary && table.finds_last) {
            OnDuplicate::Last
        } else if chosen == Some("first") || self.primary_key().is_ok_and(|it| !it.is_unique()) {
            OnDuplicate::First
        } else {
            OnDuplicate::Fail
        })
    }
}

/// The order in which to read packs, each given by a name for messages and its [`Pack::part`].
///
/// The parts of one conversion go together, in their own order, where the first of them stands.
/// Other packs keep their places. A part that is repeated is an error, and so is one whose source had
/// changed, or one that is missing, unless `allow_missing`.
pub fn order_parts(
    packs: &[(impl Display, Option<Part>)],
    allow_missing: bool,
) -> Result<Vec<usize>> {
    let mut firsts = HashMap::new();
    let mut order: Vec<_> = (packs.iter().enumerate())
        .map(|(index, &(ref name, part))| {
            let first = part.map_or(index, |it| *firsts.entry(it.conversion).or_insert(index));
            (first, part.map(|part| (part, name)), index)
        })
        .collect();
    order.sort_by_key(|&(first, part, _)| (first, part.map(|(it, _)| (it.shard, it.number))));
    for series in order.chunk_by(|a, b| a.0 == b.0) {
        let series: Vec<_> = series.iter().filter_map(|&(_, part, _)| part).collect();
        let fault = repeat_in(&series).or_else(|| change_in(&series)).or_else(|| {
            let gap = gap_in(&series).filter(|_| !allow_missing)?;
            Some(gap + &stranger(&series, packs).unwrap_or_default())
        });
        if let Some(fault) = fault {
            return Err(ErrorKind::BadSeries(fault).into());
        }
    }
    Ok(order.into_iter().map(|(.., index)| index).collect())
}

fn repeat_in(series: &[(Part, impl Display)]) -> Option<String> {
    series.iter().zip(series.iter().skip(1)).find_map(|((part, one), (next, other))| {
        if (part.shard, part.number) == (next.shard, next.number) {
            Some(format!("{} is repeated: it is {} and {}", part.name(), quote(one), quote(other)))
        } else if part.shard == next.shard && part.is_last {
            Some(format!("{} is the last part, so {} is of another run", quote(one), quote(other)))
        } else {
            None
        }
    })
}

/// Finds two parts that saw different bytes at the same place of their source.
fn change_in(series: &[(Part, impl Display)]) -> Option<String> {
    let with_digests: Vec<_> = series.iter().filter(|(part, _)| part.samples.is_some()).collect();
    with_digests.iter().zip(with_digests.iter().skip(1)).find_map(|((part, one), (next, other))| {
        let are_neighbours = part.shard.checked_add(1) == Some(next.shard);
        let borders = part.borders.zip(next.borders).filter(|_| are_neighbours);
        let border_differs = borders.is_some_and(|((_, end), (start, _))| end != start);
        (border_differs || part.samples != next.samples).then(|| {
            format!(
                "the source changed between {} ({}) and {} ({}), so rows may be lost or doubled; \
                 convert those that are outdated again, with `--overwrite`",
                part.name(),
                quote(one),
                next.name(),
                quote(other)
            )
        })
    })
}

fn gap_in(series: &[(Part, impl Display)]) -> Option<String> {
    let &(Part { shards, .. }, ref name) = series.first()?;
    let by_shard: Vec<_> = series.chunk_by(|a, b| a.0.shard == b.0.shard).collect();
    let has = |shard| {
        let number = |parts: &&[(Part, _)]| parts.first().map(|(part, _)| part.shard);
        by_shard.binary_search_by_key(&Some(shard), number).is_ok()
    };
    let absent: Vec<_> = (0..shards).filter(|&shard| !has(shard)).take(SHOWN).collect();
    let shown = absent.iter().map(|it| format!("{it}/{shards}")).collect::<Vec<_>>().join(", ");
    let missing = match shards.saturating_sub(by_shard.len() as u64) {
        0 => by_shard.iter().find_map(|parts| {
            let &(last, _) = parts.last()?;
            let skipped = parts.iter().zip(0..).find(|((part, _), number)| part.number != *number);
            let after = (!last.is_last).then_some(parts.len() as u64);
            let number = skipped.map(|(_, number)| number).or(after)?;
            Some(format!("{} is", Part { number, is_last: false, ..last }.name()))
        })?,
        1 => format!("shard {shown} is"),
        count if count <= SHOWN as u64 => format!("shards {shown} are"),
        count => format!("shards {shown} and {} more are", count - SHOWN as u64),
    };
    Some(format!("{missing} missing from the conversion that wrote {}", quote(name)))
}

/// Names a pack that the user may have taken for the missing one.
fn stranger(
    series: &[(Part, impl Display)],
    all: &[(impl Display, Option<Part>)],
) -> Option<String> {
    let (own, _) = series.first()?;
    all.iter().find_map(|(name, part)| {
        let part = part.filter(|part| part.conversion != own.conversion)?;
        let (name, part) = (quote(name), part.name());
        Some(format!("; {name} is {part} of another source, or of other options"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A conversion, a shard, a number of shards, a number and whether it is last.
    type Named = (u128, u64, u64, u64, bool);

    fn order(parts: &[Option<Named>], allow_missing: bool) -> String {
        let parts = parts.iter().map(|it| {
            it.map(|(conversion, shard, shards, number, is_last)| Part {
                conversion,
                shard,
                shards,
                number,
                is_last,
                samples: None,
                borders: None,
            })
        });
        match order_parts(&('a'..).zip(parts).collect::<Vec<_>>(), allow_missing) {
            Ok(order) => format!("{order:?}"),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn parts_go_where_the_first_of_them_stands() {
        let (a, b, c) = ((7, 1, 2, 0, true), (7, 0, 2, 1, true), (7, 0, 2, 0, false));
        assert_eq!(order(&[None, Some(a), None, Some(b), Some(c)], false), "[0, 4, 3, 1, 2]");
    }

    #[test]
    fn what_is_missing_or_repeated_is_named() {
        let shard = |shard, shards| Some((7, shard, shards, 0, true));
        for (parts, start) in [
            (vec![shard(0, 3), shard(2, 3)], "shard 1/3 is missing from"),
            (vec![shard(1, 3)], "shards 0/3, 2/3 are missing"),
            (vec![shard(0, 1 << 60)], "shards 1/1152921504606846976, 2/"),
            (
                vec![shard(1, 2), shard(0, 2), shard(1, 2)],
                "shard 1/2 is repeated: it is `a` and `c`",
            ),
            (vec![shard(0, 1), Some((7, 0, 1, 1, true))], "`a` is the last part, so `b` is of"),
            (vec![Some((7, 0, 1, 0, false))], "part 1 is missing"),
            (vec![shard(0, 2), Some((7, 1, 2, 1, true))], "part 0 of shard 1/2 is missing"),
        ] {
            assert!(order(&parts, false).starts_with(start), "{}", order(&parts, false));
        }
        assert_eq!(order(&[shard(2, 3), shard(0, 3)], true), "[1, 0]");
        let mixed = order(&[shard(0, 2), Some((8, 1, 2, 0, true))], false);
        assert!(mixed.ends_with("`b` is shard 1/2 of another source, or of other options"));
    }
}
