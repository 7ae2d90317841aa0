//! Recognising an OggZip in each of its forms, and finding its index.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use dspack_common::{Error, Result};
use memchr::memmem;

use crate::archive::zip::{Archive, Decoders, Kind, Member};
use crate::format::{Fit, Sample};
use crate::io::{Context, Input, Limits, Reader, is_junk, quoted};
use crate::text::decode;
use crate::text::syntax::{Discard, JsonParser, python_blank_len};

const INDEX_HEAD_BYTES: u64 = 64 << 10;
/// A ZIP with more text files than this at its top is not searched for a renamed index.
const MAX_CANDIDATES: usize = 16;

/// One ZIP or folder.
pub(super) struct Corpus {
    /// Its number among the inputs.
    pub source: usize,
    /// What it was called when it was made.
    pub name: String,
    pub index: IndexAt,
}

pub(super) enum IndexAt {
    Member(Member),
    /// `NAME.txt`, beside the folder.
    Beside(Box<Input>),
    /// `NAME.txt.gz`, by its number among the inputs.
    Input(usize),
}

impl IndexAt {
    pub fn size(&self, context: &Context) -> u64 {
        match self {
            Self::Member(member) => member.size(),
            Self::Beside(input) => input.size().unwrap_or(0),
            Self::Input(number) => context.inputs[*number].size().unwrap_or(0),
        }
    }
}

pub(super) fn fit(sample: &Sample) -> Result<Fit> {
    let Sample { context, input, .. } = sample;
    let is_corpus = if input.is_folder() {
        let path = index_beside(input.path()).filter(|path| path.is_file());
        path.and_then(|path| std::fs::File::open(path).ok())
            .is_some_and(|file| holds_index(Box::new(file)))
    } else if sample.is_zip() {
        find_index(&Archive::open(context, input)?, input, false)?.is_some()
    } else if let Some(text) = sample.text().filter(|text| looks_like_index(text)) {
        // An index in plain JSON may just as well be read as that.
        let error = JsonParser::default().parse_first(text, &mut Discard::default()).err();
        if error.and_then(|error| error.offset()).is_none_or(|offset| offset + 8 >= text.len()) {
            return Ok(if replaced_name(input).is_some() { Fit::Companion } else { Fit::No });
        }
        sample.name().ends_with(".txt")
    } else {
        false
    };
    Ok(if is_corpus { Fit::Unmistakable } else { Fit::No })
}

/// A list of dicts that mentions the fields of an index. Its syntax is not checked, so that a
/// damaged index is reported and not packed as a file.
fn looks_like_index(head: &[u8]) -> bool {
    let opens_with = |text: &[u8], bracket| {
        let start = python_blank_len(text);
        (text.get(start) == Some(&bracket)).then_some(start + 1)
    };
    let mentions = |field| {
        let mut spellings = ['\'', '"'].into_iter().map(|quote| format!("{quote}{field}{quote}"));
        spellings.any(|spelling| memmem::find(head, spelling.as_bytes()).is_some())
    };
    opens_with(head, b'[').and_then(|inside| opens_with(&head[inside..], b'{')).is_some()
        && mentions("text")
        && mentions("duration")
        && (mentions("file") || mentions("seq_name"))
}

fn holds_index(file: Reader) -> bool {
    let mut head = Vec::new();
    // What could be read is judged; an error will be met again if the file is used.
    let _ = decode(file, None, Limits::default())
        .and_then(|text| text.take(INDEX_HEAD_BYTES).read_to_end(&mut head));
    looks_like_index(&head)
}

fn index_beside(folder: &Path) -> Option<PathBuf> {
    // `.` has no name of its own.
    let named = folder.file_name().map(|name| folder.with_file_name(name));
    let mut path = named.or_else(|| folder.canonicalize().ok())?.into_os_string();
    path.push(".txt");
    Some(path.into())
}

fn stem(input: &Input) -> String {
    input.path().file_stem().unwrap_or_default().to_string_lossy().into()
}

/// For `NAME.txt.gz`, the `NAME` whose index it replaces.
fn replaced_name(input: &Input) -> Option<&str> {
    input.path().file_name()?.to_str()?.strip_suffix(".txt.gz")
}

/// The corpus's name and index. If the user `insists`, its content need not look like one.
fn find_index(archive: &Archive, input: &Input, insists: bool) -> Result<Option<(String, Member)>> {
    let (stem, mut candidates) = (stem(input), BTreeMap::new());
    archive.for_each(|entry| {
        if let Some(name) = entry.name.strip_suffix(".txt")
            && entry.kind == Kind::File
            && !name.contains('/')
            && !is_junk(name.as_bytes())
            && (candidates.len() <= MAX_CANDIDATES || name == stem)
        {
            candidates.insert(name.to_owned(), entry.member);
        }
    })?;
    let is_index = |member: &Member| {
        let decoders = &mut Decoders::default();
        archive.read(member, decoders).is_ok_and(|member| holds_index(Box::new(member)))
    };
    if let Some(&member) = candidates.get(&stem).filter(|member| insists || is_index(member)) {
        return Ok(Some((stem, member)));
    }
    if candidates.len() > MAX_CANDIDATES {
        return Ok(None);
    }
    if !insists || candidates.len() > 1 {
        candidates.retain(|_, member| is_index(member));
    }
    Ok(candidates.pop_first().filter(|_| candidates.is_empty()))
}

pub(super) fn find_corpora(context: &Context) -> Result<Vec<Corpus>> {
    let (mut corpora, mut replacements) = (Vec::new(), Vec::new());
    for (source, input) in context.inputs.iter().enumerate() {
        if let Some(name) = replaced_name(input) {
            replacements.push((source, name));
        } else if input.is_folder() {
            let path = index_beside(input.path()).unwrap_or_default();
            let index = context.open_beside(&path).map_err(|error| {
                error.with_hint(format!("an unzipped OggZip has its index at {}", quoted(&path)))
            })?;
            let name = input.path().file_name().unwrap_or_default().to_string_lossy().into();
            corpora.push(Corpus { source, name, index: IndexAt::Beside(index.into()) });
        } else if holds_index(input.peek()?) {
            return Err(index_alone(input));
        } else {
            let found = find_index(&Archive::open(context, input)?, input, true)?;
            let (name, member) = found.ok_or_else(|| {
                input.blame(Error::data(format!("the ZIP has no index `{}.txt`", stem(input)))).with_hint(
                    "name the ZIP after its index, or pack its files as they are with `--from zip`",
                )
            })?;
            corpora.push(Corpus { source, name, index: IndexAt::Member(member) });
        }
    }
    for (number, name) in replacements {
        let input = &context.inputs[number];
        let mut owners = corpora
            .iter_mut()
            .filter(|corpus| corpus.name == name || stem(&context.inputs[corpus.source]) == name);
        match (owners.next(), owners.next()) {
            (None, _) => return Err(index_alone(input)),
            (Some(owner), None) if !matches!(owner.index, IndexAt::Input(_)) => {
                owner.index = IndexAt::Input(number);
            }
            _ => {
                let cause = format!(
                    "several sources are called `{name}`, so it is not clear whose index this is"
                );
                return Err(input
                    .blame(Error::usage(cause))
                    .with_hint("rename them, or convert them separately"));
            }
        }
    }
    Ok(corpora)
}

fn index_alone(input: &Input) -> Error {
    input
        .blame(Error::data("this is the index of an OggZip, whose ZIP is not among the sources"))
        .with_hint(
            "give `NAME.zip` along with `NAME.txt.gz`, or the folder `NAME` in place of `NAME.txt`",
        )
}
