//! What only the whole directory shows, checked before any member is read.

use dspack_common::{Error, Result};
use rawzip::{ReaderAt, ZipArchive};

use super::Member;
use crate::io::{COPY_AGAIN, Context, Extent, Input};

const LOCAL_HEADER: [u8; 4] = *b"PK\x03\x04";

pub(super) fn check(
    context: &Context,
    input: &Input,
    zip: &ZipArchive<Extent>,
    size: u64,
) -> Result<()> {
    let mut buffer = vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
    let mut records = zip.entries(&mut buffer);
    let (mut expanded, mut first) = (0u64, zip.directory_offset());
    let is_whole = loop {
        context.options.progress.check()?;
        match records.next_entry() {
            Ok(Some(record)) => {
                expanded = expanded.saturating_add(Member::new(&record).greatest_size());
                first = first.min(record.local_header_offset());
            }
            // Damage is reported when its turn comes.
            other => break other.is_ok(),
        }
    };
    // Members may share their bytes, so only the sum tells.
    context.limits.check_expansion(size, expanded)?;

    let mut head = [0; 4];
    if !is_whole || first == 0 || zip.get_ref().read_exact_at(&mut head, 0).is_err() {
        return Ok(());
    }
    if head == LOCAL_HEADER {
        // The search for a directory has found that of a member, which is itself a ZIP.
        if zip.end_offset() < size {
            let cause = "the ZIP is cut short: the last directory in it is that of a member";
            return Err(Error::data(cause).with_hint(COPY_AGAIN));
        }
        context.warn_once(&format!(
            "{} begins with members that its directory does not list, up to byte {first}; \
             it may be cut short, or several ZIPs joined",
            input.label()
        ));
    }
    Ok(())
}
