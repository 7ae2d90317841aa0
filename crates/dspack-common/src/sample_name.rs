//! Splitting a member's name into its sample's key and its field, as the `webdataset` package does.

use std::borrow::Cow;

/// Where the dot between key and field is, or else what such names are, in the plural.
pub fn split(name: &[u8], last_dot: bool) -> Result<usize, &'static str> {
    let mut parts = name.split(|&c| c == b'/');
    if parts.clone().next().is_some_and(|top| matches!(top, [b'_', b'_', .., b'_', b'_'])) {
        return Err("files in or named `__NAME__`, which WebDataset keeps for itself");
    }
    let base = parts.next_back().unwrap_or_default();
    let dot = if last_dot { memchr::memrchr(b'.', base) } else { memchr::memchr(b'.', base) };
    // A hidden file's key is its folder, unless that has a dot too.
    let has_key = |&dot: &usize| dot > 0 || parts.next_back().is_some_and(|up| !up.contains(&b'.'));
    let dot = dot.filter(has_key).ok_or("files whose name is not KEY.EXTENSION")?;
    Ok(name.len() - base.len() + dot)
}

/// A field's name as WebDataset gives it.
pub fn lower_case(field: &[u8]) -> Cow<'_, [u8]> {
    if field.iter().all(|c| c.is_ascii() && !c.is_ascii_uppercase()) {
        return field.into();
    }
    let mut lower = Vec::new();
    for chunk in field.utf8_chunks() {
        lower.extend(chunk.valid().to_lowercase().bytes().chain(chunk.invalid().iter().copied()));
    }
    lower.into()
}

/// `5.txt` is probably the end of a key such as `take1.5`, where `seg.png` is a field.
pub fn looks_like_part_of_key(field: &[u8]) -> bool {
    let is_packed = field.ends_with(b".gz");
    let mut parts = field.rsplit(|&c| c == b'.').skip(1 + usize::from(is_packed));
    parts.any(|part| part.iter().any(u8::is_ascii_digit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys() {
        let key =
            |name: &'static str, last| split(name.as_bytes(), last).ok().map(|dot| &name[..dot]);
        assert_eq!(key("v1.2/a.seg.PNG", false), Some("v1.2/a"));
        assert_eq!(key("v1.2/a.seg.PNG", true), Some("v1.2/a.seg"));
        assert_eq!(key("d/.x", false), Some("d/"));
        assert_eq!(key("___/a.x", false), Some("___/a"));
        for name in ["README", "v1.2/a", ".x", "./.x", "v1.2/.x", "__meta__/a.x", "__a.x__", ""] {
            assert_eq!(key(name, false), None, "{name}");
        }
    }
}
