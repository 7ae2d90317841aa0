//! `tar`: each file of an archive, which may be compressed, in its order.

use crate::archive::tar::is_tar;
use crate::format::{Fit, Format, Sample};
use crate::listing::{Container, Listing};
use crate::run::ShardStrategy;

pub(super) const FORMAT: Format = Format {
    name: "tar",
    about: "{path, data} of a file in the archive",
    options: &["include", "exclude", "keep-junk"],
    shards: |_| ShardStrategy::Files,
    fit: |sample| Ok(fit(sample)),
    open: |context| Ok(Box::new(Listing::new(context, Some(Container::Tar))?)),
};

fn fit(sample: &Sample) -> Fit {
    let extensions = [".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst"];
    let is_named = extensions.iter().any(|extension| sample.name().ends_with(extension));
    if is_tar(sample.raw()) || is_tar(sample.decoded()) {
        // A first member's name can look like the start of any other format.
        Fit::Unmistakable
    } else if is_named && !sample.input.is_folder() && !sample.is_zip() {
        // It is empty or damaged, or an error page that must not be packed as text.
        Fit::Plain
    } else {
        Fit::No
    }
}
