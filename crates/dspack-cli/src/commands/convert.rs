//! `dspack convert`

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Instant;

use clap::builder::{PossibleValue, PossibleValuesParser};
use dspack::{FieldPath, OwnedValue};
use dspack_convert::{
    Decimal, Delimiter, Embed, Encoding, Header, OnDuplicate, OnError, Options, Quote, Separator,
    Shard, Summary, Type, formats,
};

use super::{Limits, Running, summary};
use crate::failure::{Failure, Result};
use crate::progress::{Status, watch};
use crate::signals::Signals;
use crate::terminal::{say, shell_word};
use crate::units;

const EXAMPLES: &str = "\
Examples:
  dspack convert train.zip -o train.dspack
  dspack convert photos/ -o photos.dspack --include '*.jpg'
  dspack convert part-*.jsonl.gz -o train.dspack --key id --index speaker
  dspack convert manifest.jsonl -o train.dspack --embed audio_filepath=audio
  dspack convert train.txt -o train.dspack --from filelist --root images.zip
  dspack convert instances.json -o boxes.dspack --json-pointer /annotations
  dspack convert clips.tsv -o clips.dspack --embed path=audio --root clips/
  dspack convert data/train -o train.dspack --from kaldi
  dspack convert digits.h5 -o digits.dspack --dataset /train/x --dataset /train/y
  dspack convert train.zip -o parts/train-3.dspack --shard 3/16 --resume
  dspack convert train.tar -o parts/train.dspack --part-size 4G

A FIELD is a name, or a JSON Pointer such as /speaker/id.";

