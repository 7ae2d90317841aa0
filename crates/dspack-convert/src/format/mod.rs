//! What each format declares: its name, its own options, how to recognise it and how to open it.

mod json_layout;
mod sample;

use dspack_common::Result;
pub(crate) use json_layout::JsonLayout;
pub(crate) use sample::Sample;

use crate::io::Context;
use crate::options::Options;
use crate::run::{ShardStrategy, Source};

/// One way to read sources as rows.
#[derive(Debug)]
pub struct Format {
    /// What [`Options::format`] calls it.
    pub name: &'static str,
    /// What one row is, in a few words.
    pub about: &'static str,
    /// The flags that it takes. One that any format lists is refused by all that do not.
    pub(crate) options: &'static [&'static str],
    /// How a shard finds its rows. `Whole` is right for any source, and slow.
    pub(crate) shards: fn(&Options) -> ShardStrategy,
    pub(crate) fit: fn(&Sample) -> Result<Fit>,
    /// Looks at the inputs as far as is needed to know the key.
    pub(crate) open: fn(&Context) -> Result<Box<dyn Source>>,
}

/// How well a format fits one input. The best fit is the input's own reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    No,
    /// Never chosen, but worth suggesting.
    Richer,
    /// It goes with other inputs of this format, but is not one on its own.
    Companion,
    /// Chosen if other inputs need it, and else worth suggesting.
    Also,
    /// It would give no rows, so it goes with other inputs of this format.
    Empty,
    /// Chosen only if nothing else fits.
    LastResort,
    Plain,
    /// Chosen over the plain reading.
    Unmistakable,
}
