//! Joins packs into one, without their sources.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use dspack::{ContentId, FieldPath, OwnedValue, Pack, Part};
use dspack_common::arrow_metadata;
use dspack_set::order_parts;
use dspack_set::{PackSet, listing};
use dspack_write::series::Original;
use dspack_write::{ErrorKind as WriteError, Key, OnDuplicate, Origin, Rows, Writer};
use xxhash_rust::xxh3::Xxh3Default;

use crate::input::{folder_of, quoted};
use crate::output::{FileId, Output};
use crate::recipe::{self, Recipe};
use crate::sources::key_of_several_fields;
use crate::{Error, Options, Progress, Result, Summary, packs};

/// How to join packs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MergeOptions {
    /// What a repeated key means, instead of the rule that the packs were written with.
    pub on_duplicate: Option<OnDuplicate>,
    /// Values to store beside the rows, instead of those of the same names in the packs.
    pub metadata: Vec<(String, OwnedValue)>,
    /// Replaces an existing output.
    pub overwrite: bool,
    /// By default, one per core, up to 8. It makes no difference to the pack.
    pub threads: Option<usize>,
    /// Roughly how many bytes to work in. It makes no difference to the pack.
    pub memory: Option<u64>,
    /// Keep a clone to watch or cancel the merge.
    pub progress: Progress,
}

/// Writes the rows of `packs` into one pack at `output`. A folder, a glob or a set file stands for
/// its packs.
///
/// The shards and parts of a conversion may come in any order, but must all be there. They give the
/// pack that one conversion would have. Other packs keep their order.
pub fn merge(
    packs: &[impl AsRef<Path>],
    output: impl AsRef<Path>,
    options: &MergeOptions,
) -> Result<Summary> {
    let (path, progress) = (output.as_ref(), &options.progress);
    let members = members(packs, &Output::check(path, options.overwrite, &[])?, options)?;
    let (writer_options, format) = writer_options(&members, options)?;
    let key = writer_options.key.clone().map_or_else(Vec::new, |key| key.fields);
    let mut writer = Writer::create(path, writer_options)?;
    progress.set_total(members.iter().map(|member| member.size).sum());
    let hints: HashSet<_> = members.iter().filter_map(|member| member.arrow_hints).collect();
    let is_wanted = |name: &str| {
        options.metadata.iter().all(|(own, _)| own != name)
            && !(hints.len() > 1 && arrow_metadata::is_reserved(name))
    };
    for (source, member) in members.iter().enumerate() {
        member.copy(source, &mut writer, is_wanted, progress)?;
    }
    for (name, value) in &options.metadata {
        writer.add_metadata(name, |row| row.owned(value))?;
    }
    let report = writer.finish().map_err(|error| explain(error, &members))?;
    let mut warnings = packs::warnings_of(&report);
    if hints.len() > 1 {
        warnings.push("the packs' Arrow schemas differ, so an export will not restore them".into());
    }
    Ok(Summary {
        format,
        rows: report.rows,
        bytes_read: members.iter().map(|member| member.size).sum(),
        parts: vec![path.into()],
        bytes_written: report.bytes,
        key,
        warnings,
        ..Summary::default()
    })
}

/// What is kept of a pack while it is closed, since there may be more packs than descriptors.
struct Member {
    path: PathBuf,
    id: ContentId,
    size: u64,
    rows: usize,
    part: Option<Part>,
    recipe: Option<Recipe>,
    tables: Tables,
    /// A hash of what the metadata says of Arrow's types. `None` if a later part has the metadata.
    arrow_hints: Option<u128>,
}

#[derive(Clone, PartialEq)]
struct Tables {
    key: Vec<FieldPath>,
    rule: OnDuplicate,
    indexes: Vec<FieldPath>,
}

