//! Finding where a value ends without parsing it, in a text that arrives in pieces.

use memchr::{memchr2, memchr3};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Json,
    Python,
}

#[derive(Debug, PartialEq)]
pub(super) enum Stop {
    /// The offset of a comma, colon or closing bracket outside all brackets, and which it is.
    At(usize, u8),
    /// A JSON string reaches the end of its line at this offset.
    BrokenString(usize),
    EndOfText,
}

#[derive(Clone, Copy)]
enum Within {
    Code,
    String { quote: u8, triple: bool },
    Comment,
}

/// Counts brackets of all kinds as one: the parser will find those that do not match.
pub(super) struct Scanner {
    dialect: Dialect,
    /// How far the text has been scanned.
    pub at: usize,
    depth: u64,
    within: Within,
}

const fn table(bytes: &[u8]) -> [bool; 256] {
    let (mut table, mut i) = ([false; 256], 0);
    while i < bytes.len() {
        table[bytes[i] as usize] = true;
        i += 1;
    }
    table
}

/// The bytes that matter outside all brackets, and inside some.
static JSON: [[bool; 256]; 2] = [table(b"\"[]{},:"), table(b"\"[]{}")];
static PYTHON: [[bool; 256]; 2] = [table(b"\"'#[]{}(),:"), table(b"\"'#[]{}()")];

impl Scanner {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, at: 0, depth: 0, within: Within::Code }
    }

    /// Goes on from `self.at`, and leaves it just past the stop. Unless `text` is `complete`, the
    /// next call may get a longer one.
    pub fn scan(&mut self, text: &[u8], complete: bool) -> Stop {
        let is_json = self.dialect == Dialect::Json;
        let tables = if is_json { &JSON } else { &PYTHON };
        // A quote or a backslash cannot be judged without the two bytes after it.
        let judged = &text[..if complete { text.len() } else { text.len().saturating_sub(2) }];
        while let Some(rest) = judged.get(self.at..) {
            let found = match self.within {
                Within::Code => {
                    let matters = &tables[usize::from(self.depth > 0)];
                    rest.iter().position(|&c| matters[usize::from(c)])
                }
                Within::String { .. } if is_json => memchr3(b'"', b'\\', b'\n', rest),
                Within::String { quote, .. } => memchr2(quote, b'\\', rest),
                Within::Comment => memchr2(b'\n', b'\r', rest),
            };
            let Some(found) = found else {
                self.at = judged.len();
                break;
            };
            let offset = self.at + found;
            let byte = text[offset];
            let is_triple = || text[offset..].starts_with(&[byte; 3]);
            self.at = offset + 1;
            match (self.within, byte) {
                (Within::Code, b'"' | b'\'') => {
                    let triple = !is_json && is_triple();
                    self.at += 2 * usize::from(triple);
                    self.within = Within::String { quote: byte, triple };
                }
                (Within::Code, b'#') => self.within = Within::Comment,
                (Within::Code, b'[' | b'{' | b'(') => self.depth += 1,
                (Within::Code, _) if self.depth == 0 => return Stop::At(offset, byte),
                (Within::Code, _) => self.depth -= 1,
                (Within::String { .. }, b'\\') => self.at += 1,
                (Within::String { .. }, b'\n') => return Stop::BrokenString(offset),
                (Within::String { triple: true, .. }, _) if !is_triple() => {}
                (Within::String { triple, .. }, _) => {
                    self.at += 2 * usize::from(triple);
                    self.within = Within::Code;
                }
                (Within::Comment, _) => self.within = Within::Code,
            }
        }
        Stop::EndOfText
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stops_at_the_same_place_however_the_text_arrives() {
        for (dialect, value) in [
            (Dialect::Json, r#"{"a,]": ["\\", "\"", "", {"(": "'#"}]}"#),
            (Dialect::Python, "{'a': ('''x'', ]''', '', \"'\\\"\n\"), # it's ]\n 'b': r'\\''}"),
        ] {
            let text = format!("{value}, 1]");
            let mut scanner = Scanner::new(dialect);
            let mut stops =
                (0..=text.len()).map(|len| scanner.scan(&text.as_bytes()[..len], false));
            assert_eq!(
                stops.find(|stop| *stop != Stop::EndOfText),
                Some(Stop::At(value.len(), b','))
            );
        }
    }
}
