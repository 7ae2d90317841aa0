//! The order in which the shards and parts of a conversion are read, and what may be wrong with them.

use std::collections::HashMap;
use std::fmt::Display;

use dspack::{ErrorKind, Result, ShardInfo, quote};

/// How many missing shards a message names.
const SHOWN: usize = 10;
const HINT: &str = "give each shard and part once; `dspack convert` writes a lost one again";

/// The order in which to read packs, each given by a name for messages and its [`dspack::Pack::part`].
///
/// The parts of one conversion go together, in their own order, where the first of them stands.
/// Other packs keep their places. A part that is repeated is an error, and so is one whose source had
/// changed, or one that is missing, unless `allow_missing`.
pub fn order_parts(
    packs: &[(impl Display, Option<ShardInfo>)],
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
            Some(gap + &foreign_part_hint(&series, packs).unwrap_or_default())
        });
        if let Some(fault) = fault {
            return Err(ErrorKind::Other { cause: fault, hint: Some(HINT) }.into());
        }
    }
    Ok(order.into_iter().map(|(.., index)| index).collect())
}

fn describe(part: ShardInfo) -> String {
    match (part.shards, part.number, part.is_last) {
        (1, number, _) => format!("part {number}"),
        (shards, 0, true) => format!("shard {}/{shards}", part.shard),
        (shards, number, _) => format!("part {number} of shard {}/{shards}", part.shard),
    }
}

fn repeat_in(series: &[(ShardInfo, impl Display)]) -> Option<String> {
    series.iter().zip(series.iter().skip(1)).find_map(|((part, one), (next, other))| {
        if (part.shard, part.number) == (next.shard, next.number) {
            Some(format!(
                "{} is repeated: it is {} and {}",
                describe(*part),
                quote(one),
                quote(other)
            ))
        } else if part.shard == next.shard && part.is_last {
            Some(format!("{} is the last part, so {} is of another run", quote(one), quote(other)))
        } else {
            None
        }
    })
}

/// Finds two parts that saw different bytes at the same place of their source.
fn change_in(series: &[(ShardInfo, impl Display)]) -> Option<String> {
    let with_digests: Vec<_> = series.iter().filter(|(part, _)| part.samples.is_some()).collect();
    with_digests.iter().zip(with_digests.iter().skip(1)).find_map(|((part, one), (next, other))| {
        let are_neighbours = part.shard.checked_add(1) == Some(next.shard);
        let borders = part.borders.zip(next.borders).filter(|_| are_neighbours);
        let border_differs = borders.is_some_and(|((_, end), (start, _))| end != start);
        (border_differs || part.samples != next.samples).then(|| {
            format!(
                "the source changed between {} ({}) and {} ({}), so rows may be lost or doubled; \
                 convert those that are outdated again, with `--overwrite`",
                describe(*part),
                quote(one),
                describe(*next),
                quote(other)
            )
        })
    })
}

fn gap_in(series: &[(ShardInfo, impl Display)]) -> Option<String> {
    let &(ShardInfo { shards, .. }, ref name) = series.first()?;
    let by_shard: Vec<_> = series.chunk_by(|a, b| a.0.shard == b.0.shard).collect();
    let has = |shard| {
        let number = |parts: &&[(ShardInfo, _)]| parts.first().map(|(part, _)| part.shard);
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
            Some(format!("{} is", describe(ShardInfo { number, is_last: false, ..last })))
        })?,
        1 => format!("shard {shown} is"),
        count if count <= SHOWN as u64 => format!("shards {shown} are"),
        count => format!("shards {shown} and {} more are", count - SHOWN as u64),
    };
    Some(format!("{missing} missing from the conversion that wrote {}", quote(name)))
}

/// Names a pack that the user may have taken for the missing one.
fn foreign_part_hint(
    series: &[(ShardInfo, impl Display)],
    all: &[(impl Display, Option<ShardInfo>)],
) -> Option<String> {
    let (own, _) = series.first()?;
    all.iter().find_map(|(name, part)| {
        let part = part.filter(|part| part.conversion != own.conversion)?;
        Some(format!(
            "; {} is {} of another source, or of other options",
            quote(name),
            describe(part)
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A conversion, a shard, a number of shards, a number and whether it is last.
    type Named = (u128, u64, u64, u64, bool);

    fn order(parts: &[Option<Named>], allow_missing: bool) -> String {
        let parts = parts.iter().map(|it| {
            it.map(|(conversion, shard, shards, number, is_last)| ShardInfo {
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
