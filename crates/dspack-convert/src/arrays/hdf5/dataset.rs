//! An array's shape, type and storage, from its header.

use dspack_common::{Error, Result};
use rust_hdf5::format::UNDEF_ADDR;
use rust_hdf5::format::messages::data_layout::DataLayoutMessage as Layout;
use rust_hdf5::format::messages::dataspace::DataspaceMessage;
use rust_hdf5::format::messages::fill_value::FillValueMessage;
use rust_hdf5::format::messages::{
    MSG_DATA_LAYOUT, MSG_DATASPACE, MSG_DATATYPE, MSG_EXTERNAL_FILE_LIST, MSG_FILL_VALUE,
    MSG_FILL_VALUE_OLD, MSG_FILTER_PIPELINE,
};
use rust_hdf5::{DatatypeMessage, FilterPipeline};

use super::chunk_index::ChunkIndex;
use super::{File, Object, damaged, decode, integer, part, unsupported};
use crate::arrays::grid::Grid;
use crate::arrays::storage::{Fill, Storage};
use crate::arrays::{Array, Element, check_size};

/// The limit of every HDF5 library before 2.0.
const MAX_CHUNK_BYTES: u64 = u32::MAX as u64;

impl<'a> File<'a> {
    pub fn array(&'a self, object: &Object) -> Result<Array<'a>> {
        let space = required(object, MSG_DATASPACE)?;
        let (space, _) = decode(|| DataspaceMessage::decode(space, &self.widths))?;
        if space.is_null() {
            return Ok(Array::null());
        }
        let stored_type = self.stored_type(object)?;
        let element = self.element(&stored_type).map_err(|what| unsupported(what.0))?;
        let layout = self.layout(required(object, MSG_DATA_LAYOUT)?)?;
        if object.first(MSG_EXTERNAL_FILE_LIST)?.is_some() {
            return Err(elsewhere("its data is stored in other files"));
        }
        let limits = self.reading.context.limits;
        check_size(limits, &space.dims, &element, self.size())?;
        let len = element.bytes_of(&space.dims);
        let storage: Box<dyn Storage> = match layout {
            Layout::Virtual { .. } => return Err(elsewhere("it is a virtual dataset")),
            _ if len == 0 => Box::new(Vec::new()),
            Layout::Compact { data, .. } => Box::new(part(&data, 0, len as usize)?.to_vec()),
            Layout::Contiguous { address: UNDEF_ADDR, .. } => Box::new(fill(object, &element)?),
            Layout::Contiguous { address, .. } => Box::new(self.extent.part(address, len)?),
            Layout::ChunkedV3 { ref chunk_dims, .. } | Layout::ChunkedV4 { ref chunk_dims, .. } => {
                let chunk_shape = match chunk_dims.split_last() {
                    Some((&size, shape))
                        if size == element.size as u64
                            && !shape.is_empty()
                            && shape.len() == space.dims.len()
                            && (1..=MAX_CHUNK_BYTES).contains(&element.bytes_of(shape)) =>
                    {
                        shape.to_vec()
                    }
                    _ => return Err(damaged("an array's chunks do not fit its shape and type")),
                };
                // A chunk is unpacked whole, and may be far larger than its array.
                let checked = limits.check_expansion(self.size(), element.bytes_of(&chunk_shape));
                checked.map_err(|error| error.during("its chunks are too large"))?;
                let filters = object.first(MSG_FILTER_PIPELINE)?;
                let filters =
                    filters.map(|it| decode(|| FilterPipeline::decode(it))).transpose()?;
                let filters = filters.map(|(it, _)| it).filter(|it| !it.filters.is_empty());
                let index = ChunkIndex::new(self, &layout, &space, filters)?;
                let (fill, shapes) = (fill(object, &element)?, [space.dims.clone(), chunk_shape]);
                let extent = self.extent.clone();
                Box::new(Grid::new(self.reading, extent, index, fill, shapes, element.size))
            }
        };
        Ok(Array { shape: space.dims, element, storage })
    }

    fn layout(&self, message: &[u8]) -> Result<Layout> {
        const CONTIGUOUS: u8 = 1;
        match *message {
            // The crate wants the size, which the oldest files do not record and is not needed.
            [version @ (1 | 2), _, CONTIGUOUS, ..] => {
                let address = self.address(message, 8)?.unwrap_or(UNDEF_ADDR);
                Ok(Layout::Contiguous { version, address, size: 0 })
            }
            _ => Ok(decode(|| Layout::decode(message, &self.widths))?.0),
        }
    }

    pub(super) fn stored_type(&self, object: &Object) -> Result<DatatypeMessage> {
        let named = object.named_type(self)?;
        let message = required(named.as_ref().unwrap_or(object), MSG_DATATYPE)?;
        Ok(decode(|| DatatypeMessage::decode(message, &self.widths))?.0)
    }
}

fn required(object: &Object, kind: u16) -> Result<&[u8]> {
    object.first(kind)?.ok_or_else(|| damaged("an array's header is incomplete"))
}

fn elsewhere(cause: &str) -> Error {
    Error::data(format!("{cause}, and no other file is opened")).with_hint(
        "convert the files that hold the data, copy it into one file with h5py, or pick other \
         arrays with `--dataset`",
    )
}

fn fill(object: &Object, element: &Element) -> Result<Fill> {
    const NEVER_WRITTEN: u8 = 1;
    let value = match (object.first(MSG_FILL_VALUE)?, object.first(MSG_FILL_VALUE_OLD)?) {
        (Some(message), _) => {
            let (message, _) = decode(|| FillValueMessage::decode(message))?;
            let is_used = message.fill_write_time != NEVER_WRITTEN;
            message.fill_value.filter(|_| is_used).unwrap_or_default()
        }
        (None, Some(old)) => part(old, 4, integer(old, 0, 4)? as usize)?.to_vec(),
        (None, None) => Vec::new(),
    };
    match value.is_empty() || value.len() == element.size {
        true => Ok(Fill(value)),
        false => Err(damaged("an array's fill value is not of its type")),
    }
}
