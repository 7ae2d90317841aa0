//! `filelist`: each line names a file, and may give its label.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use dspack_common::Result;
use dspack_write::{Key, Row};
use memchr::{memchr, memrchr};

use crate::format::{Fit, Format, JsonLayout, Sample};
use crate::io::{Context, FILTERED, Filter};
use crate::options::Separator;
use crate::run::{Contents, Run, ShardStrategy, Source, key_of_last, raise};

pub(super) const FORMAT: Format = Format {
    name: "filelist",
    about: "{path, label, data} of the file that a line names",
    options: &["include", "exclude", "root", "separator"],
    shards: |_| ShardStrategy::Lines,
    fit,
    open,
};

const LINES_SAMPLED: usize = 20;
const SCAN_CHUNK_BYTES: usize = 1 << 20;

/// Never more than a suggestion, since this format opens the files that a text names.
fn fit(sample: &Sample) -> Result<Fit> {
    let has_extension = |line: &[u8]| {
        let spaced = Split { at_tab: true, at_space: ends_in_integer(line) };
        let path = &line[..spaced.cut(line).0];
        let extension = memrchr(b'.', path).map_or(&[][..], |dot| &path[dot + 1..]);
        (2..=5).contains(&extension.len())
            && extension[0].is_ascii_alphabetic()
            && extension.iter().all(u8::is_ascii_alphanumeric)
    };
    let mut lines = sample.lines().take(LINES_SAMPLED).peekable();
    let fits = sample.json_layout() == JsonLayout::Not
        && lines.peek().is_some()
        && lines.all(has_extension);
    Ok(if fits { Fit::Richer } else { Fit::No })
}

#[derive(Clone, Copy)]
struct Split {
    at_tab: bool,
    at_space: bool,
}

impl Split {
    /// Where the path ends, and where in the line the label is.
    fn cut(self, line: &[u8]) -> (usize, Option<std::ops::Range<usize>>) {
        if let Some(tab) = memchr(b'\t', line).filter(|_| self.at_tab) {
            return (tab, Some(tab + 1..line.len()));
        }
        let trimmed = line.trim_ascii_end();
        match memrchr(b' ', trimmed).filter(|_| self.at_space) {
            Some(space) => (line[..space].trim_ascii_end().len(), Some(space + 1..trimmed.len())),
            None => (line.len(), None),
        }
    }
}

fn ends_in_integer(line: &[u8]) -> bool {
    let line = line.trim_ascii_end();
    memrchr(b' ', line).is_some_and(|space| digits(&line[space + 1..]).is_some())
}

/// The digits of an integer, without its sign.
fn digits(text: &[u8]) -> Option<&[u8]> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    (!digits.is_empty() && digits.iter().all(u8::is_ascii_digit)).then_some(digits)
}

/// Whether printing the integer gives this text again, as it does not for `007` or `-0`.
fn is_canonical_integer(text: &str) -> bool {
    text == "0" || digits(text.as_bytes()).is_some_and(|digits| digits[0] != b'0')
}

/// Paths may hold spaces, so a space separates only if every line without a tab agrees.
fn scan(context: &Context) -> Result<Split> {
    let (mut with_integer, mut without, mut first_without) = (0u64, 0u64, None);
    for input in &context.inputs {
        input.extent()?;
        let mut lines = input.lines()?;
        while let Some(chunk) = lines.next_chunk(SCAN_CHUNK_BYTES).map_err(|e| input.blame(e))? {
            context.options.progress.check()?;
            for line in chunk.lines() {
                if line.is_blank() || memchr(b'\t', line.bytes).is_some() {
                } else if ends_in_integer(line.bytes) {
                    with_integer += 1;
                } else {
                    without += 1;
                    first_without.get_or_insert((input, line.number));
                }
            }
        }
    }
    if let Some((input, line)) = first_without.filter(|_| with_integer >= without) {
        context.warn(format!(
            "no line was split at a space, because {}, line {line} does not end in an integer; \
             `--separator space` splits them all",
            input.label()
        ));
    }
    Ok(Split { at_tab: true, at_space: without == 0 })
}

struct FileList {
    split: Split,
    filter: Filter,
    embeds: bool,
    has_integer_labels: AtomicBool,
    has_text_labels: AtomicBool,
}

fn open(context: &Context) -> Result<Box<dyn Source>> {
    let filter = Filter::new(&context.options)?;
    let split = match context.options.separator {
        Some(at) => Split { at_tab: at == Separator::Tab, at_space: at == Separator::Space },
        None => scan(context)?,
    };
    Ok(Box::new(FileList {
        split,
        filter,
        embeds: !context.options.no_embed,
        has_integer_labels: false.into(),
        has_text_labels: false.into(),
    }))
}

impl FileList {
    fn row(
        &self,
        row: &mut Row,
        files: &mut Contents,
        path: &str,
        label: Option<&str>,
    ) -> Result<()> {
        row.begin_object()?;
        row.str("path");
        row.str(path);
        if let Some(label) = label {
            row.str("label");
            self.label(row, label)?;
        }
        if self.embeds {
            row.str("data");
            files.named(row, files.root, path.as_bytes(), false)?;
        }
        Ok(row.end()?)
    }

    fn label(&self, row: &mut Row, label: &str) -> Result<()> {
        if is_canonical_integer(label) {
            raise(&self.has_integer_labels);
            match label.parse() {
                Ok(int) => row.int(int),
                Err(_) => row.big_int(label)?,
            }
        } else {
            raise(&self.has_text_labels);
            row.str(label);
        }
        Ok(())
    }
}

impl Source for FileList {
    fn key(&self) -> Option<Key> {
        Some(key_of_last("path"))
    }

    fn read(&mut self, run: &mut Run) -> Result<()> {
        let context = run.context;
        run.extend_by_lines(|chunk, batch| {
            let mut filtered = 0;
            for line in chunk.lines().filter(|line| !line.is_blank()) {
                let (path_end, label) = self.split.cut(line.bytes);
                if !self.filter.wants(&line.bytes[..path_end]) {
                    filtered += 1;
                    continue;
                }
                batch.add_line(line, |row, files| {
                    let text = line.text()?;
                    self.row(row, files, &text[..path_end], label.map(|label| &text[label]))
                })?;
            }
            context.leave_out(FILTERED, filtered);
            Ok(())
        })?;
        if self.has_integer_labels.load(Relaxed) && self.has_text_labels.load(Relaxed) {
            context
                .warn("some labels are integers and some, like `007` or a title, are text".into());
        }
        Ok(())
    }
}
