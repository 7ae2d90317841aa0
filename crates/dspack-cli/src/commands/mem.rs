//! `dspack mem`

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::failure::{Failure, Result};

const EXAMPLES: &str = "\
Examples:
  dspack mem -- python train.py
  dspack mem --html memory.html --json=memory.json -- python train.py
  dspack mem 4312 --duration 60

A command keeps its streams, and gets the signals that dspack gets. The report follows on standard
error, and the exit status is the command's. The report on a PID goes to standard output.";

/// Watch where a job's memory goes, and say what to do about it (Linux)
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(
    override_usage = "dspack mem [OPTIONS] <PID>\n       dspack mem [OPTIONS] -- <COMMAND>..."
)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) struct Mem {
    /// Watch this process and its descendants, until it ends or Ctrl-C
    #[arg(value_parser = parse_pid, required_unless_present = "command")]
    pid: Option<u32>,
    /// Run this command, and watch it and its descendants
    #[arg(last = true, conflicts_with_all = ["pid", "duration"])]
    command: Vec<OsString>,
    /// Print the report as the last line of standard output, or write it to FILE
    #[arg(long, value_name = "FILE", require_equals = true)]
    json: Option<Option<PathBuf>>,
    /// Also write a page of plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Stop watching the PID after this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    duration: Option<Duration>,
    /// The time between samples [default: 0.05, lengthening as the job runs]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    interval: Option<Duration>,
    /// Show nothing until the report
    #[arg(short, long)]
    quiet: bool,
}

fn parse_pid(text: &str) -> Result<u32, &'static str> {
    text.parse().map_err(|_| "a PID is a number; to run a command, put `--` before it")
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    time.filter(|it| !it.is_zero()).ok_or("expected a positive number, such as 0.5")
}

#[cfg(not(target_os = "linux"))]
impl Mem {
    pub fn run(self) -> Result<u8> {
        Err(Failure::data("`dspack mem` reads /proc, which only Linux has")
            .with_hint("`print(dspack.diagnose(dataset))` in Python works on any system"))
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;
    use std::io::{self, ErrorKind, Write};
    use std::path::Path;

    use dspack_inspect::memory::{Options, Report, Watch};

    use super::{Failure, Mem, Result};
    use crate::terminal::say;

    type Render = fn(&Report) -> String;

    impl Mem {
        /// Gives the exit status.
        pub fn run(self) -> Result<u8> {
            // An unwritable report should fail before the job runs, not after it.
            self.files().try_for_each(|(path, _)| check_writable(path))?;
            let mut watch = match (self.pid, self.command.split_first()) {
                (_, Some((program, arguments))) => match Watch::command(program, arguments) {
                    Ok(watch) => watch,
                    Err(error) => {
                        say(format!("error: cannot run `{}`: {error}", program.display()));
                        return Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 });
                    }
                },
                (pid, None) => pid.and_then(Watch::process).ok_or_else(|| {
                    Failure::data(format!("there is no process {}", pid.unwrap_or(0))).with_hint(
                        "find the job with `pgrep -af python`, or start it with `dspack mem -- COMMAND`",
                    )
                })?,
            };
            let mut options = Options::default();
            options.interval = self.interval;
            options.duration = self.duration;
            options.quiet = self.quiet;
            let report = watch.run(&options, |report| {
                for (path, render) in self.files().filter(|(path, _)| path.is_file()) {
                    let _ = fs::write(path, render(report));
                }
            });
            let mut results = vec![self.print(&report)];
            for (path, render) in self.files() {
                results.push(fs::write(path, render(&report)).map_err(|it| cannot_write(path, it)));
            }
            // The command's failure matters more than ours.
            let ours = results.into_iter().filter_map(Result::err).map(Failure::report).max();
            Ok(if report.status() == 0 { ours.unwrap_or(0) } else { report.status() })
        }

        fn files(&self) -> impl Iterator<Item = (&Path, Render)> {
            let json = self.json.as_ref().and_then(Option::as_deref);
            let files: [(_, Render); 2] =
                [(self.html.as_deref(), |it| it.html()), (json, |it| it.json())];
            files.into_iter().filter_map(|(path, render)| Some((path?, render)))
        }

        fn print(&self, report: &Report) -> Result {
            // The command's last line may be unfinished.
            let gap = if self.pid.is_some() { "" } else { "\n" };
            let is_json = self.json == Some(None);
            let text = gap.to_string() + &if is_json { report.json() } else { report.text() };
            if is_json || self.pid.is_some() {
                return Ok(io::stdout().write_all(text.as_bytes())?);
            }
            let _ = io::stderr().write_all(text.as_bytes());
            Ok(())
        }
    }

    /// Leaves the file as it was, or absent.
    fn check_writable(path: &Path) -> Result {
        let checked = match fs::metadata(path) {
            // Closing a pipe would end its reader.
            Ok(found) if !found.is_file() && !found.is_dir() => Ok(()),
            Ok(_) => fs::File::options().append(true).open(path).map(drop),
            Err(_) => fs::File::create_new(path).and_then(|_| fs::remove_file(path)),
        };
        checked.map_err(|error| cannot_write(path, error))
    }

    fn cannot_write(path: &Path, error: io::Error) -> Failure {
        Failure::data(format!("cannot write `{}`: {error}", path.display()))
    }
}
