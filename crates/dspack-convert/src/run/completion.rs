//! Adding to a finished row what the folder around its file says: partitions, labels and media.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, OnceLock};

use dspack::{FieldPath, Scalar, quote};
use dspack_common::{Error, Result, wtf8};
use dspack_write::{Column, Row};

use super::root::stays_inside;
use super::{Contents, Root, Segmenter, file_name};
use crate::io::kinds::Kind;
use crate::io::{Context, Input, Media, check_split_field, folder_in, lock};

static SPLIT: LazyLock<FieldPath> = LazyLock::new(|| vec!["split".to_owned()].into());

#[derive(Default)]
pub(super) struct Completion {
    /// The latest archive that an input lay in.
    archive: Mutex<Option<(PathBuf, Root)>>,
    /// How many files of media the rows have named.
    named: AtomicU64,
    /// The field `split` of the first row that had one.
    first_split: OnceLock<String>,
}

impl Completion {
    /// Where the names in `input` start from: its folder, also if that is in an archive.
    pub fn root_of(&self, context: &Context, input: &Input) -> Result<Root> {
        let embeds_media = context.layout.media.is_some() && !context.options.no_embed;
        let embeds = embeds_media || !context.options.embed.is_empty();
        let Some(member) = input.found.member.as_ref().filter(|_| embeds) else {
            return Ok(Root::folder(input.folder()));
        };
        let latest = &mut *lock(&self.archive);
        let (_, root) = match latest.take().filter(|(path, _)| path == input.path()) {
            Some(open) => latest.insert(open),
            None => latest.insert((input.path().into(), Root::open(context, input.path())?)),
        };
        Ok(root.inside(folder_in(member)))
    }

    /// Whether [`Completion::complete`] adds to the rows of `input`.
    pub fn changes_rows(context: &Context, input: &Input) -> bool {
        let layout = &context.layout;
        !layout.labels.is_empty() || !input.found.partitions.is_empty() || layout.media.is_some()
    }

    /// Whether [`Completion::complete`] has a field to check in these rows.
    pub fn checks_rows(context: &Context, rows: &Column) -> bool {
        context.layout.is_unfolded && rows.field("split").is_some()
    }

    /// Gives false for a row that is not wanted. Columns bypass it, unless one of the two functions
    /// above holds.
    #[inline]
    pub fn complete(
        &self,
        context: &Context,
        input: &Input,
        row: &mut Row,
        contents: &mut Contents,
        segmenter: &Segmenter,
    ) -> Result<bool> {
        let layout = &context.layout;
        if !layout.labels.is_empty() {
            number_labels(context, input, row)?;
        }
        if !input.found.partitions.is_empty() && row.reopen() {
            add_partitions(input, row);
            row.end()?;
        }
        if let Some(media) = &layout.media
            && !self.add_media(context, media, input, row, contents, segmenter)?
        {
            return Ok(false);
        }
        if layout.is_unfolded
            && let Ok(Some(split @ [_, ..])) = row.text_at(&SPLIT)
        {
            check_split_field(context, row, &String::from_utf8_lossy(split), &self.first_split)?;
        }
        Ok(true)
    }

    /// `file_name` gives the format's own field, `X_file_name` gives `X`, and the plurals give lists.
    fn add_media(
        &self,
        context: &Context,
        media: &Media,
        input: &Input,
        row: &mut Row,
        contents: &mut Contents,
        segmenter: &Segmenter,
    ) -> Result<bool> {
        row.reopen();
        let mut fields = Vec::new();
        for field in row.field_names() {
            let (single, is_list) = field.strip_suffix('s').map_or((field, false), |it| (it, true));
            let name = match single.strip_suffix("_file_name") {
                Some(name) => name.to_owned(),
                None if single == "file_name" => [media.field, &field[single.len()..]].concat(),
                None => continue,
            };
            let path = FieldPath::from(vec![field.to_owned()]);
            let files = match row.texts_at(&path).filter(|_| is_list) {
                Some(files) => Some(files.into_iter().map(<[u8]>::to_vec).collect()),
                None => file_name(row, &path)?.filter(|it| !it.is_empty()).map(|it| vec![it]),
            };
            fields.push((path, name, is_list, files));
        }
        if fields.is_empty() {
            return Err(Error::row("the row has no `file_name`"));
        }
        let files = || fields.iter().flat_map(|(.., files)| files).flatten();
        let is_wanted = |file: &Vec<u8>| {
            input.found.wants_row.as_ref().is_none_or(|wants| wants(&String::from_utf8_lossy(file)))
        };
        if !files().next().is_none_or(is_wanted) {
            return Ok(false);
        }
        self.named.fetch_add(files().count() as u64, Relaxed);
        for (path, name, is_list, files) in fields.iter().filter(|_| !context.options.no_embed) {
            if row.has_field(name) {
                let hint =
                    format!("name the content otherwise with `--no-embed --embed {path}=data`");
                let cause = format!("the row already has a field {}", quote(name));
                return Err(Error::data(cause).with_hint(hint));
            }
            row.str(name);
            let Some(files) = files else {
                row.null();
                continue;
            };
            if *is_list {
                row.begin_list()?;
            }
            for file in files {
                check_inside(context, file)?;
                let found = contents.root.find(file)?;
                segmenter.add(row, contents, &found, file, media.field == "audio")?;
            }
            if *is_list {
                row.end()?;
            }
        }
        row.end()?;
        Ok(true)
    }

