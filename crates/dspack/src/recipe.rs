//! What a pack's recipe says of its place among other packs.

use crate::{Pack, Result};

/// A pack's place among those of its conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShardInfo {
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

impl Pack {
    /// `None` unless it was converted with `--shard` or `--part-size`.
    pub fn part(&self) -> Result<Option<ShardInfo>> {
        let Some(entry) = self.recipe()?.get("part")? else { return Ok(None) };
        let get = |name| entry.get(name).ok().flatten();
        let count = |name| u64::try_from(get(name)?.as_i64()?).ok();
        let digest = |name| u128::from_str_radix(get(name)?.as_str()?, 16).ok();
        let read = || {
            let (shard, shards, is_last) = (count("shard")?, count("shards")?, get("last")?);
            let part = ShardInfo {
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
