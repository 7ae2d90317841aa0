//! The entries of a pack's metadata that keep a Parquet or Arrow source's schema for an export.

/// The columns, as an IPC stream without batches. Parquet files use the name for the same thing.
pub const SCHEMA: &str = "ARROW:schema";
/// The values of each dictionary in their order, by the field's path.
pub const DICTIONARIES: &str = "ARROW:dictionaries";

/// Whether a name in a pack's metadata is one of these, and not the user's.
pub fn is_reserved(name: &str) -> bool {
    matches!(name, SCHEMA | DICTIONARIES)
}
