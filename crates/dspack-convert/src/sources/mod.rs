//! The formats that can be converted. To add one, write a module that has a `FORMAT` and put it
//! into the table.

mod arrow;
mod coco;
mod csv;
pub(crate) mod dir;
#[cfg(not(all(feature = "hdf5", feature = "parquet")))]
mod disabled;
mod filelist;
#[cfg(feature = "hdf5")]
mod hdf5;
mod imagefolder;
mod json;
mod jsonl;
mod kaldi;
mod lhotse;
mod lines;
mod nemo;
mod npy;
mod npz;
mod oggzip;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "hdf5")]
mod returnn_hdf;
mod tar;
mod webdataset;
mod zip;

use dspack::FieldPath;
use dspack_write::Key;

use crate::context::Context;
use crate::detect::{Fit, Sample};
use crate::input::Input;
use crate::run::{Division, Run};
use crate::{Error, Options, Result};

/// Where two fit equally well, detection takes the earlier.
static FORMATS: &[Format] = &[
    jsonl::FORMAT,
    json::FORMAT,
    lines::FORMAT,
    filelist::FORMAT,
    csv::FORMAT,
    #[cfg(feature = "parquet")]
    parquet::FORMAT,
    #[cfg(not(feature = "parquet"))]
    disabled::PARQUET,
    arrow::FORMAT,
    zip::FORMAT,
    tar::FORMAT,
    dir::FORMAT,
    webdataset::FORMAT,
    imagefolder::FORMAT,
    coco::FORMAT,
    oggzip::FORMAT,
    nemo::FORMAT,
    kaldi::FORMAT,
    lhotse::FORMAT,
    #[cfg(feature = "hdf5")]
    hdf5::FORMAT,
    #[cfg(not(feature = "hdf5"))]
    disabled::HDF5,
    #[cfg(feature = "hdf5")]
    returnn_hdf::FORMAT,
    #[cfg(not(feature = "hdf5"))]
    disabled::RETURNN_HDF,
    npy::FORMAT,
    npz::FORMAT,
];

/// Every format that can be converted.
pub fn formats() -> &'static [Format] {
    FORMATS
}

/// Whether key tables of these names may hold the same key. An OggZip's is the first of two fields
/// that a row has, and its table is named after the first that is in use.
pub(crate) fn are_one_key(names: [&Option<FieldPath>; 2]) -> bool {
    let fields = oggzip::key().fields;
    names.into_iter().all(|name| name.as_ref().is_some_and(|name| fields.contains(name)))
}

/// One way to read sources as rows.
#[derive(Debug)]
pub struct Format {
    name: &'static str,
    about: &'static str,
    /// Those options that it takes and some others do not.
    takes: &'static [Special],
    fit: fn(&Sample) -> Result<Fit>,
    /// Looks at the inputs as far as is needed to know the key.
    open: fn(&Context) -> Result<Box<dyn Source>>,
}

/// The inputs of one conversion, ready to be read.
pub(crate) trait Source {
    /// The primary key, unless the user chooses one.
    fn key(&self) -> Option<Key> {
        None
    }

    /// How a shard finds its rows. The default is right for any source, and slow.
    fn division(&self) -> Division {
        Division::Whole
    }

    /// Whether a file of this name in a folder can be in a row, for [`Division::Files`].
    fn takes_file(&self, _name: &[u8]) -> bool {
        true
    }

    /// Looks at all inputs once, before any row is read.
    fn prepare(&mut self, _context: &Context, _threads: usize) -> Result<()> {
        Ok(())
    }

    /// Sets the total of the progress display, and gives all inputs' rows to `run` in order.
    fn read(&mut self, run: &mut Run) -> Result<()>;

    /// Where in `input` a row was, given the position that it was added with.
    fn place(&self, _context: &Context, _input: &Input, position: u64) -> String {
        format!("line {position}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Special {
    Classes,
    Dataset,
    Globs,
    Group,
    JsonPointer,
    KeepJunk,
    Root,
    RunCommands,
    Samples,
    Separator,
    Table,
}

impl Format {
    /// What [`Options::format`] calls it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What one row is, in a few words.
    pub fn about(&self) -> &'static str {
        self.about
    }

    pub(crate) fn named(name: &str) -> Result<&'static Self> {
        FORMATS.iter().find(|format| format.name == name).ok_or_else(|| {
            Error::usage(format!("there is no format `{name}`"))
                .with_hint(format!("the formats are {}", names(|_| true)))
        })
    }

    pub(crate) fn fit(&self, sample: &Sample) -> Result<Fit> {
        (self.fit)(sample)
    }

    pub(crate) fn open(&self, context: &Context) -> Result<Box<dyn Source>> {
        (self.open)(context)
    }

    /// An option that would do nothing is a sign that the sources are not read as the user thinks.
    pub(crate) fn check_options(&self, options: &Options) -> Result<()> {
        let given = [
            (Special::Globs, "--include", !options.include.is_empty()),
            (Special::Globs, "--exclude", !options.exclude.is_empty()),
            (Special::Classes, "--classes", !options.classes.is_empty()),
            (Special::Dataset, "--dataset", !options.datasets.is_empty()),
            (Special::Group, "--group", options.group.is_some()),
            (Special::RunCommands, "--run-commands", options.run_commands),
            (Special::Samples, "--last-dot", options.last_dot),
            (Special::Samples, "--regroup", options.regroup),
            (Special::JsonPointer, "--json-pointer", options.json_pointer.is_some()),
            (Special::KeepJunk, "--keep-junk", options.keep_junk),
            (Special::Root, "--root", options.root.is_some() && options.embed.is_empty()),
            (Special::Separator, "--separator", options.separator.is_some()),
            (Special::Table, "--delimiter", options.delimiter.is_some()),
            (Special::Table, "--header", options.header.is_some()),
            (Special::Table, "--columns", !options.columns.is_empty()),
            (Special::Table, "--quote", options.quote.is_some()),
            (Special::Table, "--decimal", options.decimal.is_some()),
            (Special::Table, "--null", !options.nulls.is_empty()),
            (Special::Table, "--keep-empty-rows", options.keep_empty_rows),
        ];
        for (special, flag, is_given) in given {
            if is_given && !self.takes.contains(&special) {
                let takers = names(|format| format.takes.contains(&special));
                let or_embed = if special == Special::Root { ", and `--embed`" } else { "" };
                return Err(Error::usage(format!("`{flag}` does not apply to {}", self.name))
                    .with_hint(format!("it is for `--from` {takers}{or_embed}")));
            }
        }
        Ok(())
    }
}

fn names(wanted: impl Fn(&Format) -> bool) -> String {
    let names: Vec<_> = FORMATS.iter().filter(|format| wanted(format)).map(Format::name).collect();
    names.join(", ")
}
