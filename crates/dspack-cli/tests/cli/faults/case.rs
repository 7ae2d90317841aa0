//! The commands that write, and what their folder may hold when they are stopped.

use std::fs;

use dspack::Pack;
use dspack_set::order_parts;

use super::disk::{Disk, Tree};
use super::shim::{CHANGES, Watch};
use crate::support::Scratch;

/// Sources, an output folder `out` as it is before a command, and as it is to be afterwards.
pub struct Case {
    pub scratch: Scratch,
    pub command: &'static str,
    pub before: Disk,
    pub old: Tree,
    pub new: Tree,
}

/// Where the older parts are kept while they are replaced.
pub const OLDER: &str = ".a-.dspack.old";

/// Without the hidden folders.
fn visible(tree: &Tree) -> Tree {
    tree.iter()
        .filter(|(path, _)| !path.starts_with('.'))
        .map(|(a, b)| (a.clone(), b.clone()))
        .collect()
}

/// What is read: the older parts for as long as they are kept, and else all that is visible.
pub fn outputs(tree: &Tree) -> Tree {
    if !tree.contains_key(OLDER) {
        return visible(tree);
    }
    let name = |path: &str| Some(path.strip_prefix(OLDER)?.strip_prefix('/')?.to_owned());
    tree.iter().filter_map(|(path, bytes)| Some((name(path)?, bytes.clone()))).collect()
}

impl Case {
    pub fn new(earlier_commands: &[&str], command: &'static str) -> Self {
        let scratch = Scratch::new();
        let rows = |name: &str| -> String {
            (0..50).map(|i| format!("{{\"id\": \"{name}{i}\", \"tokens\": [{i}, 7]}}\n")).collect()
        };
        for (name, size) in [("old", 36_000), ("new", 24_000)] {
            scratch.write(&format!("{name}.jsonl"), rows(name));
            scratch.write(&format!("{name}-flawed.jsonl"), format!("{}{name}\n", rows(name)));
            for i in 0..7 {
                scratch.write(&format!("{name}/{i}"), format!("{name}{i}").repeat(size / 4));
            }
        }
        fs::create_dir(scratch.path("out")).unwrap();
        let watch = Watch { scratch: &scratch, folder: "out", calls: CHANGES };
        earlier_commands.iter().for_each(|command| _ = watch.run(command, None).ran.ok());
        let before = Disk::read(&scratch.path("out"));
        watch.run(command, None).ran.ok();
        let (old, new) = (before.tree(), Disk::read(&scratch.path("out")).tree());
        assert!(old != new && new == outputs(&new));
        Self { scratch, command, before, old, new }
    }

    pub fn watch(&self) -> Watch<'_> {
        Watch { scratch: &self.scratch, folder: "out", calls: CHANGES }
    }

    pub fn lay_out(&self, disk: &Disk) {
        disk.lay_out(&self.scratch.path("out"));
    }

    pub fn reset(&self) {
        self.lay_out(&self.before);
    }

    pub fn tree(&self) -> Tree {
        Disk::read(&self.scratch.path("out")).tree()
    }

    pub fn has_parts(&self) -> bool {
        self.command.contains("--part-size")
    }

    #[track_caller]
    pub fn assert_old_or_new(&self, tree: &Tree, context: &str) {
        self.assert_this_or_new(&self.old, tree, context);
    }

    /// Each output is the old one or the new one, and a mix of parts does not pass for a series.
    #[track_caller]
    pub fn assert_this_or_new(&self, old: &Tree, tree: &Tree, context: &str) {
        let (found, new) = (visible(tree), &self.new);
        if self.has_parts() && !self.old.is_empty() {
            let read = outputs(tree);
            assert!([old, new].contains(&&read), "no series is whole {context}");
        }
        if found == *old || found == *new {
            return;
        }
        for path in found.keys().chain(old.keys()).chain(new.keys()) {
            let is_right = [old.get(path), new.get(path)].contains(&found.get(path))
                || tree.contains_key(OLDER);
            assert!(is_right, "{path} is neither old nor new {context}");
        }
        if self.has_parts() {
            let part = |bytes: &Option<Vec<u8>>| {
                Pack::from_bytes(bytes.clone().unwrap()).unwrap().part().unwrap()
            };
            let parts: Vec<_> = found.iter().map(|(path, bytes)| (path, part(bytes))).collect();
            assert!(order_parts(&parts, false).is_err(), "a mix passes for whole {context}");
        } else {
            // The list of skipped rows follows its pack.
            assert!(found.get("a.dspack") == new.get("a.dspack"), "the list came first {context}");
            assert!(found.contains_key("a.dspack"), "a folder is not whole {context}");
        }
    }

    /// The same command gives the right bytes, and clears all that an earlier run left.
    #[track_caller]
    pub fn assert_recovers(&self, context: &str) {
        let mut ran = self.watch().run(self.command, None).ran;
        if ran.status == Some(2) {
            assert!(outputs(&self.tree()) == self.new, "{} {context}", ran.stderr);
            for path in self.new.keys().map(|path| self.scratch.path("out").join(path)) {
                let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            }
            ran = self.watch().run(self.command, None).ran;
        }
        assert_eq!(ran.status, Some(0), "{} {context}", ran.stderr);
        let tree = self.tree();
        assert!(tree == self.new, "the next run left {:?} {context}", tree.keys());
    }
}
