//! Shows the job on standard error while it runs.

use std::io::{self, Write};

use super::job::Job;
use super::sys::{self, Terminal};
use super::text::{self, fitted};

/// In seconds.
const LONGEST_LOG_PAUSE: f64 = 60.0;
const FOOTER_ROWS: usize = 2;

pub(super) enum Live {
    Off,
    /// A plain line now and then.
    Log {
        next: f64,
    },
    /// A table that is drawn over the last one.
    Table {
        lines: usize,
    },
    /// For a terminal that the command writes to: its output scrolls above our rows.
    Footer {
        drawn_on: Option<Terminal>,
    },
}

impl Live {
    pub fn new(shares_streams: bool) -> Self {
        let understands_codes = std::env::var_os("TERM").is_some_and(|it| it != "dumb");
        match (understands_codes && sys::terminal().is_some_and(|it| it.rows > 0), shares_streams) {
            (true, true) => Self::Footer { drawn_on: None },
            (true, false) => Self::Table { lines: 0 },
            // A line of ours could land in the middle of one of the command's.
            (false, true) => Self::Off,
            (false, false) => Self::Log { next: 0.0 },
        }
    }

    pub fn show(&mut self, job: &Job) {
        match (&mut *self, sys::terminal().filter(|it| it.is_foreground)) {
            (Self::Log { next }, _) if job.seconds >= *next && job.samples > 0 => {
                *next = job.seconds + job.seconds.clamp(2.0, LONGEST_LOG_PAUSE);
                write(&(text::status(job) + "\n"));
            }
            (Self::Table { lines }, Some(terminal)) => {
                let mut screen = text::screen(job, terminal.rows);
                screen.truncate(terminal.rows.saturating_sub(1));
                let fit = |line: &String| fitted(line, terminal.columns) + "\n";
                write(&(erase(*lines) + &screen.iter().map(fit).collect::<String>()));
                *lines = screen.len();
            }
            (Self::Footer { drawn_on }, Some(terminal)) => {
                let before = drawn_on.take();
                let mut codes =
                    if before == Some(terminal) { String::new() } else { release(before) };
                if terminal.is_canonical && terminal.rows >= 4 * FOOTER_ROWS {
                    codes += &footer(job, terminal, before != Some(terminal));
                    *drawn_on = Some(terminal);
                }
                write(&codes);
            }
            _ => {}
        }
    }

    /// Leaves the terminal as if nothing had been shown.
    pub fn clear(&mut self) {
        match self {
            Self::Table { lines } => write(&erase(std::mem::take(lines))),
            Self::Footer { drawn_on } => write(&release(drawn_on.take())),
            Self::Off | Self::Log { .. } => {}
        }
    }
}

/// Writes in one call, so that the job's own output cannot land in the middle.
fn write(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

fn erase(lines: usize) -> String {
    if lines == 0 { String::new() } else { format!("\r\x1b[{lines}A\x1b[J") }
}

/// Keeps scrolling off the last rows and writes there, between saving the cursor and restoring it.
fn footer(job: &Job, terminal: Terminal, is_new: bool) -> String {
    let last = terminal.rows - FOOTER_ROWS;
    // Moving down and up again makes room if the cursor is near the bottom, and keeps its column.
    let room = format!("{}\x1b[{FOOTER_ROWS}A", "\x1bD".repeat(FOOTER_ROWS));
    let mut codes = format!("{}\x1b7\x1b[1;{last}r\x1b[0;7m", if is_new { &room } else { "" });
    let lines: [_; FOOTER_ROWS] = [format!("dspack mem, {}", text::status(job)), text::so_far(job)];
    for (row, line) in (last + 1..).zip(lines) {
        let columns = terminal.columns.saturating_sub(1);
        codes += &format!("\x1b[{row};1H\x1b[2K{:columns$}", fitted(&line, columns));
    }
    codes + "\x1b[0m\x1b8"
}

/// Gives the footer's rows back, if there is one.
fn release(drawn_on: Option<Terminal>) -> String {
    let (Some(then), Some(now)) = (drawn_on, sys::terminal()) else { return String::new() };
    if now.is_canonical {
        // A resized window has moved the rows, but they are still after the cursor.
        return "\x1b7\x1b[r\x1b8\x1b[J".into();
    }
    // Whatever has taken over may have drawn below the cursor.
    format!("\x1b7\x1b[r\x1b[{};1H\x1b[J\x1b8", then.rows - FOOTER_ROWS + 1)
}
