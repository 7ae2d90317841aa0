//! Runs the command under `shim.c`, and reads what that wrote down.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Ran, Scratch};

/// Every call that changes a folder, or what a power cut would leave of it.
pub const CHANGES: &str = "write resize sync-file sync-folder lock create mkdir rename link remove";

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (built, library) =
        (folder.join(format!("shim-{}", std::process::id())), folder.join("shim.so"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/faults/shim.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-pthread", "-U_FORTIFY_SOURCE", source, "-ldl", "-o"]);
    assert!(compiler.arg(&built).status().unwrap().success());
    fs::rename(built, &library).unwrap();
    library
});

/// What happens at a call.
#[derive(Clone, Copy, Debug)]
pub enum Fault<'a> {
    Fail,
    /// It is done, but says that it has failed, as when an NFS server's answer is lost.
    Lie,
    /// It fails, as does every later call that needs space.
    Full,
    Signal(i32),
    /// A shell command runs just before it. `$DSPACK` is the program.
    Shell(&'a str),
}

pub struct Call {
    /// Begins with `failed:` if it had no effect.
    pub name: String,
    /// The offset of a write, the new size of a file, or 1 if opening a file empties it.
    pub number: usize,
    pub path: String,
    pub other_path: String,
    pub data: Vec<u8>,
}

pub struct Run {
    pub ran: Ran,
    pub calls: Vec<Call>,
    /// The call that the fault met, unless the command made too few.
    pub met: Option<Call>,
}

impl Run {
    /// For the message of a failed assertion.
    pub fn describe(&self) -> String {
        let met = self.met.as_ref().map(|call| format!("{} {}", call.name, call.path));
        format!("at {met:?}, status {:?}: {}", self.ran.status, self.ran.stderr)
    }
}

/// Which calls are counted.
#[derive(Clone, Copy)]
pub struct Watch<'a> {
    pub scratch: &'a Scratch,
    pub folder: &'a str,
    pub calls: &'a str,
}

impl Watch<'_> {
    pub fn run(self, args: &str, fault: Option<(usize, Fault)>) -> Run {
        self.run_command(self.scratch.command(args), fault)
    }

    pub fn run_command(self, mut command: Command, fault: Option<(usize, Fault)>) -> Run {
        let log = self.scratch.path("calls");
        // Emptying it would make ext4 write it out.
        let _ = fs::remove_file(&log);
        command.env("LD_PRELOAD", &*LIBRARY).env("FAULT_LOG", &log).env("FAULT_CALLS", self.calls);
        command.env("FAULT_FOLDER", self.scratch.path(self.folder).canonicalize().unwrap());
        if let Some((at, fault)) = fault {
            let fault = match fault {
                Fault::Fail => "fail".into(),
                Fault::Lie => "lie".into(),
                Fault::Full => "full".into(),
                Fault::Signal(number) => format!("signal {number}"),
                Fault::Shell(command) => format!("sh {command}"),
            };
            command.env("FAULT", fault).env("FAULT_AT", at.to_string());
            command.env("DSPACK", env!("CARGO_BIN_EXE_dspack"));
        }
        let ran = command.output().unwrap().into();
        let mut calls = parse(&fs::read(log).unwrap());
        let met = calls.iter().position(|call| call.name.starts_with("fault:"));
        let met = met.map(|at| calls.remove(at));
        Run {
            ran,
            calls,
            met: met.map(|call| Call { name: call.name["fault:".len()..].into(), ..call }),
        }
    }

    /// Like [`Self::at_every_call`], for the first call, a seeded sample, and the last ones, at which
    /// an output gets its name.
    pub fn at_sampled_calls(
        self,
        args: &str,
        fault: Fault,
        reset: impl Fn(),
        mut check: impl FnMut(Run),
    ) {
        reset();
        let whole = self.run(args, None);
        assert_eq!(whole.ran.status, Some(0), "{args} {}", whole.describe());
        let calls = whole.calls.len();
        let mut chosen = BTreeSet::from([0]);
        chosen.extend(super::sample(calls, 8, &mut fastrand::Rng::with_seed(9)));
        chosen.extend(calls.saturating_sub(6)..calls);
        for at in chosen {
            reset();
            let run = self.run(args, Some((at, fault)));
            if run.met.is_some() {
                check(run);
            } else {
                // Threads make the number of calls vary a little.
                assert!(at > 0 && run.ran.status == Some(0), "{args} {}", run.describe());
            }
        }
    }

    /// Gives `check` a run with the fault at the first call, one with it at the second, and so on.
    pub fn at_every_call(
        self,
        args: &str,
        fault: Fault,
        reset: impl Fn(),
        mut check: impl FnMut(Run),
    ) {
        for at in 0.. {
            reset();
            let run = self.run(args, Some((at, fault)));
            if run.met.is_none() {
                assert!(at > 0 && run.ran.status == Some(0), "{args} {}", run.describe());
                return;
            }
            check(run);
        }
    }
}

fn parse(mut log: &[u8]) -> Vec<Call> {
    let mut calls = Vec::new();
    while let Some(end) = log.iter().position(|&byte| byte == b'\n') {
        let fields: Vec<_> = str::from_utf8(&log[..end]).unwrap().split('\t').collect();
        let [name, number, len, path, other_path] = fields[..] else { panic!("{fields:?}") };
        let (data, rest) = log[end + 1..].split_at(len.parse().unwrap());
        let (name, path, other_path) = (name.into(), path.into(), other_path.into());
        calls.push(Call {
            name,
            number: number.parse().unwrap(),
            path,
            other_path,
            data: data.into(),
        });
        log = rest;
    }
    calls
}
