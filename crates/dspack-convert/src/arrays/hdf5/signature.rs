//! Recognises an HDF5 file, also in a build that cannot read one.

use crate::format::Sample;

pub(super) const HDF5_SIGNATURE: [u8; 8] = *b"\x89HDF\r\n\x1a\n";

/// Where the signature may be: a file can begin with a block of the user's, as MATLAB's do.
pub(super) fn signature_offsets() -> impl Iterator<Item = u64> {
    std::iter::once(0).chain((9..63).map(|power| 1 << power))
}

/// Whether the input is an HDF5 file, and not an archive that begins with one.
pub(crate) fn is_hdf5(sample: &Sample) -> bool {
    let start = sample.decoded();
    let is_archive = sample.is_zip() || start.get(257..262) == Some(b"ustar");
    let has_signature = signature_offsets()
        .map_while(|offset| start.get(offset as usize..))
        .any(|rest| rest.starts_with(&HDF5_SIGNATURE));
    has_signature && !is_archive
}
