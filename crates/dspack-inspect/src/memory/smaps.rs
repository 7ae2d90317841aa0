//! What a process has in memory, from the kernel's list of its mappings.
//!
//! `smaps_rollup` costs the kernel as much, and its `Private_Dirty` includes pages of a file that
//! was just written, so that a new pack would look like a private copy.

use std::collections::HashMap;

/// A file's device and inode.
pub(super) type FileId = (u64, u64);

/// In bytes. Memory that is swapped out still counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Usage {
    /// Allocated memory that no other process has.
    pub private: u64,
    /// Allocated memory that is still shared, since a fork, with a parent or a child.
    pub shared: u64,
    /// The proportional share of `shared`, so that a sum over processes counts each page once.
    pub shared_pss: u64,
    /// The part of `private` in mappings from before a fork, which Linux never merges with new ones.
    pub unshared: u64,
    /// Pages of files, libraries aside.
    pub files: u64,
    /// Pages of the program and its libraries.
    pub libraries: u64,
    pub page_tables: u64,
    pub rss: u64,
}

impl Usage {
    /// Anonymous memory. Copy-on-write moves a page from `shared` to `private`, and keeps this sum.
    pub fn allocated(&self) -> u64 {
        self.private + self.shared
    }

    /// Keeps the greater of each figure that is reported.
    pub fn raise_to(&mut self, other: &Self) {
        self.private = self.private.max(other.private);
        self.shared = self.shared.max(other.shared);
        self.files = self.files.max(other.files);
        self.page_tables = self.page_tables.max(other.page_tables);
    }
}

#[derive(Default)]
pub(super) struct Mappings {
    pub usage: Usage,
    /// The process's part of each piece of shared memory that it maps.
    pub shared_memory: HashMap<FileId, u64>,
    pub uses_gpu: bool,
}

/// Whether a file, by the name that /proc gives it, is shared memory, which cannot be evicted.
pub(super) fn is_shared_memory(name: &str) -> bool {
    ["/dev/shm/", "/memfd:", "/SYSV", "/dev/zero", "[anon_shmem"]
        .iter()
        .any(|start| name.starts_with(start))
}

#[derive(Default)]
struct Mapping<'a> {
    name: &'a str,
    file: FileId,
    is_code: bool,
    rss: u64,
    pss: u64,
    private_clean: u64,
    private_dirty: u64,
    anonymous: u64,
    swap: u64,
    swap_pss: u64,
}

impl<'a> Mapping<'a> {
    /// `7f00-7f10 r-xp 00000000 fe:00 1234    /lib/libc.so`
    fn from_heading(line: &'a str) -> Option<Self> {
        let mut words = line.splitn(6, ' ').skip(1);
        let is_code = words.next()?.contains('x');
        let (major, minor) = words.nth(1)?.split_once(':')?;
        let hex = |text| u32::from_str_radix(text, 16).ok();
        let file = (libc::makedev(hex(major)?, hex(minor)?), words.next()?.parse().ok()?);
        Some(Self { name: words.next().unwrap_or("").trim(), file, is_code, ..Self::default() })
    }

    fn read_field(&mut self, line: &str) {
        let Some((name, value)) = line.split_once(':') else { return };
        let field = match name {
            "Rss" => &mut self.rss,
            "Pss" => &mut self.pss,
            "Private_Clean" => &mut self.private_clean,
            "Private_Dirty" => &mut self.private_dirty,
            "Anonymous" => &mut self.anonymous,
            "Swap" => &mut self.swap,
            "SwapPss" => &mut self.swap_pss,
            _ => return,
        };
        *field = kilobytes(value).unwrap_or(0);
    }

    /// Splits the resident anonymous memory into its private bytes and the PSS of its shared ones.
    fn split(&self) -> (u64, u64) {
        let all_private = self.private_clean + self.private_dirty;
        let is_only_allocated = self.anonymous == self.rss;
        let private = if is_only_allocated { all_private } else { self.private_dirty };
        let private = private.min(self.anonymous);
        // A library's data mixes anonymous and file pages, and the kernel gives one PSS for both.
        let fraction = self.pss.saturating_sub(all_private) as f64
            / self.rss.saturating_sub(all_private).max(1) as f64;
        (private, ((self.anonymous - private) as f64 * fraction.min(1.0)) as u64)
    }
}

/// `   1234 kB`, in bytes.
pub(super) fn kilobytes(value: &str) -> Option<u64> {
    value.strip_suffix(" kB")?.trim_ascii_start().parse::<u64>().ok()?.checked_mul(1024)
}

pub(super) fn parse(text: &str) -> Mappings {
    let mut list = Vec::new();
    for line in text.lines() {
        // Headings begin with an address in lower case.
        if !line.as_bytes().first().is_some_and(u8::is_ascii_uppercase) {
            list.extend(Mapping::from_heading(line));
        } else if let Some(mapping) = list.last_mut() {
            mapping.read_field(line);
        }
    }
    let code: Vec<_> = list.iter().filter(|it| it.is_code).map(|it| it.file).collect();
    let mut found = Mappings::default();
    for mapping in &list {
        let usage = &mut found.usage;
        let (private, shared_pss) = mapping.split();
        usage.rss += mapping.rss;
        usage.private += private + mapping.swap_pss;
        usage.shared += mapping.anonymous - private;
        usage.shared_pss += shared_pss;
        if private < mapping.anonymous {
            usage.unshared += private;
        }
        let of_file = mapping.rss.saturating_sub(mapping.anonymous);
        if is_shared_memory(mapping.name) && mapping.anonymous == 0 {
            *found.shared_memory.entry(mapping.file).or_default() += mapping.pss;
            continue;
        }
        usage.shared += mapping.swap.saturating_sub(mapping.swap_pss);
        if mapping.name.starts_with("/dev/nvidia") || mapping.name == "/dev/kfd" {
            found.uses_gpu = true;
        } else if of_file > 0 && code.contains(&mapping.file) {
            usage.libraries += of_file;
        } else {
            usage.files += of_file;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapping(heading: &str, [rss, pss, dirty, anonymous]: [u64; 4]) -> String {
        format!(
            "0-1 {heading}\nRss: {rss} kB\nPss: {pss} kB\nPrivate_Dirty: {dirty} kB\n\
             Anonymous: {anonymous} kB\nVmFlags: rd\n"
        )
    }

    #[test]
    fn tells_the_kinds_of_page_apart() {
        let found = parse(
            &[
                mapping("rw-p 0 00:00 0 ", [100, 60, 20, 100]),
                mapping("rw-p 0 00:00 0      [heap]", [8, 8, 8, 8]),
                mapping("r--s 0 fe:00 7      /data/just written.dspack", [500, 500, 500, 0]),
                mapping("r--p 0 fe:00 9      /lib/a.so", [4, 1, 0, 0]),
                mapping("r-xp 0 fe:00 9      /lib/a.so", [12, 3, 0, 0]),
                mapping("rw-s 0 00:1f 3      /dev/shm/batch (deleted)", [64, 32, 0, 0]),
            ]
            .concat(),
        );
        let Usage { private, shared, shared_pss, unshared, files, libraries, rss, .. } =
            found.usage;
        let all = [private, shared, shared_pss, unshared, files, libraries, rss];
        assert_eq!(all.map(|bytes| bytes / 1024), [28, 80, 40, 20, 500, 16, 688]);
        assert_eq!(found.shared_memory.into_values().collect::<Vec<_>>(), [32 << 10]);
    }
}
