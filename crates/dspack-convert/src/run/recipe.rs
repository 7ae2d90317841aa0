//! The record, kept in a pack, of how its sources were read.
//!
//! It holds the format and the options that shape rows, and only those that were given. Paths,
//! threads, memory and limits are left out, so that they cannot change the pack's bytes.

use std::ops::Range;

use dspack::OwnedValue::{self, Int, List, Object};
use dspack::{Pack, Value};
use dspack_common::{Error, Result};
use dspack_write::Origin;

use super::END;
use crate::options::{OPTIONS, Options, Shard};
use crate::text::syntax::Fields;

pub(crate) type Entries = Vec<(OwnedValue, OwnedValue)>;

pub(crate) fn write(format: &str, options: &Options) -> Entries {
    let options = Options { format: Some(format.into()), ..options.clone() };
    let recorded = OPTIONS.iter().filter(|option| option.is_recorded);
    recorded.filter_map(|option| Some((option.name().into(), option.value_in(&options)?))).collect()
}

/// What a pack records.
pub(crate) struct Recipe {
    pub options: Options,
    /// The places of its rows, within its shard.
    pub span: Range<Origin>,
}

impl Recipe {
    /// `None` if the pack was not converted. `local` has everything that a recipe leaves out.
    pub fn of(pack: &Pack, local: &Options) -> Result<Option<Self>> {
        match pack.recipe()? {
            recipe if recipe.is_empty() => Ok(None),
            recipe => read(&Value::Object(recipe).to_owned_value()?, local).map(Some),
        }
    }

    /// `None` for an entry that is not understood.
    fn set(&mut self, name: &OwnedValue, value: &OwnedValue) -> Option<()> {
        if *name != "part".into() {
            let option = OPTIONS.iter().find(|it| it.is_recorded && *name == it.name().into())?;
            return option.set(&mut self.options, value).ok();
        }
        let count = |name| as_int(value.field(name)?);
        self.options.shard = Some(Shard::new(count("shard")?, count("shards")?).ok()?);
        for (name, bound) in [("from", &mut self.span.start), ("to", &mut self.span.end)] {
            if let Some(List(place)) = value.field(name) {
                *bound =
                    Origin { source: as_int(place.first()?)?, position: as_int(place.get(1)?)? };
            }
        }
        Some(())
    }
}

fn read(recipe: &OwnedValue, local: &Options) -> Result<Recipe> {
    let options = Options {
        root: local.root.clone(),
        // Only the user can allow this, never a pack.
        run_commands: local.run_commands,
        threads: local.threads,
        memory: local.memory,
        max_row_size: local.max_row_size,
        max_fields: local.max_fields,
        max_expansion: local.max_expansion,
        progress: local.progress.clone(),
        ..Options::default()
    };
    let mut read = Recipe { options, span: Origin::default()..END };
    let understood = matches!(recipe, Object(entries)
        if entries.iter().all(|(name, value)| read.set(name, value).is_some()));
    if !understood {
        return Err(Error::data("the pack was converted with an option that is not known here")
            .with_hint("use the version of dspack that wrote it, or a newer one"));
    }
    Ok(read)
}

fn as_int<T: TryFrom<i128>>(value: &OwnedValue) -> Option<T> {
    if let Int(value) = *value { value.try_into().ok() } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::{Decimal, Embed, OnError, Quote, Separator};
    use dspack_write::OnDuplicate;

    #[test]
    fn every_option_comes_back() {
        let options = Options {
            format: Some("json".into()),
            key: Some("/a/b".into()),
            on_duplicate: Some(OnDuplicate::First),
            indexes: vec!["speaker".into()],
            embed: vec![Embed::new("path", "wav")],
            no_embed: true,
            json_pointer: Some("/rows".into()),
            separator: Some(Separator::None),
            types: vec![("tokens".into(), "list<uint16>".parse().unwrap())],
            on_error: OnError::Skip,
            include: vec!["*.wav".into()],
            exclude: vec!["tmp".into()],
            keep_junk: true,
            encoding: "latin-1".parse().ok(),
            delimiter: "tab".parse().ok(),
            header: "3".parse().ok(),
            columns: vec!["a".into()],
            quote: Some(Quote::None),
            decimal: Some(Decimal::Comma),
            nulls: vec!["NA".into()],
            keep_empty_rows: true,
            last_dot: true,
            regroup: true,
            classes: vec!["cat".into()],
            datasets: vec!["/a/b".into()],
            group: Some("/".into()),
            ..Options::default()
        };
        let read_back =
            read(&Object(write("json", &options)), &Options::default()).unwrap().options;
        assert_eq!(format!("{read_back:?}"), format!("{options:?}"));
    }

    #[test]
    fn an_unknown_option_is_not_ignored() {
        let recipe = Object(vec![("sample".into(), "1%".into())]);
        assert!(read(&recipe, &Options::default()).is_err());
    }
}