/// In the order of their rows.
fn members(
    paths: &[impl AsRef<Path>],
    output: &Output,
    options: &MergeOptions,
) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        for path in packs_of(path, output)? {
            options.progress.check()?;
            if let Ok(id) = FileId::of(&path) {
                output.refuse_as_input(&id, || quoted(&path))?;
            }
            members.push(Some(Member::open(path, options)?));
        }
    }
    let parts: Vec<_> = members.iter().flatten().map(|it| (it.path.display(), it.part)).collect();
    let order = order_parts(&parts, false)?;
    let members: Vec<_> = order.into_iter().filter_map(|index| members[index].take()).collect();
    if paths.iter().any(|path| path.as_ref().is_dir() || listing::is_glob(path.as_ref())) {
        let listed: Vec<_> = members.iter().map(|it| (&*it.path, it.rows, it.part)).collect();
        listing::refuse_merge_beside_its_parts(&listed)?;
    }
    Ok(members)
}

/// The packs that a folder, a glob or a set file stands for, in the order that a set has them.
fn packs_of(path: &Path, output: &Output) -> Result<Vec<PathBuf>> {
    let mut paths = if path.is_dir() {
        listing::of_folder(path)?
    } else if listing::is_glob(path) {
        listing::of_glob(path)?
    } else if is_set_file(path) {
        let set = PackSet::open(path)?;
        set.parts().try_for_each(|part| part.map(drop))?;
        return Ok(set.members().iter().filter_map(|member| member.path.clone()).collect());
    } else {
        return Ok(vec![path.into()]);
    };
    let is_output = |path: &Path| {
        let name = path.file_name().unwrap_or_default();
        FileId::of(folder_of(path)).is_ok_and(|folder| output.location.owns(&folder, name))
    };
    paths.retain(|path| !is_output(path) && !is_set_file(path));
    if paths.is_empty() {
        return Err(Error::data(format!("{} has no pack to merge", quoted(path))));
    }
    Ok(paths)
}

fn is_set_file(path: &Path) -> bool {
    Pack::open(path).and_then(|pack| PackSet::is_set_file(&pack)).unwrap_or(false)
}

impl Member {
    fn open(path: PathBuf, options: &MergeOptions) -> Result<Self> {
        let pack = Pack::open(&path)?;
        let recipe = Recipe::of(&pack, &Options::default());
        let recipe = recipe.map_err(|error| error.at(quoted(&path)))?;
        let names = |are_primary| {
            let tables = pack.key_tables().filter(|table| table.is_primary() == are_primary);
            tables.map(|table| FieldPath::from(table.name())).collect()
        };
        let own = recipe.as_ref().map(|it| &it.options).filter(|it| it.key.is_none());
        let several = own.and_then(|it| key_of_several_fields(it.format.as_deref()?));
        let tables = Tables {
            key: several.map_or_else(|| names(true), |key| key.fields),
            rule: options.on_duplicate.unwrap_or(pack.on_duplicate()?),
            indexes: recipe.as_ref().map_or_else(|| names(false), |it| it.options.indexes.clone()),
        };
        let (part, mut hints) = (pack.part()?, Xxh3Default::new());
        for name in [arrow_metadata::SCHEMA, arrow_metadata::DICTIONARIES] {
            let value = pack.metadata()?.get(name)?.map(|it| it.to_owned_value()).transpose()?;
            hints.update(format!("{value:?}").as_bytes());
        }
        // A shard's last part has all the metadata, in the order of one conversion.
        let arrow_hints = part.is_none_or(|part| part.is_last).then(|| hints.digest128());
        let (id, size, rows) = (pack.content_id(), pack.file_size(), pack.len());
        Ok(Self { path, id, size, rows, part, recipe, tables, arrow_hints })
    }

