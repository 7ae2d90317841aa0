//! Refuses a held-out folder whose labels would not be those of the training folder beside it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use dspack::quote;
use dspack_common::{Error, Result};

use crate::io::{Context, folder_of, quoted, split_in};
use crate::options::flag;

/// `classes` are those found in the sources. `is_class` says which folder names would be classes.
pub(crate) fn check_against_training(
    context: &Context,
    classes: &[Vec<u8>],
    is_class: impl Fn(&str) -> bool,
) -> Result<()> {
    let options = &context.options;
    // A pack that is only compared keeps its labels, and patterns choose classes on purpose.
    let is_exempt =
        context.output.is_none() || !options.include.is_empty() || !options.exclude.is_empty();
    let [input] = &context.inputs[..] else { return Ok(()) };
    if is_exempt || !input.is_folder() {
        return Ok(());
    }
    let Some(training) = training_folder_beside(input.path()) else { return Ok(()) };
    let theirs: BTreeSet<_> = folder_names(&training).filter(|name| is_class(name)).collect();
    let shifted = theirs.iter().enumerate().find_map(|(other, name)| {
        let own = classes.binary_search_by(|class| class[..].cmp(name.as_bytes())).ok()?;
        (own != other).then_some((name, own, other))
    });
    let Some((name, own, other)) = shifted else { return Ok(()) };
    let cause = format!(
        "the class {} would have the label {own}, but has {other} in {}, which has other classes",
        quote(name),
        quoted(&training)
    );
    let split = input.path().file_name().unwrap_or_default().to_string_lossy();
    Err(input.blame(Error::data(cause)).with_hint(format!(
        "convert each split from {}, as with `{}`, or list the classes with `--classes`",
        quoted(folder_of(&training)),
        flag("split", split)
    )))
}

/// As `train` for `val`, where there is just one.
fn training_folder_beside(folder: &Path) -> Option<PathBuf> {
    let is_training = |name: &str| split_in(name).map(|split| split == "train");
    if is_training(folder.file_name()?.to_str()?)? {
        return None;
    }
    let parent = folder_of(folder);
    let mut names = folder_names(parent).filter(|name| is_training(name) == Some(true));
    let name = names.next().filter(|_| names.next().is_none())?;
    Some(folder.with_file_name(name))
}

/// A folder that cannot be listed is no source, and so no error.
fn folder_names(folder: &Path) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|it| it.path().is_dir()).map(|it| it.file_name().to_string_lossy().into_owned())
}
