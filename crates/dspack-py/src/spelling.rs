//! Spells the options that a message names as Python's keywords.

use dspack_convert::OPTIONS;

/// The flags outside the converter's table that have a keyword.
const OTHERS: &[&str] =
    &["overwrite", "threads", "memory", "rows", "fields", "lossy", "keep-formulas", "json-text"];

/// `--on-error skip` in backticks becomes `on_error='skip'`, and `--key` becomes `key=`.
pub(crate) fn with_keywords(message: &str) -> String {
    let pieces = message.split('`').map(|piece| keyword(piece).unwrap_or_else(|| piece.into()));
    pieces.collect::<Vec<_>>().join("`")
}

fn keyword(option: &str) -> Option<String> {
    let option = option.strip_prefix("--")?;
    let (flag, value) = option.split_once(' ').unwrap_or((option, ""));
    let name = match flag {
        "from" | "to" => "format".into(),
        "type" => "types".into(),
        "meta" => "metadata".into(),
        _ if OPTIONS.iter().any(|it| it.flag == flag) || OTHERS.contains(&flag) => {
            flag.replace('-', "_")
        }
        _ => return None,
    };
    let value = value.strip_prefix('\'').and_then(|it| it.strip_suffix('\'')).unwrap_or(value);
    let escaped = value.replace('\\', "\\\\").replace('\'', "\\'");
    Some(if value.is_empty() { format!("{name}=") } else { format!("{name}='{escaped}'") })
}
