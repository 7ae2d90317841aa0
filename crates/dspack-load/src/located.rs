//! Finds the packs that hold a row. In a view they differ from row to row, and from field to field.

use dspack::{FieldPath, Pack};

use crate::error::Fault;
use crate::order::{Order, Part, Pick};

pub(crate) struct Located<'a> {
    pick: Pick,
    part: &'a Part,
    /// The pack and the row of each side. Empty unless the part is a view.
    sides: Vec<(Pack, usize)>,
}

impl<'a> Located<'a> {
    /// A part that does not open is no fault of the row, so it is never skipped.
    #[inline]
    pub(crate) fn new(order: &'a Order, pick: Pick) -> crate::Result<Self> {
        let (part, mut sides) = (&order.parts()[pick.pack], Vec::new());
        if let Some(view) = part.as_view() {
            for side in 0..view.sides().len() {
                sides.push(view.get(side, pick.row)?);
            }
        }
        Ok(Self { pick, part, sides })
    }

    /// The pack that has a field, and the pick with its row in that pack.
    #[inline]
    pub(crate) fn at(&self, path: &FieldPath) -> (&Pack, Pick) {
        if let Some(pack) = self.part.source() {
            return (pack, self.pick);
        }
        let (pack, row) = &self.sides[self.part.side_of(path)];
        (pack, Pick { row: *row, ..self.pick })
    }

    /// Each pack that has some of the row, and the row there.
    pub(crate) fn sides(&self) -> impl Iterator<Item = (&Pack, usize)> {
        let own = self.part.source().map(|pack| (pack, self.pick.row));
        own.into_iter().chain(self.sides.iter().map(|(pack, row)| (pack, *row)))
    }

    /// With its row in the file of side 0.
    pub(crate) fn pick(&self) -> Pick {
        Pick { row: self.sides.first().map_or(self.pick.row, |side| side.1), ..self.pick }
    }

    #[cold]
    pub(crate) fn blame(&self, fault: Fault, path: &FieldPath) -> Fault {
        let (pack, pick) = self.at(path);
        fault.blame(pack, pick, path)
    }
}