/// Make a pack from archives, folders, manifests, tables, arrays or text
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Convert {
    /// Files or folders, read in this order; - is standard input
    #[arg(value_name = "SRC", required = true)]
    sources: Vec<PathBuf>,
    /// The pack to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Replace OUT if it exists
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    table: Table,
    #[command(flatten)]
    packing: Packing,
    #[command(flatten)]
    large: Large,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    running: Running,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reading the sources")]
struct Reading {
    /// The format, which says what one row is [default: detected]
    #[arg(long, value_name = "FORMAT", value_parser = format_names())]
    from: Option<String>,
    /// Add the content of the file that FIELD names, as NEW (data if not given)
    #[arg(long, value_name = "FIELD[=NEW]")]
    embed: Vec<Embed>,
    /// Leave out the file contents that the format would add
    #[arg(long)]
    no_embed: bool,
    /// The folder, ZIP or plain tar that file names start from [default: the source's folder]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Where in a JSON document the rows are, such as /annotations
    #[arg(long, value_name = "POINTER")]
    json_pointer: Option<String>,
    /// What separates path and label in a file list [default: detected]
    #[arg(long, value_name = "tab|space|none")]
    separator: Option<Separator>,
    /// The encoding of text without a byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
    /// Take this array of an HDF5 or npz file [default: all]
    #[arg(long, value_name = "PATH")]
    dataset: Vec<String>,
    /// Make a row of each member of this HDF5 group, or with / of each array of an npz
    #[arg(long, value_name = "PATH")]
    group: Option<String>,
    /// Run the shell commands that a Kaldi or Lhotse source gives in place of files
    #[arg(long)]
    run_commands: bool,
    /// End a WebDataset key at its name's last dot, not the first
    #[arg(long)]
    last_dot: bool,
    /// Join the WebDataset members of one key wherever they lie in their shard
    #[arg(long)]
    regroup: bool,
    /// Number an image folder's classes in this order; a JSON list takes names with commas
    #[arg(long, value_name = "A,B", value_parser = parse_names)]
    classes: Option<Names>,
    /// Take only paths that match a GLOB
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Leave out paths that match a GLOB
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Keep __MACOSX/, ._* and .DS_Store
    #[arg(long)]
    keep_junk: bool,
    /// Stop at a bad row, or leave it out and list it in OUT.skipped.jsonl
    #[arg(long, value_name = "fail|skip", default_value = "fail")]
    on_error: OnError,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reading CSV and TSV")]
struct Table {
    /// What separates cells: a character, tab or space [default: detected]
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<Delimiter>,
    /// The line that names the columns, from 1 [default: detected]
    #[arg(long, value_name = "LINE|none")]
    header: Option<Header>,
    /// Name the columns, instead of the header
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Vec<String>,
    /// Whether quotes may enclose a cell [default: detected]
    #[arg(long, value_name = "double|none")]
    quote: Option<Quote>,
    /// The decimal mark [default: detected]
    #[arg(long, value_name = "point|comma")]
    decimal: Option<Decimal>,
    /// Read cells that hold just TEXT, such as NA, as null
    #[arg(long, value_name = "TEXT", allow_negative_numbers = true)]
    null: Vec<String>,
    /// Keep rows all of whose cells are empty
    #[arg(long)]
    keep_empty_rows: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Shaping the pack")]
struct Packing {
    /// Look rows up by FIELD, which must be unique [default: the format's own key]
    #[arg(long, value_name = "FIELD")]
    key: Option<String>,
    /// Stop at a repeated key, or keep every row and let lookup find the first or last
    #[arg(long, value_name = "fail|first|last", value_parser = dspack_convert::parse_on_duplicate)]
    on_duplicate: Option<OnDuplicate>,
    /// Also look rows up by FIELD, whose values may repeat
    #[arg(long, value_name = "FIELD")]
    index: Vec<String>,
    /// Pin a type, such as uint16, list<f32> or audio, and refuse what does not fit
    #[arg(long = "type", value_name = "FIELD=TYPE", value_parser = parse_type)]
    types: Vec<(FieldPath, Type)>,
    /// Store a value beside the rows
    #[arg(long, value_name = "KEY=JSON", value_parser = parse_meta)]
    meta: Vec<(String, OwnedValue)>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Large conversions")]
struct Large {
    /// Take the Ith of N consecutive runs of rows, from 0; `dspack merge` joins them
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Write NAME-00000.dspack, NAME-00001.dspack... of about SIZE each, not NAME.dspack
    #[arg(long, value_name = "SIZE", value_parser = dspack_convert::parse_size)]
    part_size: Option<u64>,
    /// Go on from an earlier run's checkpoint, if any, and keep this run's if it fails
    #[arg(long)]
    resume: bool,
}

fn format_names() -> PossibleValuesParser {
    formats().iter().map(|format| PossibleValue::new(format.name()).help(format.about())).into()
}

fn parse_type(text: &str) -> Result<(FieldPath, Type), String> {
    let (field, pinned) = text.split_once('=').ok_or("expected FIELD=TYPE")?;
    Ok((field.into(), pinned.parse::<Type>().map_err(|error| error.to_string())?))
}

/// One value of an option, where clap would take a `Vec` for several.
type Names = Vec<String>;

fn parse_names(text: &str) -> Result<Names, String> {
    if !text.starts_with('[') {
        return Ok(text.split(',').map(|name| name.trim().to_owned()).collect());
    }
    let Ok(OwnedValue::List(items)) = dspack_convert::parse_json(text) else {
        return Err(r#"expected A,B or a JSON list such as ["A", "B"]"#.to_owned());
    };
    let name = |item| match item {
        OwnedValue::Str(name) => Ok(name),
        _ => Err("each name in the list needs quotes".to_owned()),
    };
    items.into_iter().map(name).collect()
}

pub(super) fn parse_meta(text: &str) -> Result<(String, OwnedValue), String> {
    let (name, json) = text.split_once('=').ok_or("expected KEY=JSON")?;
    let value = dspack_convert::parse_json(json)
        .map_err(|error| format!("{error}; text needs quotes, as in --meta 'name=\"text\"'"))?;
    Ok((name.into(), value))
}

impl Convert {
    /// `args` is the command line, for suggesting another.
    pub fn run(self, args: &[OsString]) -> Result {
        let Self { sources, output, overwrite, reading, table, packing, large, limits, running } =
            self;
        let mut options = running.options();
        options.overwrite = overwrite;
        reading.apply(&mut options);
        table.apply(&mut options);
        packing.apply(&mut options);
        limits.apply(&mut options);
        Large { shard: options.shard, part_size: options.part_size, resume: options.resume } =
            large;

        let (start, progress) = (Instant::now(), &options.progress);
        let signals = Signals::cancel_through(&progress.cancel_flag());
        let convert = || dspack_convert::convert(&sources, &output, &options);
        let summary = watch(running.quiet, || Status::of(progress), convert).map_err(|error| {
            signals.received().map_or_else(|| error.into(), |it| interrupted(it, &options))
        })?;

        if !running.quiet && summary.was_done {
            let rows = units::count(summary.rows, "row");
            say(format!(
                "nothing to do: an earlier run wrote all {rows}, as the sources have them"
            ));
        } else if !running.quiet {
            if let Some(rows) = summary.resumed_after {
                say(format!("resumed after {}", units::count(rows, "row")));
            }
            let shard = options.shard.map_or(String::new(), |shard| format!(", for shard {shard}"));
            say(summary::what_was_read(&summary, &sources) + &shard);
            say(summary::what_was_written(&summary, start));
        }
        summary::say_surprises(&summary);
        if !running.quiet {
            suggest_other_formats(&summary, args, overwrite);
        }
        Ok(())
    }
}

fn interrupted(signal: u8, options: &Options) -> Failure {
    let failure = Failure::interrupted(signal);
    match (options.resume, options.part_size) {
        (true, _) => failure.saying("interrupted").with_hint("run the same command again to go on"),
        (false, Some(_)) => failure.saying("interrupted; the last part was not written"),
        (false, None) => failure,
    }
}

impl Reading {
    fn apply(self, options: &mut Options) {
        options.format = self.from;
        options.embed = self.embed;
        options.no_embed = self.no_embed;
        options.root = self.root;
        options.json_pointer = self.json_pointer;
        options.separator = self.separator;
        options.encoding = self.encoding;
        options.datasets = self.dataset;
        options.group = self.group;
        options.run_commands = self.run_commands;
        options.last_dot = self.last_dot;
        options.regroup = self.regroup;
        options.classes = self.classes.unwrap_or_default();
        options.include = self.include;
        options.exclude = self.exclude;
        options.keep_junk = self.keep_junk;
        options.on_error = self.on_error;
    }
}

impl Table {
    fn apply(self, options: &mut Options) {
        options.delimiter = self.delimiter;
        options.header = self.header;
        options.columns = self.columns;
        options.quote = self.quote;
        options.decimal = self.decimal;
        options.nulls = self.null;
        options.keep_empty_rows = self.keep_empty_rows;
    }
}

impl Packing {
    fn apply(self, options: &mut Options) {
        options.key = self.key.as_ref().map(Into::into);
        options.on_duplicate = self.on_duplicate;
        options.indexes = self.index.iter().map(Into::into).collect();
        options.types = self.types;
        options.metadata = self.meta;
    }
}

fn suggest_other_formats(summary: &Summary, args: &[OsString], overwrites: bool) {
    for format in formats().iter().filter(|format| summary.other_formats.contains(&format.name())) {
        let mut words: Vec<_> =
            args.iter().skip(1).map(|arg| shell_word(&arg.to_string_lossy())).collect();
        let added =
            format!("--from {}{}", format.name(), if overwrites { "" } else { " --overwrite" });
        words.insert(words.iter().position(|word| word == "--").unwrap_or(words.len()), added);
        say(format!("hint: to read it as {}, where a row is {}:", format.name(), format.about()));
        say(format!("  dspack {}", words.join(" ")));
    }
}
