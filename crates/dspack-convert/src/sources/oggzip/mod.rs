//! `oggzip`: RETURNN's speech archives. `NAME.zip` holds an index, `NAME.txt`, which is a Python
//! list of dicts, and the audio that each dict names at `NAME/FILE`.

mod layout;

use std::sync::Arc;

use dspack::FieldPath;
use dspack_common::{Error, Result};
use dspack_write::{Key, Row};
use layout::{Corpus, IndexAt};

use crate::archive::zip::{Archive, Decoders, Index};
use crate::format::Format;
use crate::io::{Context, Input};
use crate::run::{Contents, Job, Root, Run, ShardStrategy, Source, file_name, key_of_last};
use crate::text::Buffer;
use crate::text::syntax::{Dialect, Items, Splitter, parse_python};

pub(super) const FORMAT: Format = Format {
    name: "oggzip",
    about: "an entry of a RETURNN OggZip's index, and its audio",
    options: &[],
    shards: |_| ShardStrategy::Inputs,
    fit: layout::fit,
    open: |context| Ok(Box::new(OggZip { corpora: layout::find_corpora(context)? })),
};

struct OggZip {
    corpora: Vec<Corpus>,
}

pub(super) fn key() -> Key {
    key_of_last("seq_name").or("file")
}

impl Source for OggZip {
    fn key(&self) -> Option<Key> {
        Some(key())
    }

    fn read(&mut self, run: &mut Run) -> Result<()> {
        let sizes = self.corpora.iter().map(|corpus| corpus.index.size(run.context));
        run.context.options.progress.set_total(sizes.fold(0, u64::saturating_add));
        let scope = run.scope;
        let mut wanted = self.corpora.iter().filter(|corpus| scope.wants_input(corpus.source));
        wanted.try_for_each(|corpus| read_corpus(corpus, run))
    }

    fn place(&self, _: &Context, _: &Input, position: u64) -> String {
        format!("item {position} of the index")
    }
}

fn read_corpus(corpus: &Corpus, run: &mut Run) -> Result<()> {
    let context = run.context;
    let input = &context.inputs[corpus.source];
    let root = Arc::new(open_root(context, corpus)?);
    run.home = Some(root.clone());
    let entries = Entries {
        root: &root,
        embeds: !context.options.no_embed,
        holds_audio: root.zip_index().is_none_or(|index| index.unused() > 0),
        file: "file".into(),
    };

    let (archive, mut decoders);
    let (text, label) = match &corpus.index {
        IndexAt::Member(member) => {
            (archive, decoders) = (Archive::open(context, input)?, Decoders::default());
            let label = format!("index `{}.txt`", corpus.name);
            let text = archive.read(member, &mut decoders).and_then(|member| {
                Ok(Buffer::decoding_as(Box::new(member), None, context.limits)?)
            });
            (text.map_err(|error| input.blame(error.at(&label)))?, label)
        }
        IndexAt::Beside(file) => (file.text()?, format!("index {}", file.label())),
        IndexAt::Input(number) => {
            let file = &context.inputs[*number];
            (file.text()?, format!("index {}", file.label()))
        }
    };
    let blame = |error: Error| input.blame(error.at(&label));
    let mut splitter = Splitter::new(text, Dialect::Python);
    let list = splitter.enter().map_err(blame)?.filter(|container| !container.is_object());
    let mut list = list.ok_or_else(|| blame(Error::data("it is not a list").ending_the_input()))?;
    let next_job = |len| {
        let items = splitter.next_items(&mut list, len).map_err(blame)?;
        let job = |items: Items| Job::new(items.chunk.text.len(), items.chunk.share, items);
        Ok(items.map(|items| job(items).of_input(corpus.source)))
    };
    run.extend(next_job, |items, batch| {
        items.iter().try_for_each(|item| {
            batch.add(
                item.number,
                |row, contents| entries.row(item.text(), row, contents),
                |offset| format!("{label}, {}", item.locate(offset)),
            )
        })
    })?;
    // Reading to the end is also what checks the member's CRC.
    if splitter.peek().map_err(blame)?.is_some() {
        return Err(blame(splitter.fault("more text follows the list")));
    }

    if let Some(index) = root.zip_index().filter(|_| entries.embeds && run.scope.is_whole()) {
        context.leave_out("members that the index does not list", index.unused());
        context.leave_out("members that a later one of the same name replaces", index.replaced);
    }
    run.home = None;
    Ok(())
}

fn open_root(context: &Context, corpus: &Corpus) -> Result<Root> {
    let input = &context.inputs[corpus.source];
    if input.is_folder() {
        // Unless the user asked for this format, an index must not reach for other files.
        return Ok(Root::own_folder(input.path(), context.options.format.is_none()));
    }
    let archive = Archive::open(context, input)?;
    let index = Index::build(&archive)?;
    // Marks it as used.
    index.find(format!("{}.txt", corpus.name).as_bytes());
    Ok(Root::own_zip(archive, index, format!("{}/", corpus.name)))
}

struct Entries<'a> {
    root: &'a Root,
    embeds: bool,
    holds_audio: bool,
    file: FieldPath,
}

impl Entries<'_> {
    fn row(&self, text: &[u8], row: &mut Row, contents: &mut Contents) -> Result<()> {
        parse_python(text, row)?;
        if !row.reopen() {
            return Err(Error::row("the entry is not a dict"));
        }
        if !row.has_field("seq_name") && !row.has_field("file") {
            return Err(Error::row("the entry has neither `seq_name` nor `file`"));
        }
        if self.embeds
            && let Some(file) = file_name(row, &self.file)?
        {
            if !self.holds_audio {
                return Err(Error::data("the index lists audio, but the ZIP holds none")
                    .with_hint("pass `--no-embed` to keep only the index"));
            }
            if row.has_field("audio") {
                return Err(Error::data("the entry already has a field `audio`")
                    .with_hint("give the audio another name with `--no-embed --embed file=NEW`"));
            }
            row.str("audio");
            contents.named(row, self.root, &file, true)?;
        }
        Ok(row.end()?)
    }
}
