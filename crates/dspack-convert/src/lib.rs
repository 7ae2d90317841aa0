//! Converts datasets into packs: archives, folders, manifests, tables, arrays and text.
//!
//! [`convert`] does what `dspack convert` does, [`merge`] what `dspack merge` does, and [`compare`]
//! what `dspack verify --against` does. They block until they are done; a [`Progress`] lets another
//! thread watch or cancel them.
//!
//! ```
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let (source, output) = (folder.path().join("rows.jsonl"), folder.path().join("rows.dspack"));
//! std::fs::write(&source, "{\"id\": \"a\"}\n{\"id\": \"b\"}\n")?;
//!
//! let mut options = dspack_convert::Options::default();
//! options.key = Some("id".into());
//! let summary = dspack_convert::convert(&[&source], &output, &options)?;
//! assert_eq!((summary.format, summary.rows), ("jsonl", 2));
//! # Ok(())
//! # }
//! ```
//!
//! Hints and warnings name options as the command line spells them: `--on-error skip` is
//! [`Options::on_error`], and `--from` is [`Options::format`].
//!
//! The Cargo features `hdf5` and `parquet`, which are on by default, add those formats, and
//! `remote`, which is too, adds URLs.

#![forbid(unsafe_code)]
// What a format shares with others stays when the format is left out.
#![cfg_attr(not(all(feature = "hdf5", feature = "parquet")), allow(dead_code, unused_imports))]

mod archive;
mod arrays;
mod columnar;
mod convert;
mod detect;
mod folders;
mod format;
mod io;
mod listing;
mod merge;
mod options;
mod reading;
mod run;
mod select;
mod sources;
mod speech;
mod summary;
mod text;

pub use archive::zip::list_zip;
pub use convert::{compare, convert};
pub use dspack_common::{Error, ErrorKind, Progress, Result};
pub use dspack_write::{OnDuplicate, Phase, Type};
pub use format::Format;
pub use io::expand_source;
pub use merge::{MergeOptions, merge};
pub use options::{
    Decimal, Delimiter, Embed, Encoding, Form, Header, OPTIONS, OnError, OptionSpec, Options,
    Quote, SampleAxis, Section, Segmenting, Separator, Shard, Spaces, parse_on_duplicate,
    parse_size, path_value, with_keywords,
};
pub use select::Selection;
pub use sources::formats;
pub use summary::Summary;
pub use text::syntax::parse_json;
