//! Looking at the fields of a JSON value, for sources that act on what an entry says.

use dspack::OwnedValue;
use dspack_common::{Error, Result};
use jiter::{Jiter, JiterResult};

use super::JsonParser;
use super::sink::Tree;

/// Reads a text that is exactly one value.
pub(crate) fn parse_value(text: &[u8]) -> Result<OwnedValue> {
    Tree::build(|tree| JsonParser::default().parse(text, tree))
}

/// Reads the value with which a text begins.
pub(crate) fn parse_first_value(text: &[u8]) -> Result<OwnedValue> {
    Tree::build(|tree| JsonParser::default().parse_first(text, tree).map(drop))
}

/// Checks a text and reads only one field of it, which is null if there is none.
pub(crate) fn parse_field(text: &[u8], name: &str) -> Result<OwnedValue> {
    match (simdutf8::basic::from_utf8(text), skip_to(text, name)) {
        (Ok(_), Ok(value)) => parse_value(value),
        // The full parser reads more, and says better what it cannot.
        _ => Ok(parse_value(text)?.field(name).cloned().unwrap_or(OwnedValue::Null)),
    }
}

fn skip_to<'a>(text: &'a [u8], name: &str) -> JiterResult<&'a [u8]> {
    let (mut jiter, mut value) = (Jiter::new(text).with_allow_inf_nan(), &b"null"[..]);
    let mut next = jiter.next_object()?.map(|key| key == name);
    while let Some(is_wanted) = next {
        let start = jiter.current_index();
        jiter.next_skip()?;
        if is_wanted {
            value = &text[start..jiter.current_index()];
        }
        next = jiter.next_key()?.map(|key| key == name);
    }
    jiter.finish().map(|()| value)
}

/// A field that is null counts as absent, and the last of a repeated name counts.
pub(crate) trait Fields {
    fn field(&self, name: &str) -> Option<&Self>;

    /// In WTF-8.
    fn as_text(&self) -> Option<&[u8]>;

    fn text(&self, name: &str) -> Result<Option<&[u8]>>;

    fn number(&self, name: &str) -> Result<Option<f64>>;

    /// The items of a list. Any other value is its own only item, and an absent one has none.
    fn items(&self, name: &str) -> &[OwnedValue];
}

impl Fields for OwnedValue {
    fn field(&self, name: &str) -> Option<&Self> {
        let Self::Object(fields) = self else { return None };
        let found = fields.iter().rfind(|(key, _)| key.as_text() == Some(name.as_bytes()));
        found.map(|(_, value)| value).filter(|value| !matches!(value, Self::Null))
    }

    fn as_text(&self) -> Option<&[u8]> {
        match self {
            Self::Str(text) => Some(text.as_bytes()),
            Self::RawText(text) => Some(text),
            _ => None,
        }
    }

    fn text(&self, name: &str) -> Result<Option<&[u8]>> {
        let not_text = || Error::row(format!("`{name}` is not a string"));
        self.field(name).map(|value| value.as_text().ok_or_else(not_text)).transpose()
    }

    fn number(&self, name: &str) -> Result<Option<f64>> {
        match self.field(name) {
            None => Ok(None),
            Some(&Self::Int(int)) => Ok(Some(int as f64)),
            Some(&Self::Float(float)) => Ok(Some(float)),
            Some(Self::Str(text)) => {
                Err(Error::row(format!("`{name}` is the string {text:.40?}, not a number"))
                    .with_hint("write it without quotes, with a decimal point"))
            }
            Some(_) => Err(Error::row(format!("`{name}` is not a number"))),
        }
    }

    fn items(&self, name: &str) -> &[OwnedValue] {
        match self.field(name) {
            Some(Self::List(items)) => items,
            other => other.map_or(&[], std::slice::from_ref),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_field_is_what_the_full_parser_would_give() {
        for (text, id) in [
            (r#" {"a": [{"id": 1}, NaN], "id" : 2 , "b": "\"id\": 3"} "#, OwnedValue::Int(2)),
            (r#"{"id": 1, "\u0069d": "x"}"#, "x".into()),
            (r#"{"a": "\ud800", "id": 99999999999999999999}"#, OwnedValue::Int(10i128.pow(20) - 1)),
            ("{}", OwnedValue::Null),
            ("[1]", OwnedValue::Null),
        ] {
            assert_eq!(parse_field(text.as_bytes(), "id").unwrap(), id, "{text}");
        }
        for text in
            [&b"{\"id\": 1, \"a\": \"\xe9\"}"[..], b"{\"id\": 1} x", b"{\"id\": 1, \"a\": ?}"]
        {
            assert!(parse_field(text, "id").unwrap_err().offset().is_some());
        }
    }
}
