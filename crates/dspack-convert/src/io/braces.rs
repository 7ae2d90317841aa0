//! Expanding `shard-{000..127}.tar`, which reaches the command unexpanded when it is quoted.

use std::path::{Path, PathBuf};

use dspack_common::{Error, Result};

use super::quoted;

const MAX_PATHS: usize = 1_000_000;
const MAX_GROUPS: usize = 64;

/// The paths that a pattern stands for, in order. `None` if it is no pattern.
///
/// It takes `{0..9}`, `{00..20..5}` and `{a,b}`, nested too, and NeMo's `_OP_` and `_CL_`.
pub(crate) fn expand(path: &Path) -> Result<Option<Vec<PathBuf>>> {
    let Some(text) = path.to_str() else { return Ok(None) };
    let pattern = text.replace("_OP_", "{").replace("_CL_", "}");
    if pattern.matches('{').count() > MAX_GROUPS || first_group(&pattern).is_none() {
        return Ok(None);
    }
    let mut paths = Vec::new();
    if !expand_into(&pattern, &mut paths) {
        return Err(Error::usage(format!("{} stands for over a million paths", quoted(path)))
            .with_hint("check the numbers in its braces"));
    }
    Ok(Some(paths))
}

type Choices<'a> = Box<dyn Iterator<Item = String> + 'a>;

/// False if there are too many.
fn expand_into(pattern: &str, paths: &mut Vec<PathBuf>) -> bool {
    let Some((before, mut choices, after)) = first_group(pattern) else {
        paths.push(pattern.into());
        return paths.len() <= MAX_PATHS;
    };
    choices.all(|choice| expand_into(&format!("{before}{choice}{after}"), paths))
}

/// Braces that hold neither a list nor a range are part of the name.
fn first_group(pattern: &str) -> Option<(&str, Choices<'_>, &str)> {
    pattern.match_indices('{').find_map(|(open, _)| {
        let (parts, after) = split_group(&pattern[open + 1..])?;
        let choices: Choices = match parts[..] {
            [one] => range(one)?,
            _ => Box::new(parts.into_iter().map(String::from)),
        };
        Some((&pattern[..open], choices, after))
    })
}

/// The parts between a group's own commas, and what follows its closing brace.
fn split_group(text: &str) -> Option<(Vec<&str>, &str)> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, c) in text.char_indices() {
        match c {
            '{' => depth += 1,
            '}' if depth > 0 => depth -= 1,
            ',' | '}' if depth == 0 => {
                parts.push(&text[start..at]);
                start = at + 1;
                if c == '}' {
                    return Some((parts, &text[start..]));
                }
            }
            _ => {}
        }
    }
    None
}

fn range(text: &str) -> Option<Choices<'static>> {
    let (first, rest) = text.split_once("..")?;
    let (last, step) = rest.split_once("..").unwrap_or((rest, "1"));
    let is_padded = |bound: &str| bound.len() > 1 && bound.starts_with('0');
    let width = if is_padded(first) || is_padded(last) { first.len().max(last.len()) } else { 0 };
    let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    let step = step.parse::<usize>().ok()?.max(1);
    let numbers = (0..=first.abs_diff(last)).step_by(step);
    let numbers = numbers.map(move |gone| if first <= last { first + gone } else { first - gone });
    Some(Box::new(numbers.map(move |number| format!("{}{number}", padding(number, width)))))
}

/// `format!` takes no width above 65,535.
fn padding(number: u64, width: usize) -> String {
    "0".repeat(width.saturating_sub(number.to_string().len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(pattern: &str) -> Option<String> {
        let paths = expand(Path::new(pattern)).unwrap()?;
        Some(paths.iter().map(|path| path.to_str().unwrap()).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn as_a_shell_expands() {
        for (pattern, paths) in [
            ("s-{008..010}.tar", "s-008.tar s-009.tar s-010.tar"),
            ("{9..10}", "9 10"),
            ("{6..0..3}", "6 3 0"),
            ("{a,b{1..2},}/{x}", "a/{x} b1/{x} b2/{x} /{x}"),
            ("{0..1}{é,b}", "0é 0b 1é 1b"),
            ("audio__OP_0..1_CL_.tar", "audio_0.tar audio_1.tar"),
        ] {
            assert_eq!(expanded(pattern).as_deref(), Some(paths));
        }
    }

    #[test]
    fn other_braces_are_part_of_the_name() {
        for name in ["plain", "{x}", "{1..", "a}{", "{1..x}", "A_OP_B"] {
            assert_eq!(expanded(name), None, "{name}");
        }
    }
}