    /// For a run that has taken all rows.
    pub fn report(&self, context: &Context) {
        let files = context.layout.media.as_ref().map_or(0, |media| media.files);
        let unnamed = files.saturating_sub(self.named.load(Relaxed));
        context.leave_out("files that no row of the metadata names", unnamed);
    }
}

/// A download must not reach the user's other files, unless the user names its format.
fn check_inside(context: &Context, file: &[u8]) -> Result<()> {
    let slashed = crate::archive::zip::slashed(file);
    match context.layout.format.filter(|_| !stays_inside(&wtf8::to_path(&slashed))) {
        Some(format) => {
            let name = quote(String::from_utf8_lossy(file));
            Err(Error::row(format!("{name} leads outside the folder of the metadata"))
                .with_hint(format!("allow it with `--from {format}`")))
        }
        None => Ok(()),
    }
}

fn add_partitions(input: &Input, row: &mut Row) {
    for (name, value) in &input.found.partitions {
        if !row.has_field(name) {
            row.str(name);
            match value {
                Some(value) => row.str(value),
                None => row.null(),
            }
        }
    }
}

/// Replaces the names of classes by their numbers, as `datasets` does for a `ClassLabel`.
fn number_labels(context: &Context, input: &Input, row: &mut Row) -> Result<()> {
    for (field, numbers) in &context.layout.labels {
        let path = FieldPath::from(vec![field.clone()]);
        let no_class = |text: &str| {
            Error::row(format!("{} is no class of {}", quote(text), quote(field)))
                .with_hint("keep the names as they are with `--exclude README.md`")
        };
        // Two classes may share a name, so there may be more classes than names.
        let is_class =
            |label: i64| label < numbers.len() as i64 || numbers.values().any(|&it| it >= label);
        // CSV cannot tell a number from a name that looks like one.
        let is_csv = || Kind::of(input.name()) == Kind::Csv;
        let numeral = match row.number_at(&path).filter(|_| !numbers.is_empty()) {
            Some((Scalar::Int(label), _)) if is_csv() => Some(label.to_string()),
            Some((Scalar::Float(label), _)) if is_csv() => Some(label.to_string()),
            Some((Scalar::Int(label), _)) if !i64::try_from(label).is_ok_and(is_class) => {
                return Err(no_class(&label.to_string()));
            }
            _ => None,
        };
        let (names, is_list) = match (&numeral, row.text_at(&path), row.texts_at(&path)) {
            (Some(name), ..) => (vec![name.as_bytes()], false),
            (_, Ok(Some(name)), _) => (vec![name], false),
            (.., Some(names)) => (names, true),
            _ => continue,
        };
        let value_of = |name: &[u8]| str::from_utf8(name).ok()?.trim().parse::<f64>().ok();
        let numerals = || numbers.iter().filter_map(|(name, &it)| Some((value_of(name)?, it)));
        let by_value = |name: &[u8]| {
            let value = value_of(name)?;
            let named = numerals().filter(|it| it.0 == value).map(|it| it.1).min();
            // Where the class `1` has the number 0, a label must be a name.
            let clashes = |(name, number): (f64, i64)| {
                name != number as f64 && (0.0..numbers.len() as f64).contains(&name)
            };
            let is_number = value >= 0.0
                && value.fract() == 0.0
                && is_class(value as i64)
                && !numerals().any(clashes);
            named.or((is_number || value == -1.0).then_some(value as i64))
        };
        let number = |name: &[u8]| {
            let number = numbers.get(name).copied().or_else(|| by_value(name));
            number.ok_or_else(|| no_class(&String::from_utf8_lossy(name)))
        };
        let labels = names.into_iter().map(number).collect::<Result<Vec<_>>>()?;
        row.reopen();
        row.str(field);
        if is_list {
            row.begin_list()?;
        }
        labels.into_iter().for_each(|label| row.int(label));
        if is_list {
            row.end()?;
        }
        row.end_replacing()?;
    }
    Ok(())
}
