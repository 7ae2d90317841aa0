//! Which paths become rows: `--include`, `--exclude` and macOS junk.

use dspack_common::{Error, Result};
use globset::{Candidate, GlobBuilder, GlobSet, GlobSetBuilder};

use crate::options::Options;

pub(crate) const JUNK: &str = "macOS junk files (`--keep-junk` keeps them)";
pub(crate) const FILTERED: &str = "paths that `--include` or `--exclude` rules out";

pub(crate) struct Filter {
    include: GlobSet,
    exclude: GlobSet,
    keep_junk: bool,
    /// The caller judges `._*` itself.
    pub keep_forks: bool,
}

impl Filter {
    pub fn new(options: &Options) -> Result<Self> {
        let (include, exclude) = (compile(&options.include)?, compile(&options.exclude)?);
        Ok(Self { include, exclude, keep_junk: options.keep_junk, keep_forks: false })
    }

    /// Whether the globs let a path through.
    pub fn wants(&self, path: &[u8]) -> bool {
        if self.include.is_empty() && self.exclude.is_empty() {
            return true;
        }
        let path = Candidate::from_bytes(path);
        (self.include.is_empty() || self.include.is_match_candidate(&path))
            && !self.exclude.is_match_candidate(&path)
    }

    pub fn excludes(&self, path: &[u8]) -> bool {
        self.exclude.is_match_candidate(&Candidate::from_bytes(path))
    }

    /// Why a file that was found in an archive or folder is left out, if it is.
    pub fn objection(&self, path: &[u8]) -> Option<&'static str> {
        if !self.keep_junk && (is_finder_file(path) || (!self.keep_forks && is_fork(path))) {
            Some(JUNK)
        } else {
            (!self.wants(path)).then_some(FILTERED)
        }
    }
}

pub(crate) fn is_junk(path: &[u8]) -> bool {
    is_fork(path) || is_finder_file(path)
}

/// Whether it is named like the file in which macOS keeps another's attributes.
pub(crate) fn is_fork(path: &[u8]) -> bool {
    path.rsplit(|&c| c == b'/').next().is_some_and(|name| name.starts_with(b"._"))
}

fn is_finder_file(path: &[u8]) -> bool {
    let mut parts = path.rsplit(|&c| c == b'/');
    parts.next() == Some(b".DS_Store") || parts.any(|folder| folder == b"__MACOSX")
}

/// As in `.gitignore`: a glob with no slash matches at any depth, and a folder stands for
/// everything in it.
fn compile(globs: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for given in globs {
        let glob = given.trim_end_matches('/');
        let depth = if glob.contains('/') { "" } else { "**/" };
        for inside in ["", "/**"] {
            let pattern = format!("{depth}{glob}{inside}");
            set.add(GlobBuilder::new(&pattern).literal_separator(true).build().map_err(
                |error| Error::usage(format!("`{given}` is not a glob: {}", error.kind())),
            )?);
        }
    }
    set.build().map_err(Error::usage)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_as_in_gitignore() {
        for (glob, path, matches) in [
            ("*.wav", "a/b/c.wav", true),
            ("*.wav", "a/b/c.wave", false),
            ("a/*.wav", "a/c.wav", true),
            ("a/*.wav", "a/b/c.wav", false),
            ("a/**/*.wav", "a/b/c.wav", true),
            ("a/*", "a/b/c.wav", true),
            ("b/", "a/b/c.wav", true),
            ("b", "a/ab/c.wav", false),
            ("*.{png,jpg}", "/data/x.jpg", true),
        ] {
            let options = Options { include: vec![glob.into()], ..Options::default() };
            let wanted = Filter::new(&options).unwrap().wants(path.as_bytes());
            assert_eq!(wanted, matches, "{glob} on {path}");
        }
    }

    #[test]
    fn junk() {
        for path in ["__MACOSX/a/b", "a/._b.wav", ".DS_Store", "a/__MACOSX/b"] {
            assert!(is_junk(path.as_bytes()), "{path}");
        }
        for path in ["__MACOSX", "a._b", "._a/b", "a/.hidden"] {
            assert!(!is_junk(path.as_bytes()), "{path}");
        }
    }
}
