//! The files of a folder, a ZIP or a tar, for the sources that do not care which it is.

pub(crate) mod braces;
mod files;
mod listing;
mod spool;
pub(crate) mod tar;
pub(crate) mod walk;

pub(crate) use dspack_common::sample_name;
pub(crate) use files::{File, Files, Step};
pub(crate) use listing::{Container, Listing, first_names};
