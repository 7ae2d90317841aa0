//! `audiofolder` and `videofolder`, and an `imagefolder` with splits: each file, labelled by its folder
//! as Hugging Face's `datasets` does. With a metadata file, a table's format reads the rows instead.

use std::collections::{BTreeMap, BTreeSet};

use dspack::quote;
use dspack_common::{Error, Result};
use dspack_write::{Key, Row};
use globset::GlobSet;

use crate::format::{Fit, Format, Sample};
use crate::io::kinds::{Kind, is_hidden, is_metadata, is_paperwork};
use crate::io::{Context, Input, Rule, Split, SplitFinder, split_in};
use crate::listing::{
    Container, File, Listing, add_classes, check_against_training, first_names, given_classes,
};
use crate::run::{Contents, Run, ShardStrategy, Source, key_of_last};

pub(super) const OPTIONS: &[&str] =
    &["classes", "split", "config", "include", "exclude", "keep-junk"];

pub(super) const AUDIO: Format = Format {
    name: "audiofolder",
    about: "{path, label, audio} of a recording in its class's folder, or a row of the metadata",
    options: OPTIONS,
    shards: |_| ShardStrategy::Files,
    fit: |sample| Ok(fit(sample, Kind::Audio)),
    open: |context| open(context, Kind::Audio),
};

pub(super) const VIDEO: Format = Format {
    name: "videofolder",
    about: "{path, label, video} of a video in its class's folder, or a row of the metadata",
    options: OPTIONS,
    shards: |_| ShardStrategy::Files,
    fit: |sample| Ok(fit(sample, Kind::Video)),
    open: |context| open(context, Kind::Video),
};

/// Suggested where most files are of this kind, and lie in several folders or beside metadata.
fn fit(sample: &Sample, kind: Kind) -> Fit {
    let fits = first_names(sample, |names, is_all| {
        let names: Vec<_> = names.iter().map(|name| String::from_utf8_lossy(name)).collect();
        let own = names.iter().filter(|name| Kind::of(name) == kind);
        let folders: BTreeSet<_> = own.clone().filter_map(|name| folder_above(name, 0)).collect();
        let is_labelled =
            folders.len() > usize::from(is_all) || names.iter().any(|it| is_metadata(it));
        is_labelled && own.count() * 3 > names.len() * 2
    });
    if fits { Fit::Richer } else { Fit::No }
}

/// The name of the folder that holds a file, or of one `levels` above that.
fn folder_above(path: &str, levels: usize) -> Option<&str> {
    path.rsplit('/').filter(|part| *part != ".").nth(levels + 1)
}

struct MediaFolder {
    kind: Kind,
    listing: Listing,
    split: Split,
    /// Matches the files of a repository's configuration.
    config: Option<GlobSet>,
    /// In the order of the labels. Without any, the rows have no label.
    classes: Vec<Vec<u8>>,
    labels: BTreeMap<Vec<u8>, usize>,
    /// How far above a file's own folder that of its class is.
    levels: usize,
}

pub(super) fn open(context: &Context, kind: Kind) -> Result<Box<dyn Source>> {
    let (split, config) = context.layout.split.clone().unzip();
    let mut source = MediaFolder {
        kind,
        listing: Listing::new(context, None)?,
        split: Split::All,
        config: config.flatten(),
        classes: Vec::new(),
        labels: BTreeMap::new(),
        levels: 0,
    };
    let mut finder = SplitFinder::new(context);
    // One file of each folder, for each input.
    let mut examples = Vec::new();
    for input in &context.inputs {
        examples.push(source.survey(context, input, &mut finder)?);
    }
    source.split = match split {
        Some(split) => split,
        None => finder.choose_samples().map_err(|error| context.inputs[0].blame(error))?,
    };
    source.find_classes(context, &examples)?;
    Ok(Box::new(source))
}

