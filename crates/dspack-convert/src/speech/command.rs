//! Audio that a shell command prints. This is the only place where a source's text is executed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::process::{Command, Stdio};

use dspack_common::{Error, Result, wtf8};
use dspack_write::Row;

use crate::io::Context;
use crate::run::{Contents, Loaded};

/// How much of the end of a failed command's messages is shown.
const MESSAGE_BYTES: u64 = 400;

pub(super) fn load(
    context: &Context,
    row: &mut Row,
    contents: &mut Contents,
    command: &[u8],
) -> Result<Loaded> {
    let shown = format!("the command `{}`", String::from_utf8_lossy(command));
    if !context.options.run_commands {
        return Err(Error::row(format!("the audio comes from {shown}, which was not run"))
            .with_hint(
                "pass `--run-commands` if you trust the source, or `--no-embed` for no audio",
            ));
    }
    let cannot_run = |error| Error::from(error).during(format!("cannot run {shown}"));
    // A file, since a pipe that nobody reads would stop a command that has much to say.
    let messages = context.scratch().into_file()?;
    let mut shell = shell(wtf8::to_path(command).as_os_str());
    if let Some(folder) = context.options.root.as_ref().filter(|root| root.is_dir()) {
        shell.current_dir(folder);
    }
    shell.stdin(Stdio::null()).stdout(Stdio::piped());
    shell.stderr(messages.try_clone().map_err(cannot_run)?);
    let mut child = shell.spawn().map_err(cannot_run)?;
    let mut output = child.stdout.take().expect("it was asked for");
    let loaded = contents.load(row, &mut output, 0);
    drop(output);
    if loaded.is_err() {
        let _ = child.kill();
    }
    let status = child.wait().map_err(cannot_run)?;
    // Ctrl-C ends the command too, which is not the row's fault.
    context.options.progress.check()?;
    let fault = match loaded? {
        _ if !status.success() => format!("failed ({status})"),
        loaded if loaded.content.is_empty() => "printed nothing".into(),
        loaded => return Ok(loaded),
    };
    let said = last_words(messages).map_or(String::new(), |words| format!(": {words}"));
    Err(Error::row(format!("{shown} {fault}{said}"))
        .with_hint("try it by hand; commands run in the folder `--root`, else in the current one"))
}

#[cfg(not(windows))]
fn shell(command: &OsStr) -> Command {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(command);
    shell
}

#[cfg(windows)]
fn shell(command: &OsStr) -> Command {
    use std::os::windows::process::CommandExt;
    let mut shell = Command::new("cmd");
    shell.arg("/C").raw_arg(command);
    shell
}

fn last_words(mut messages: File) -> Option<String> {
    let (len, mut end) = (messages.metadata().ok()?.len(), Vec::new());
    messages.seek(SeekFrom::Start(len.saturating_sub(MESSAGE_BYTES))).ok()?;
    messages.take(MESSAGE_BYTES).read_to_end(&mut end).ok()?;
    let words = String::from_utf8_lossy(&end).split_whitespace().collect::<Vec<_>>().join(" ");
    (!words.is_empty()).then_some(words)
}
