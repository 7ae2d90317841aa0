//! Writing text that may come from data, so that it cannot act on a terminal.

use std::io::{self, BufWriter, Write};

use clap::error::{ContextKind, ContextValue};
use dspack::is_unsafe;
pub(crate) use dspack::printable;

/// Writes a line to standard error. A closed stream is ignored.
pub(crate) fn say(line: impl AsRef<str>) {
    let _ = io::stderr().write_all((printable(line.as_ref()) + "\n").as_bytes());
}

/// Prints help or a usage error. An error quotes arguments, which may be file names, so it is escaped.
pub(crate) fn print_usage(mut error: clap::Error) {
    let escape = |(kind, value): (_, &ContextValue)| match value {
        ContextValue::String(text) if text.contains(is_unsafe) => Some((kind, printable(text))),
        _ => None,
    };
    let escaped: Vec<_> = error.context().filter_map(escape).collect();
    if escaped.is_empty() {
        let _ = error.print();
        return;
    }
    for (kind, text) in escaped {
        error.insert(kind, ContextValue::String(text));
    }
    // Its tips repeat the argument too.
    error.remove(ContextKind::Suggested);
    error.render().to_string().lines().for_each(say);
}

/// Standard output, buffered. The caller must flush it to see the last error.
pub(crate) fn stdout() -> impl Write {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

/// One word for a POSIX shell.
pub(crate) fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:,+=@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_only_what_acts_on_a_terminal() {
        assert_eq!(printable("é\x1b[2J\n\u{9b}\u{202e}\\"), r"é\u{1b}[2J\n\u{9b}\u{202e}\");
    }

    #[test]
    fn shell_words() {
        let words = ["a/b.txt", "", "it's $HOME", "*"].map(shell_word);
        assert_eq!(words, ["a/b.txt", "''", r"'it'\''s $HOME'", "'*'"]);
    }
}
