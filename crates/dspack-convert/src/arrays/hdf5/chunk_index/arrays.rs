//! The two tables that find a chunk by its number: of a fixed size, and extensible.
//!
//! Each block is a head, its entries and a checksum. A large one is cut into pages with checksums
//! of their own, and a bitmap says which of them have been written.

use dspack_common::Result;
use rust_hdf5::format::UNDEF_ADDR;
use rust_hdf5::format::chunk_index::extensible_array::{
    EaDblkPath, EaGeometry, EaLoc, ExtensibleArrayDataBlock, ExtensibleArrayHeader,
};
use rust_hdf5::format::chunk_index::fixed_array::FixedArrayHeader;

use super::{ChunkIndex, Entry};
use crate::arrays::hdf5::{File, damaged, decode, integer, part};

const CHECKSUM: u64 = 4;

/// A signature, a version, the kind of entries, and the address of the table's header.
fn head_len(file: &File) -> u64 {
    6 + file.address_width() as u64
}

fn is_written(block: &[u8], bitmap: u64, page: u64) -> Result<bool> {
    Ok(integer(block, (bitmap + page / 8) as usize, 1)? & 0x80 >> (page % 8) != 0)
}

/// Entries of one size, in a block or in pages.
struct Entries<'a> {
    index: &'a ChunkIndex<'a>,
    size: u64,
}

impl Entries<'_> {
    fn at(&self, block: &[u8], head: u64, number: u64) -> Result<Option<Entry>> {
        self.index.entry(part(block, (head + number * self.size) as usize, self.size as usize)?)
    }

    fn in_block(&self, address: u64, head: u64, count: u64, number: u64) -> Result<Option<Entry>> {
        let len = count.saturating_mul(self.size).saturating_add(head + CHECKSUM);
        self.at(&self.index.checked_block(address, len)?, head, number)
    }

    /// The pages start at `address`, and the last may be short.
    fn in_pages(
        &self,
        address: u64,
        per_page: u64,
        count: u64,
        number: u64,
    ) -> Result<Option<Entry>> {
        let page = number / per_page;
        let stride = per_page.saturating_mul(self.size).saturating_add(CHECKSUM);
        let address = address.saturating_add(page.saturating_mul(stride));
        self.in_block(address, 0, per_page.min(count - page * per_page), number % per_page)
    }
}

pub(super) struct Fixed {
    header: FixedArrayHeader,
    /// `None` if all entries are in one block.
    per_page: Option<u64>,
}

impl Fixed {
    pub fn read(file: &File, address: u64) -> Result<Self> {
        let bytes =
            file.extent.bytes_at(address, FixedArrayHeader::disk_size(&file.widths) as u64)?;
        decode(|| {
            let header = FixedArrayHeader::decode(&bytes, &file.widths)?;
            Ok(Self { per_page: header.is_paged().then(|| header.dblk_page_nelmts()), header })
        })
    }

    pub fn find(&self, index: &ChunkIndex, number: u64) -> Result<Option<Entry>> {
        let FixedArrayHeader { data_blk_addr: address, num_elmts: count, .. } = self.header;
        if number >= count {
            return Err(damaged("an array has more chunks than its index"));
        }
        if address == UNDEF_ADDR {
            return Ok(None);
        }
        let entries = Entries { index, size: self.header.element_size.into() };
        let head = head_len(index.file);
        let Some(per_page) = self.per_page else {
            return entries.in_block(address, head, count, number);
        };
        let len = head + count.div_ceil(per_page).div_ceil(8) + CHECKSUM;
        match is_written(&index.checked_block(address, len)?, head, number / per_page)? {
            true => entries.in_pages(address + len, per_page, count, number),
            false => Ok(None),
        }
    }
}

pub(super) struct Extensible {
    header: ExtensibleArrayHeader,
    geometry: EaGeometry,
}

impl Extensible {
    pub fn read(file: &File, address: u64) -> Result<Self> {
        let len = ExtensibleArrayHeader::disk_size(&file.widths);
        let bytes = file.extent.bytes_at(address, len as u64)?;
        decode(|| {
            let header = ExtensibleArrayHeader::decode(&bytes, &file.widths)?;
            let geometry = EaGeometry::new(
                header.idx_blk_elmts,
                header.data_blk_min_elmts,
                header.sup_blk_min_data_ptrs,
                header.max_nelmts_bits,
                header.max_dblk_page_nelmts_bits,
            )?;
            Ok(Self { header, geometry })
        })
    }

    /// The top block holds the first entries, then the addresses of the first blocks of entries,
    /// then those of the blocks that hold the addresses of the rest.
    pub fn find(&self, index: &ChunkIndex, number: u64) -> Result<Option<Entry>> {
        let (Self { header, geometry }, file) = (self, index.file);
        if header.idx_blk_addr == UNDEF_ADDR || number >= header.max_idx_set {
            return Ok(None);
        }
        let entries = Entries { index, size: header.raw_elmt_size.into() };
        let (head, width) = (head_len(file), file.address_width());
        let addresses = (head + geometry.idx_blk_elmts() * entries.size) as usize;
        let len = addresses + (geometry.ndblk_addrs() + geometry.nsblk_addrs()) * width;
        let top = index.checked_block(header.idx_blk_addr, len as u64 + CHECKSUM)?;
        let place = match decode(|| geometry.locate(number))? {
            EaLoc::Index { elem } => return entries.at(&top, head, elem as u64),
            EaLoc::Dblk(place) => place,
        };

        let head =
            head + ExtensibleArrayDataBlock::block_offset_size(header.max_nelmts_bits) as u64;
        let (per_page, number) = (geometry.dblk_page_nelmts(), place.offset_in_dblk);
        let block = match place.path {
            EaDblkPath::Direct { idx } => file.address(&top, addresses + idx * width)?,
            EaDblkPath::ViaSblk { sblk_off, local_dblk, .. } => {
                let slot = addresses + (geometry.ndblk_addrs() + sblk_off) * width;
                let Some(middle) = file.address(&top, slot)? else { return Ok(None) };
                let (level, bits) = (place.sblk_idx, header.max_nelmts_bits);
                let len = decode(|| Ok(geometry.sblk_size(level, file.widths.sizeof_addr, bits)))?;
                let middle = index.checked_block(middle, len)?;
                if place.paged {
                    let page = local_dblk as u64 * geometry.npages(level) + number / per_page;
                    if !is_written(&middle, head, page)? {
                        return Ok(None);
                    }
                }
                let addresses = (head + geometry.sblk_page_init_len(level)) as usize;
                file.address(&middle, addresses + local_dblk * width)?
            }
        };
        match block {
            None => Ok(None),
            Some(block) if place.paged => {
                let pages = block.saturating_add(head + CHECKSUM);
                entries.in_pages(pages, per_page, place.dblk_nelmts, number)
            }
            Some(block) => entries.in_block(block, head, place.dblk_nelmts, number),
        }
    }
}
