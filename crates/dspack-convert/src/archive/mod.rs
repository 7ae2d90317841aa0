//! Lists and reads the files of a folder, a ZIP or a tar.

pub(crate) mod tar;
pub(crate) mod walk;
pub(crate) mod zip;