    fn copy(
        &self,
        source: usize,
        writer: &mut Writer,
        is_wanted: impl Fn(&str) -> bool,
        progress: &Progress,
    ) -> Result<()> {
        let pack = Pack::open(&self.path)?;
        if pack.content_id() != self.id {
            return Err(Error::data(format!(
                "{} was replaced during the merge",
                quoted(&self.path)
            ))
            .with_hint("merge when all shards are done"));
        }
        let original = Original::new(pack, 0, source, &progress.writer)?;
        if self.arrow_hints.is_some() {
            original.copy_metadata(writer, is_wanted).map_err(|error| match error.kind() {
                WriteError::RepeatedMetadata(_) => Error::data(error)
                    .at(quoted(&self.path))
                    .with_hint("if these packs do belong together, set that name with `--meta`"),
                _ => error.into(),
            })?;
        }
        let row_bytes = self.size.div_ceil(self.rows.max(1) as u64) as usize;
        let step = (writer.job_bytes() / row_bytes).clamp(1, 4096);
        let jobs = (0..self.rows).step_by(step).map(|start| Ok(start..self.rows.min(start + step)));
        let build = |numbers: std::ops::Range<usize>, rows: &mut Rows| {
            progress.add_done((numbers.len() * row_bytes) as u64);
            progress.add_bytes(numbers.len() * row_bytes);
            numbers.into_iter().try_for_each(|number| {
                let origin = Origin { source: source as u32, position: number as u64 };
                rows.add(origin, |row| original.copy(number, row))
            })
        };
        let column_bytes = (self.size - original.pack().heap_size()) as usize / self.rows.max(1);
        Ok(writer.extend_sized(jobs, |numbers| numbers.len() * column_bytes, build, Ok)?)
    }
}

/// The options that the packs were written with, and the name of their source's format.
fn writer_options(
    members: &[Member],
    options: &MergeOptions,
) -> Result<(dspack_write::Options, &'static str)> {
    let Some(first) = members.first() else {
        return Err(Error::usage("there is no pack to merge"));
    };
    let Tables { key, rule, mut indexes } = first.tables.clone();
    for member in members {
        let both = format!("{} and {}", quoted(&first.path), quoted(&member.path));
        if member.tables.key != key {
            return Err(Error::data(format!("{both} have different primary keys"))
                .with_hint("convert them with the same `--key`"));
        }
        if member.tables.rule != rule {
            return Err(Error::data(format!("{both} have different rules for a repeated key"))
                .with_hint("choose one with `--on-duplicate`"));
        }
        let more: Vec<_> =
            member.tables.indexes.iter().filter(|it| !indexes.contains(it)).collect();
        indexes.extend(more.into_iter().cloned());
    }
    if key.is_empty() && options.on_duplicate.is_some() {
        return Err(Error::usage("`--on-duplicate` needs a key, and these packs have none"));
    }

    let rewritten = |member: &Member| {
        let mut own = member.recipe.as_ref()?.options.clone();
        own.on_duplicate = options.on_duplicate.or(own.on_duplicate);
        Some(recipe::write(own.format.as_deref()?, &own))
    };
    let common = rewritten(first)
        .filter(|it| members.iter().all(|other| rewritten(other).as_ref() == Some(it)));
    let pins = |member: &Member| {
        member.recipe.as_ref().map(|it| it.options.types.clone()).unwrap_or_default()
    };
    let format = first
        .recipe
        .as_ref()
        .and_then(|it| it.options.format.as_deref())
        .filter(|_| common.is_some());

    let mut writer = dspack_write::Options::default();
    (writer.threads, writer.memory) = (options.threads, options.memory);
    (writer.overwrite, writer.progress) = (options.overwrite, options.progress.writer.clone());
    writer.key = key.split_first().map(|(field, others)| {
        others.iter().cloned().fold(Key::new(field.clone()).on_duplicate(rule), Key::or)
    });
    writer.indexes = indexes;
    writer.types = pins(first);
    writer.types.retain(|pin| members.iter().all(|member| pins(member).contains(pin)));
    writer.recipe = common.map(OwnedValue::Object);
    Ok((
        writer,
        crate::formats().iter().map(|it| it.name()).find(|&it| Some(it) == format).unwrap_or(""),
    ))
}

fn explain(error: dspack_write::Error, members: &[Member]) -> Error {
    Error::from(error).name_origins(|Origin { source, position }| {
        format!("{}, row {position}", quoted(&members[source as usize].path))
    })
}
