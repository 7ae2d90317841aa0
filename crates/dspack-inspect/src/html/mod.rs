//! The frame of a page that needs no other file.

use std::fmt::{self, Display, Write};

/// Shows a value as text, in an element or in a quoted attribute. Control characters are escaped.
pub(crate) struct Text<T>(pub T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| match character {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(character)),
            '\n' | '\t' => f.write_char(character),
            _ if dspack::is_unsafe(character) => character.escape_default().fmt(f),
            _ => f.write_char(character),
        })
    }
}

/// `body` is HTML, and `style` is added to the common one. Even if some data were taken for markup,
/// the page's policy would let it run no script and load nothing.
pub(crate) fn page(title: &str, style: &str, body: &str) -> String {
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{}</title>
<style>
{}{style}</style>
<main>
{body}</main>
</html>
"#,
        Text(title),
        include_str!("page.css"),
    )
}
