//! Finds the packs that hold a row. In a view they differ from row to row, and from field to field.

use dspack::{FieldPath, Pack};
use dspack_set::{Row, View};

use crate::error::Fault;
use crate::order::{Order, Part, Pick};

pub(crate) struct Located<'a> {
    pick: Pick,
    pub(crate) row: Row<'a>,
}

impl<'a> Located<'a> {
    /// A part that does not open is no fault of the row, so it is never skipped.
    #[inline]
    pub(crate) fn new(order: &'a Order, pick: Pick) -> crate::Result<Self> {
        Ok(Self { pick, row: view_of(&order.parts()[pick.part])?.resolve(pick.row)? })
    }

    /// The pack that has a field, and the pick with its row in that pack.
    #[inline]
    pub(crate) fn at(&self, path: &FieldPath) -> (&Pack, Pick) {
        let (pack, row) = self.row.place(path.segments());
        (pack, Pick { row, ..self.pick })
    }

    /// The pick, with `row` counted in the pack that has the row's key.
    pub(crate) fn pick(&self) -> Pick {
        self.at(&FieldPath::default()).1
    }

    #[cold]
    pub(crate) fn blame(&self, fault: Fault, path: &FieldPath) -> Fault {
        let (pack, pick) = self.at(path);
        fault.blame(pack, pick, path)
    }
}

#[inline]
pub(crate) fn view_of(part: &Part) -> crate::Result<&View> {
    part.as_view().ok_or_else(|| crate::Error::Options("a loader reads packs, not counts".into()))
}
