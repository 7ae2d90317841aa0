//! `imagefolder`: images in one folder for each class, numbered as torchvision numbers them.

mod classes;

use std::collections::{BTreeMap, HashMap, HashSet};

use classes::{Root, is_image};
use dspack::quote;
use dspack_common::{Error, Result};
use dspack_write::{Key, Row};

use crate::archive::walk::Order;
use crate::format::{Fit, Format, Sample};
use crate::io::{Context, Input};
use crate::listing::{File, Listing, first_names};
use crate::run::{Batch, Contents, Run, ShardStrategy, Source, key_of_last};

pub(super) const FORMAT: Format = Format {
    name: "imagefolder",
    about: "{path, label, data} of an image in its class's folder",
    options: &["classes", "include", "exclude", "keep-junk"],
    shards: |_| ShardStrategy::Files,
    fit: |sample: &Sample| {
        Ok(if first_names(sample, lie_in_classes) { Fit::Richer } else { Fit::No })
    },
    open: |context| Ok(Box::new(ImageFolder::open(context)?)),
};

const SPLITS: [&str; 7] = ["train", "training", "val", "valid", "validation", "test", "testing"];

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

impl ImageFolder {
    fn open(context: &Context) -> Result<Self> {
        let listing = Listing { order: Order::ByFolder, ..Listing::new(context, None)? };
        let (mut roots, mut classes) = (Vec::new(), BTreeMap::<_, bool>::new());
        for input in &context.inputs {
            if input.is_pipe() {
                input.extent()?;
            }
            let found = listing
                .with_files(context, input, |files| classes::find(files, &listing.filter))?;
            if !found.classes.values().any(|&has_image| has_image) {
                return Err(input.blame(Error::data("no folder in it holds an image")).with_hint(
                    "name the folder above the classes' folders, or pack the files as they are, \
                     without `--from`",
                ));
            }
            for (class, has_image) in found.classes {
                *classes.entry(class).or_default() |= has_image;
            }
            roots.push(found.root);
        }
        let classes = if context.options.classes.is_empty() {
            warn_of_odd_classes(context, &classes);
            classes.into_keys().collect()
        } else {
            given_classes(&context.options.classes, &classes)?
        };
        let labels = classes.iter().cloned().zip(0..).collect();
        Ok(Self { listing, roots, classes, labels })
    }

    fn add(&self, mut file: File, root: &Root, batch: &mut Batch) -> Result<()> {
        let class = root.class_of(&file.name).unwrap_or_default();
        let label = self.labels.get(class).copied();
        let place = file.label();
        let number = file.number;
        let build = |row: &mut Row, contents: &mut Contents| {
            file.check()?;
            row.begin_object()?;
            row.str("path");
            row.raw_text(&file.name);
            row.str("label");
            let label =
                label.ok_or_else(|| Error::row("its class appeared during the conversion"))?;
            row.int(label as i64);
            file.write(b"data", row, contents)?;
            Ok(row.end()?)
        };
        batch.add(number, build, |_| place)
    }
}

/// The user's list, which must have every folder that holds an image.
fn given_classes(given: &[String], found: &BTreeMap<Vec<u8>, bool>) -> Result<Vec<Vec<u8>>> {
    let mut listed = HashSet::new();
    if let Some(name) = given.iter().find(|name| !listed.insert(name.as_bytes())) {
        return Err(Error::usage(format!("`--classes` lists {} twice", quote(name))));
    }
    match found.iter().find(|&(class, &has_image)| has_image && !listed.contains(&class[..])) {
        Some((class, _)) => {
            let name = quote(String::from_utf8_lossy(class));
            Err(Error::data(format!("the folder {name} holds images, but `--classes` lacks it"))
                .with_hint("add it to the list, or leave it out with `--exclude`"))
        }
        None => Ok(given.iter().map(|name| name.as_bytes().to_vec()).collect()),
    }
}

fn warn_of_odd_classes(context: &Context, classes: &BTreeMap<Vec<u8>, bool>) {
    let name = |class: &[u8]| String::from_utf8_lossy(class).into_owned();
    let empty: Vec<_> = classes.iter().filter(|(_, has_image)| !**has_image).collect();
    if let Some((first, _)) = empty.first() {
        context.warn(format!(
            "classes without an image, which still take a label: {}, the first `{}`; \
             `--exclude` leaves a folder out",
            empty.len(),
            name(first)
        ));
    }
    if classes.keys().all(|class| SPLITS.contains(&name(class).to_lowercase().as_str())) {
        let names: Vec<_> = classes.keys().map(|class| format!("`{}`", name(class))).collect();
        context.warn(format!(
            "the classes are {}, which look like splits; name one of these folders as the \
             source, or choose it in an archive with `--include`",
            names.join(", ")
        ));
    }
}

impl Source for ImageFolder {
    fn key(&self) -> Option<Key> {
        Some(key_of_last("path"))
    }

    fn takes_file(&self, name: &[u8]) -> bool {
        is_image(name)
    }

    fn read(&mut self, run: &mut Run) -> Result<()> {
        run.row_sink.add_metadata("classes", |row| {
            row.begin_list()?;
            self.classes.iter().for_each(|class| row.raw_text(class));
            row.end()
        })?;
        self.listing.read_each(run, |run, source, files| {
            let root = &self.roots[source];
            let objection = |name: &[u8]| match is_image(name) {
                true => {
                    root.class_of(name).is_none().then_some("images outside every class's folder")
                }
                false => Some("files whose extension is not that of an image"),
            };
            let add = |file, batch: &mut Batch| self.add(file, root, batch);
            files.extend(run, source, |files| files.next_file(&objection), add)
        })
    }

    fn place(&self, context: &Context, input: &Input, position: u64) -> String {
        self.listing.name_file(context, input, position)
    }
}
