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
//! The Cargo features `hdf5` and `parquet`, which are on by default, add those formats.

#![forbid(unsafe_code)]
// What a format shares with others stays when the format is left out.
#![cfg_attr(not(all(feature = "hdf5", feature = "parquet")), allow(dead_code, unused_imports))]

mod archive;
mod arrays;
mod columnar;
mod content;
mod context;
mod convert;
mod detect;
mod embed;
mod filter;
mod input;
mod join;
mod limits;
mod merge;
mod options;
mod output;
mod packs;
mod recipe;
mod root;
mod run;
mod shard;
mod skipped;
mod sources;
mod speech;
mod summary;
mod syntax;
mod text_options;
mod zip;

pub use convert::{compare, convert};
use dspack_common::guard;
pub use dspack_common::{Error, ErrorKind, Progress, Result};
pub use dspack_write::{OnDuplicate, Phase, Type};
pub use merge::{MergeOptions, merge};
pub use options::{Embed, OnError, Options, Separator};
#[doc(hidden)]
pub use options::{parse_on_duplicate, parse_size};
pub use shard::Shard;
pub use sources::{Format, formats};
pub use summary::Summary;
#[doc(hidden)]
pub use syntax::parse_json;
pub use text_options::{Decimal, Delimiter, Encoding, Header, Quote};
pub use zip::list_zip;
