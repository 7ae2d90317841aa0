//! Writes a view's rows as a pack.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::path::Path;

use dspack::{FieldPath, OwnedValue, Value};
use dspack_write::series::Original;
use dspack_write::{Key, OnDuplicate, Options, Progress, Result, Row, Writer};

use super::{View, require_object};

/// How to save a view.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SaveOptions {
    /// What a repeated key means, instead of the rule that the packs were written with.
    pub on_duplicate: Option<OnDuplicate>,
    /// Leaves out the metadata, which is the way out where that of the parts differs.
    pub drop_metadata: bool,
    /// Replaces a file that is at the path, unless the view reads it.
    pub overwrite: bool,
    /// For another thread to watch and to cancel by.
    pub progress: Progress,
}

/// The parts that have been read, by side and number. Each was checked when it was opened.
struct Sources<'a> {
    view: &'a View,
    progress: &'a Progress,
    open: HashMap<(usize, usize), Original>,
}

impl Sources<'_> {
    fn get(&mut self, side: usize, index: usize) -> Result<(&Original, usize)> {
        let (part, row) = self.view.locate(side, index)?;
        let set = self.view.set(side);
        if self.open.len() > set.max_open() + self.view.sides.len() {
            self.open.clear();
        }
        let original = match self.open.entry((side, part)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Original::new(set.part(part)?, side, part, self.progress)?)
            }
        };
        Ok((original, row))
    }

    fn copy(&mut self, index: usize, row: &mut Row) -> Result<()> {
        let view = self.view;
        let (first, number) = self.get(0, index)?;
        let value = first.pack().schema().value(number)?;
        if view.sides.len() == 1 && (view.names.is_none() || matches!(value, Value::Null)) {
            return first.copy(number, row);
        }
        require_object(value, index)?;
        row.begin_object()?;
        if view.names.is_none() {
            first.copy_fields(number, None, row)?;
        }
        for name in view.named_fields() {
            let (original, number) = self.get(view.side_of(name), index)?;
            original.copy_fields(number, Some(name), row)?;
        }
        row.end()
    }
}

impl View {
    /// Writes the rows as one pack, with their types and their shared payloads. It has side 0's
    /// metadata, and those of its key tables whose fields the view has.
    pub fn save(&self, path: impl AsRef<Path>, options: &SaveOptions) -> Result<()> {
        let path = path.as_ref();
        self.sides.iter().try_for_each(|side| side.set.refuse_to_replace(path))?;
        let writer = Writer::create(path, self.writer_options(options)?)?;
        let metadata = if options.drop_metadata { Vec::new() } else { self.set(0).metadata()? };
        self.write(writer, &metadata, &options.progress)
    }

    /// Writes the rows into an empty file, for an export. They keep `fields` and their key, and what
    /// the recipes of all parts agree on.
    #[doc(hidden)]
    pub fn gather(
        &self,
        (file, spill_folder): (File, &Path),
        fields: Option<&[String]>,
        metadata: &[(String, OwnedValue)],
        progress: &Progress,
    ) -> Result<()> {
        let (on_duplicate, progress) = (Some(OnDuplicate::Last), progress.clone());
        let given = SaveOptions { on_duplicate, progress, ..SaveOptions::default() };
        let mut options = self.writer_options(&given)?;
        options.indexes.clear();
        options.recipe = Some(self.common_recipe()?);
        let key = options.key.iter().flat_map(|key| &key.fields);
        let key: Option<Vec<_>> = key.map(|path| path.segments().first()).collect();
        let view = fields.zip(key).map_or_else(
            || self.clone(),
            |(fields, key)| self.select_unchecked(&fields.iter().chain(key).collect::<Vec<_>>()),
        );
        let writer = Writer::create_spilling_in(file, spill_folder, options)?;
        view.write(writer, metadata, &given.progress)
    }

    fn common_recipe(&self) -> Result<OwnedValue> {
        let mut common: Option<Vec<_>> = None;
        for pack in self.set(0).parts() {
            if let OwnedValue::Object(own) = Value::Object(pack?.recipe()?).to_owned_value()? {
                common.get_or_insert_with(|| own.clone()).retain(|entry| own.contains(entry));
            }
        }
        Ok(OwnedValue::Object(common.unwrap_or_default()))
    }

    fn write(
        &self,
        mut writer: Writer,
        metadata: &[(String, OwnedValue)],
        progress: &Progress,
    ) -> Result<()> {
        for (name, value) in metadata {
            writer.add_metadata(name, |row| row.owned(value))?;
        }
        let mut sources = Sources { view: self, progress, open: HashMap::new() };
        for index in 0..self.len {
            writer.push_with(|row| sources.copy(index, row))?;
        }
        writer.finish().map(drop)
    }

    fn selects(&self, path: &FieldPath) -> bool {
        let name = path.segments().first();
        self.selection().is_none_or(|names| name.is_some_and(|name| names.contains(name)))
    }

    /// Those fields that some row has, or all if there is no row. A writer refuses others.
    fn occurring(&self, paths: Vec<FieldPath>) -> Result<Vec<FieldPath>> {
        let mut found = Vec::new();
        for path in paths {
            let has = |index| {
                let (pack, row) = self.get(0, index)?;
                pack.schema().value(row)?.at(&path).map(|value| value.is_some())
            };
            let first = (0..self.len).map(has).find(|has| !matches!(has, Ok(false)));
            if first.transpose()?.unwrap_or(self.is_empty()) {
                found.push(path);
            }
        }
        Ok(found)
    }

    fn writer_options(&self, given: &SaveOptions) -> Result<Options> {
        let mut options = Options::default();
        (options.overwrite, options.progress) = (given.overwrite, given.progress.clone());
        let pack = if self.is_empty() { self.set(0).part(0)? } else { self.get(0, 0)?.0 };
        for table in pack.key_tables() {
            let mut fields = vec![FieldPath::from(table.name())];
            if !table.is_primary() {
                fields.retain(|path| self.selects(path));
                options.indexes.extend(self.occurring(fields)?);
                continue;
            }
            // A key that is the first of several fields has them in the recipe.
            if let Some(several) = pack.recipe()?.get("key_fields")?.and_then(|it| it.as_list()) {
                fields = several.iter().filter_map(|it| Some(it.ok()?.as_str()?.into())).collect();
            }
            let rule = given.on_duplicate.unwrap_or(pack.on_duplicate()?);
            if fields.iter().all(|path| self.selects(path))
                && let Some((first, others)) = self.occurring(fields)?.split_first()
            {
                options.key = Some(others.iter().fold(Key::new(first), Key::or).on_duplicate(rule));
            }
        }
        Ok(options)
    }
}
