//! A header block, and the PAX records that may stand before one.

use tar::Header;

pub(crate) const BLOCK: usize = 512;
const CHECKSUM: std::ops::Range<usize> = 148..156;
const MAGIC: std::ops::Range<usize> = 257..263;
const PREFIX: std::ops::Range<usize> = 345..500;

/// Whether the bytes begin with a header. The oldest kind has nothing but its checksum to show it.
pub(crate) fn is_tar(head: &[u8]) -> bool {
    let Some(block) = head.get(..BLOCK) else { return false };
    let Ok(stored) = Header::from_byte_slice(block).cksum() else { return false };
    let sum = |value: fn(u8) -> i64| {
        let total = |bytes: &[u8]| bytes.iter().map(|&byte| value(byte)).sum::<i64>();
        total(block) - total(&block[CHECKSUM]) + 8 * i64::from(b' ')
    };
    // Some old programs add the bytes up as signed.
    [sum(i64::from), sum(|byte| (byte as i8).into())].contains(&stored.into())
}

/// The crate goes by the version too, which some writers leave empty.
pub(super) fn name(header: &Header) -> Vec<u8> {
    let (block, name) = (header.as_bytes(), until_nul(&header.as_old().name));
    match until_nul(&block[PREFIX]) {
        prefix @ [_, ..] if &block[MAGIC] == b"ustar\0" => [prefix, b"/", name].concat(),
        _ => name.into(),
    }
}

/// The bytes that follow in the archive. An empty field is zero.
pub(super) fn size(header: &Header) -> Option<u64> {
    match header.as_old().size {
        [0x80, 0, 0, 0, ..] => header.entry_size().ok(),
        [0x80..=0xff, ..] => None,
        field if until_nul(&field).trim_ascii().is_empty() => Some(0),
        _ => header.entry_size().ok(),
    }
}

pub(super) fn until_nul(field: &[u8]) -> &[u8] {
    &field[..memchr::memchr(0, field).unwrap_or(field.len())]
}

pub(super) fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// What the blocks before a header say in place of its own fields.
#[derive(Default)]
pub(super) struct Extended {
    pub name: Option<Vec<u8>>,
    pub link: Option<Vec<u8>>,
    pub size: Option<u64>,
    pub sparse_name: Option<Vec<u8>>,
    pub sparse_size: Option<u64>,
    /// Offsets and lengths in turn.
    pub sparse_map: Vec<u64>,
    pub has_map_in_data: bool,
}

impl Extended {
    /// Each record is `LENGTH KEY=VALUE\n`. `None` if one is malformed.
    pub fn read_pax(&mut self, mut records: &[u8]) -> Option<()> {
        while records.first().is_some_and(|&first| first != 0) {
            let space = memchr::memchr(b' ', records)?;
            let len = usize::try_from(decimal(&records[..space])?).ok()?;
            let record = records.get(space + 1..len)?.strip_suffix(b"\n")?;
            let equals = memchr::memchr(b'=', record)?;
            self.set(&record[..equals], &record[equals + 1..])?;
            records = &records[len..];
        }
        Some(())
    }

    fn set(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        match key {
            _ if value.is_empty() => {}
            b"path" => self.name = Some(value.into()),
            b"linkpath" => self.link = Some(value.into()),
            b"size" => self.size = Some(decimal(value)?),
            b"GNU.sparse.name" => self.sparse_name = Some(value.into()),
            b"GNU.sparse.size" | b"GNU.sparse.realsize" => self.sparse_size = Some(decimal(value)?),
            b"GNU.sparse.major" => self.has_map_in_data = decimal(value)? > 0,
            b"GNU.sparse.offset" | b"GNU.sparse.numbytes" | b"GNU.sparse.map" => {
                for number in value.split(|&c| c == b',') {
                    super::sparse::push(&mut self.sparse_map, decimal(number)?)?;
                }
            }
            _ => {}
        }
        Some(())
    }
}
