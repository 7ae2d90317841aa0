//! What the caller can choose.

mod declared;
mod shard;
mod spec;
mod text;
mod values;

pub use declared::{OPTIONS, OptionSpec, Options};
pub use shard::Shard;
pub(crate) use shard::{Fraction, Portion};
pub use spec::{Form, Section, path_value};
pub use text::{Decimal, Delimiter, Encoding, Header, Quote};
pub(crate) use values::Choice;
pub use values::{Embed, OnError, Separator, parse_on_duplicate, parse_size};
