//! `imagefolder`: images in one folder for each class, numbered as torchvision numbers them.

mod classes;

use std::collections::{BTreeMap, HashMap, HashSet};

use classes::{Root, is_image};
use dspack_common::{Error, Result};
use dspack_write::Key;

use super::media_folder;
use crate::archive::walk::Order;
use crate::format::{Fit, Format, Sample};
use crate::io::kinds::Kind;
use crate::io::{Context, Input, Rule, Split, split_in};
use crate::listing::{
    Listing, add_classes, check_against_training, first_names, folder_of_tar, given_classes,
};
use crate::options::flag;
use crate::run::{Run, ShardStrategy, Source, key_of_last};

pub(super) const FORMAT: Format = Format {
    name: "imagefolder",
    about: "{path, label, data} of an image in its class's folder",
    options: media_folder::OPTIONS,
    shards: |_| ShardStrategy::Files,
    fit: |sample: &Sample| {
        let is_tar = !sample.input.is_folder() && !sample.is_zip();
        let are_tars = |names: &[Vec<u8>]| {
            names.len() > 1 && names.iter().all(|it| folder_of_tar(it).is_some())
        };
        let fits = |names: &[Vec<u8>], is_all| {
            lie_in_classes(names, is_all) || (is_tar && are_tars(names))
        };
        Ok(if first_names(sample, fits) { Fit::Richer } else { Fit::No })
    },
    open,
};

/// Whether most files are images in folders, of which there are or may be several.
fn lie_in_classes(names: &[Vec<u8>], is_all: bool) -> bool {
    let images = names.iter().filter(|name| is_image(name));
    let folders: Vec<_> =
        images.filter_map(|name| Some(&name[..memchr::memrchr(b'/', name)?])).collect();
    let different = folders.iter().filter(|folder| **folder != b".").collect::<HashSet<_>>().len();
    folders.len() * 3 > names.len() * 2 && different > usize::from(is_all)
}

struct ImageFolder {
    listing: Listing,
    /// One for each input.
    roots: Vec<Root>,
    /// In WTF-8. A label is an index.
    classes: Vec<Vec<u8>>,
    labels: HashMap<Vec<u8>, usize>,
}

fn open(context: &Context) -> Result<Box<dyn Source>> {
    let is_hub_layout = match &context.layout.split {
        Some((Split::All, None)) => context.inputs.iter().any(Input::is_folder),
        Some(_) => true,
        None => context.options.split.is_some(),
    };
    if is_hub_layout {
        return media_folder::open(context, Kind::Image);
    }
    let mut listing = Listing { order: Order::ByFolder, ..Listing::new(context, None)? };
    let mut all = Vec::new();
    for input in &context.inputs {
        if input.is_pipe() {
            input.extent()?;
        }
        let find = |listing: &Listing| {
            listing.with_files(context, input, |files| classes::find(files, &listing.filter))
        };
        let mut found = find(&listing)?;
        if !found.has_images() && found.has_tars && all.is_empty() {
            listing.opens_tars = true;
            found = find(&listing)?;
        }
        if !found.has_images() {
            return Err(input.blame(Error::data("no folder in it holds an image")).with_hint(
                "name the folder above the classes' folders, or pack the files as they are with \
                 `--from dir`",
            ));
        }
        all.push(found);
    }
    classes::reconcile(&mut all);
    let mut classes = BTreeMap::<_, bool>::new();
    for (class, has_image) in all.iter().flat_map(|found| &found.classes) {
        *classes.entry(class.clone()).or_default() |= has_image;
    }
    let classes = match &context.options.classes[..] {
        [] if are_splits(&classes) => return media_folder::open(context, Kind::Image),
        [] => {
            warn_of_empty_classes(context, &classes);
            let classes: Vec<_> = classes.into_keys().collect();
            check_against_training(context, &classes, |name| name != "__MACOSX")?;
            classes
        }
        given => given_classes(given, &classes)?,
    };
    let labels = classes.iter().cloned().zip(0..).collect();
    let roots = all.into_iter().map(|found| found.root).collect();
    Ok(Box::new(ImageFolder { listing, roots, classes, labels }))
}

/// Most must be, since `train` is also one of CIFAR-100's classes.
fn are_splits(classes: &BTreeMap<Vec<u8>, bool>) -> bool {
    let names = classes.iter().filter(|(_, has_image)| **has_image).map(|(name, _)| name);
    let splits = names.clone().filter(|name| split_in(&String::from_utf8_lossy(name)).is_some());
    let affixes = names.clone().map(|name| Rule::Affix.split_of(str::from_utf8(name).ok()?));
    let is_train = |split: &str| split == "train";
    let are_affixed = affixes.collect::<Option<Vec<_>>>().is_some_and(|splits| {
        splits.iter().any(|it| is_train(it)) && !splits.iter().all(|it| is_train(it))
    });
    are_affixed || 2 * splits.count() > names.count()
}

fn warn_of_empty_classes(context: &Context, classes: &BTreeMap<Vec<u8>, bool>) {
    let name = |class: &[u8]| String::from_utf8_lossy(class).into_owned();
    let empty: Vec<_> = classes.iter().filter(|(_, has_image)| !**has_image).collect();
    if let Some((first, _)) = empty.first() {
        context.warn(format!(
            "classes without an image, which still take a label: {}, the first `{}`; \
             `{}` leaves it out",
            empty.len(),
            name(first),
            flag("exclude", name(first))
        ));
    }
}

impl Source for ImageFolder {
    fn key(&self) -> Option<Key> {
        Some(key_of_last("path"))
    }

    fn takes_file(&self, name: &[u8]) -> bool {
        is_image(name) || (self.listing.opens_tars && folder_of_tar(name).is_some())
    }

    fn read(&mut self, run: &mut Run) -> Result<()> {
        add_classes(run, &self.classes)?;
        self.listing.read_each(run, |run, source, files| {
            let root = &self.roots[source];
            let objection = |name: &[u8]| match is_image(name) {
                true => {
                    root.class_of(name).is_none().then_some("images outside every class's folder")
                }
                false => Some("files whose extension is not that of an image"),
            };
            files.add_each(run, source, objection, |file, batch| {
                file.add(batch, |file, row, contents| {
                    let label = self.labels.get(root.class_of(&file.name).unwrap_or_default());
                    let label = label
                        .ok_or_else(|| Error::row("its class appeared during the conversion"))?;
                    file.write_labelled(Some(*label), "data", row, contents)
                })
            })
        })
    }

    fn place(&self, context: &Context, input: &Input, position: u64) -> String {
        self.listing.name_file(context, input, position)
    }
}
