//! For a file that fits several readings: what it holds, and the option that picks one.

use std::collections::HashMap;

use dspack_common::Error;

use super::{Array, Named, listed, segments, shape_text};

/// An option with a path from the file, in a form that is safe to paste into a shell.
fn option(flag: &str, path: &str) -> String {
    if path.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c)) {
        format!("`{flag} /{path}`")
    } else if path.contains(|c: char| c.is_control() || "'`".contains(c)) {
        format!("`{flag}`")
    } else {
        format!("`{flag} '/{path}'`")
    }
}

/// `samples` is what [`group_of_samples`] gave.
pub(super) fn unequal(columns: &Named, samples: Option<String>) -> Error {
    const SHOWN_TOGETHER: usize = 4;
    // Only the first few are shown, and among them must be some that differ.
    let (mut shown, mut seen): (Vec<_>, HashMap<_, usize>) =
        (columns.iter().collect(), HashMap::new());
    shown.sort_by_cached_key(|(_, array)| {
        *seen.entry(array.len()).and_modify(|count| *count += 1).or_default() / SHOWN_TOGETHER
    });
    let described = |(name, array): &(_, Array)| format!("`{name}` {}", shape_text(&array.shape));
    let cause = format!(
        "its arrays differ in length, so their slices do not make rows: {}",
        listed(shown.into_iter().map(described))
    );
    let longest = columns.iter().filter_map(|(_, array)| array.len()).max();
    let alike = columns.iter().filter(|(_, array)| array.len() == longest).take(2);
    let picks: Vec<_> = alike.map(|(name, _)| option("--dataset", name)).collect();
    let paths: Vec<_> = columns.iter().map(|(name, _)| name.as_str()).collect();
    Error::data(cause).with_hint(format!(
        "pick a group or some arrays of one length, as with {}; or make a row of each member of a \
         group, as with {}",
        picks.join(" and "),
        samples.unwrap_or_else(|| option("--group", &common_group(&paths).join("/")))
    ))
}

pub(super) fn too_many(paths: &[&str], limit: usize) -> Error {
    let names = listed(paths.iter().map(|path| format!("`{path}`")));
    Error::data(format!("it holds more than {limit} arrays: {names}")).with_hint(format!(
        "make a row of each member of a group, as with {}; or pick the arrays whose slices are \
         the rows, with `--dataset`",
        group_of_samples(paths)
            .unwrap_or_else(|| option("--group", &common_group(paths).join("/")))
    ))
}

/// The `--group` that would make a row of each sample, if many paths differ only in the digits of
/// their last names, or not in those names at all.
pub(super) fn group_of_samples(paths: &[&str]) -> Option<String> {
    const MANY_GROUPS: usize = 3;
    const MANY_ARRAYS: usize = 8;
    let last = |path| segments(path).next_back().unwrap_or_default();
    let mut families: HashMap<_, Vec<&str>> = HashMap::new();
    for &path in paths {
        let family = (segments(path).count(), last(path).replace(|c: char| c.is_ascii_digit(), ""));
        families.entry(family).or_default().push(path);
    }
    let candidates = families.iter().filter_map(|((depth, _), family)| {
        let are_groups = family.iter().all(|path| last(path) == last(family[0]));
        let is_many = family.len() >= if are_groups { MANY_GROUPS } else { MANY_ARRAYS };
        is_many.then(|| (family, depth.saturating_sub(1 + usize::from(are_groups))))
    });
    let (family, depth) = candidates.max_by_key(|(family, _)| (family.len(), family[0]))?;
    let mut group = common_group(family);
    group.resize(depth, "*");
    Some(option("--group", &group.join("/")))
}

/// The innermost group that holds all of `paths`.
fn common_group<'a>(paths: &[&'a str]) -> Vec<&'a str> {
    let mut common: Vec<_> = segments(paths[0]).collect();
    common.pop();
    for path in paths {
        let shared = common.iter().zip(segments(path)).take_while(|(a, b)| *a == b);
        common.truncate(shared.count());
    }
    common
}
