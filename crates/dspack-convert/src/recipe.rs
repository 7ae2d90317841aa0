//! The record, kept in a pack, of how its sources were read.
//!
//! It holds the format and the options that shape rows, and only those that were given. Paths,
//! threads, memory and limits are left out, so that they cannot change the pack's bytes.

use std::ops::Range;

use dspack::OwnedValue::{self, Bool, Int, List, Object, Str};
use dspack::{Pack, Value};
use dspack_write::Origin;

use crate::options::Choice;
use crate::run::END;
use crate::syntax::Fields;
use crate::{Embed, Error, OnError, Options, Result, Shard};

pub(crate) type Entries = Vec<(OwnedValue, OwnedValue)>;

pub(crate) fn write(format: &str, options: &Options) -> Entries {
    let skips = Some(options.on_error).filter(|&rule| rule != OnError::Fail);
    let entries = [
        ("format", Some(text(format))),
        ("key", options.key.as_ref().map(text)),
        ("on_duplicate", options.on_duplicate.map(|rule| text(rule.word()))),
        ("index", list(&options.indexes, text)),
        ("embed", list(&options.embed, |embed| pair(&embed.field, &embed.name))),
        ("no_embed", options.no_embed.then_some(Bool(true))),
        ("json_pointer", options.json_pointer.as_ref().map(text)),
        ("separator", options.separator.map(|separator| text(separator.word()))),
        ("encoding", options.encoding.map(text)),
        ("delimiter", options.delimiter.map(text)),
        ("header", options.header.map(text)),
        ("columns", list(&options.columns, text)),
        ("quote", options.quote.map(|quote| text(quote.word()))),
        ("decimal", options.decimal.map(|mark| text(mark.word()))),
        ("null", list(&options.nulls, text)),
        ("keep_empty_rows", options.keep_empty_rows.then_some(Bool(true))),
        ("dataset", list(&options.datasets, text)),
        ("group", options.group.as_ref().map(text)),
        ("last_dot", options.last_dot.then_some(Bool(true))),
        ("regroup", options.regroup.then_some(Bool(true))),
        ("classes", list(&options.classes, text)),
        ("type", list(&options.types, |(field, pinned)| pair(field, pinned))),
        ("on_error", skips.map(|rule| text(rule.word()))),
        ("include", list(&options.include, text)),
        ("exclude", list(&options.exclude, text)),
        ("keep_junk", options.keep_junk.then_some(Bool(true))),
    ];
    present(entries)
}

fn present(entries: impl IntoIterator<Item = (&'static str, Option<OwnedValue>)>) -> Entries {
    entries.into_iter().filter_map(|(name, value)| Some((text(name), value?))).collect()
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

    fn set(&mut self, name: &OwnedValue, value: &OwnedValue) -> Option<()> {
        match as_text(name)? {
            "part" => {
                let count = |name| as_int(value.field(name)?);
                self.options.shard = Some(Shard::new(count("shard")?, count("shards")?).ok()?);
                for (name, bound) in [("from", &mut self.span.start), ("to", &mut self.span.end)] {
                    if let Some(place) = value.field(name) {
                        let [source, position] = as_list(place, Some)?.try_into().ok()?;
                        *bound = Origin { source: as_int(source)?, position: as_int(position)? };
                    }
                }
            }
            _ => set(&mut self.options, name, value)?,
        }
        Some(())
    }
}

fn text(value: impl ToString) -> OwnedValue {
    Str(value.to_string())
}

fn pair(first: impl ToString, second: impl ToString) -> OwnedValue {
    List(vec![text(first), text(second)])
}

fn list<'a, T>(items: &'a [T], write: impl Fn(&'a T) -> OwnedValue) -> Option<OwnedValue> {
    (!items.is_empty()).then(|| List(items.iter().map(write).collect()))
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

fn set(options: &mut Options, name: &OwnedValue, value: &OwnedValue) -> Option<()> {
    match as_text(name)? {
        "format" => options.format = Some(as_text(value)?.into()),
        "key" => options.key = Some(as_text(value)?.into()),
        "on_duplicate" => options.on_duplicate = Some(as_choice(value)?),
        "index" => options.indexes = as_list(value, |item| Some(as_text(item)?.into()))?,
        "embed" => {
            options.embed =
                as_list(value, |item| as_pair(item).map(|(field, name)| Embed::new(field, name)))?;
        }
        "no_embed" => options.no_embed = *value == Bool(true),
        "json_pointer" => options.json_pointer = Some(as_text(value)?.into()),
        "separator" => options.separator = Some(as_choice(value)?),
        "encoding" => options.encoding = Some(as_text(value)?.parse().ok()?),
        "delimiter" => options.delimiter = Some(as_text(value)?.parse().ok()?),
        "header" => options.header = Some(as_text(value)?.parse().ok()?),
        "columns" => options.columns = as_strings(value)?,
        "quote" => options.quote = Some(as_choice(value)?),
        "decimal" => options.decimal = Some(as_choice(value)?),
        "null" => options.nulls = as_strings(value)?,
        "keep_empty_rows" => options.keep_empty_rows = *value == Bool(true),
        "dataset" => options.datasets = as_strings(value)?,
        "group" => options.group = Some(as_text(value)?.into()),
        "last_dot" => options.last_dot = *value == Bool(true),
        "regroup" => options.regroup = *value == Bool(true),
        "classes" => options.classes = as_strings(value)?,
        "type" => {
            options.types = as_list(value, |item| {
                let (field, pinned) = as_pair(item)?;
                Some((field.into(), pinned.parse().ok()?))
            })?;
        }
        "on_error" => options.on_error = as_choice(value)?,
        "include" => options.include = as_strings(value)?,
        "exclude" => options.exclude = as_strings(value)?,
        "keep_junk" => options.keep_junk = *value == Bool(true),
        _ => return None,
    }
    Some(())
}

fn as_text(value: &OwnedValue) -> Option<&str> {
    if let Str(text) = value { Some(text) } else { None }
}

fn as_int<T: TryFrom<i128>>(value: &OwnedValue) -> Option<T> {
    if let Int(value) = *value { value.try_into().ok() } else { None }
}

fn as_choice<C: Choice>(value: &OwnedValue) -> Option<C> {
    C::from_word(as_text(value)?).ok()
}

fn as_strings(value: &OwnedValue) -> Option<Vec<String>> {
    as_list(value, |item| Some(as_text(item)?.into()))
}

fn as_pair(value: &OwnedValue) -> Option<(&str, &str)> {
    <[_; 2]>::try_from(as_list(value, as_text)?).ok().map(Into::into)
}

fn as_list<'a, T>(value: &'a OwnedValue, read: fn(&'a OwnedValue) -> Option<T>) -> Option<Vec<T>> {
    if let List(items) = value { items.iter().map(read).collect() } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OnDuplicate, Separator};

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
            quote: "none".parse().ok(),
            decimal: "comma".parse().ok(),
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
        let recipe = Object(vec![(text("sample"), text("1%"))]);
        assert!(read(&recipe, &Options::default()).is_err());
    }
}