impl MediaFolder {
    /// Why a file is none of the dataset's, in the plural, or nothing where that is no surprise.
    fn objection(&self, path: &str) -> Option<&'static str> {
        if is_hidden(path)
            || is_paperwork(path)
            || self.config.as_ref().is_some_and(|it| !it.is_match(path))
        {
            Some("")
        } else {
            (!self.kind.fits(path)).then_some("files whose extension is not one of this format's")
        }
    }

    fn survey(
        &self,
        context: &Context,
        input: &Input,
        finder: &mut SplitFinder,
    ) -> Result<Vec<String>> {
        let mut examples = BTreeMap::new();
        self.listing.survey(context, input, false, |file| {
            let path = String::from_utf8_lossy(&file.matched_name()).into_owned();
            if self.objection(&path).is_none() {
                finder.add(&path, 1);
                let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
                let split = split_in(name).or_else(|| Rule::Affix.split_of(name));
                examples.entry((folder.to_owned(), split.map(str::to_owned))).or_insert(path);
            } else if is_metadata(&path) && self.listing.container(input)? == Container::Tar {
                let error = Error::data(format!(
                    "{} names files that cannot be read out of order",
                    quote(path)
                ));
                return Err(input.blame(error).with_hint(
                    "extract the tar, or take only the files with `--exclude 'metadata.*'`",
                ));
            }
            Ok(())
        })?;
        if examples.is_empty() {
            let endings = self.kind.extensions().replace(' ', ", ");
            return Err(input
                .blame(Error::data(format!("no file in it ends in {endings}")))
                .with_hint("pack the files as they are with `--from dir`"));
        }
        Ok(examples.into_values().collect())
    }

    /// The classes of the other splits count too, so that a label means the same in each split's pack.
    fn find_classes(&mut self, context: &Context, examples: &[Vec<String>]) -> Result<()> {
        let depth = |path: &String| path.split('/').filter(|part| *part != ".").count();
        let mut alike = Vec::new();
        let mut is_even = true;
        for paths in examples {
            let taken = paths.iter().filter(|path| self.split.takes(path));
            let depths: BTreeSet<_> = taken.map(depth).collect();
            is_even &= depths.len() <= 1;
            alike.extend(paths.iter().filter(|path| depths.contains(&depth(path))));
        }
        let at = |levels| -> BTreeMap<Vec<u8>, bool> {
            alike
                .iter()
                .filter_map(|path| Some((folder_above(path, levels)?.into(), true)))
                .collect()
        };
        // Tiny ImageNet has `train/CLASS/images/`.
        self.levels = usize::from(self.kind == Kind::Image && at(0).len() == 1 && at(1).len() > 1);
        let found = at(self.levels);
        let are_splits =
            found.keys().all(|name| split_in(&String::from_utf8_lossy(name)).is_some());
        if !context.options.classes.is_empty() {
            self.classes = given_classes(&context.options.classes, &found)?;
        } else if !is_even {
            context
                .warn("the rows have no `label`, since the files lie at different depths".into());
        } else if found.len() > 1 && !are_splits {
            self.classes = found.into_keys().collect();
            check_against_training(context, &self.classes, |name| !is_hidden(&format!("{name}/")))?;
        }
        self.labels = self.classes.iter().cloned().zip(0..).collect();
        Ok(())
    }

    fn write(&self, file: &mut File, row: &mut Row, contents: &mut Contents) -> Result<()> {
        let path = String::from_utf8_lossy(&file.matched_name()).into_owned();
        let label = folder_above(&path, self.levels).and_then(|it| self.labels.get(it.as_bytes()));
        if label.is_none() && !self.classes.is_empty() {
            return Err(Error::row("it lies in no class's folder"));
        }
        contents.are_audio = self.kind == Kind::Audio;
        // An image is `data`, with or without splits.
        let field = self.kind.field().filter(|_| self.kind != Kind::Image).unwrap_or("data");
        file.write_labelled(label.copied(), field, row, contents)
    }
}

impl Source for MediaFolder {
    fn key(&self) -> Option<Key> {
        Some(key_of_last("path"))
    }

    fn takes_file(&self, name: &[u8]) -> bool {
        self.objection(&String::from_utf8_lossy(name)).is_none()
    }

    fn read(&mut self, run: &mut Run) -> Result<()> {
        add_classes(run, &self.classes)?;
        let objection = |name: &[u8]| {
            let path = String::from_utf8_lossy(name);
            if self.split.takes(&path) { self.objection(&path) } else { Some("") }
        };
        self.listing.read_each(run, |run, source, files| {
            files.add_each(run, source, objection, |file, batch| {
                file.add(batch, |file, row, contents| self.write(file, row, contents))
            })
        })
    }

    fn place(&self, context: &Context, input: &Input, position: u64) -> String {
        self.listing.name_file(context, input, position)
    }
}
