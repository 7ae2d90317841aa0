//! Lists and tuples.

use std::fmt;
use std::ops::Range;

use super::Value;
use super::tagged::Run;
use crate::{DType, Field, Payload, Result};

/// The items of a list or a tuple, read when asked.
#[derive(Clone, Copy)]
pub struct List<'a>(Items<'a>);

#[derive(Clone, Copy)]
enum Items<'a> {
    Slots { items: Field<'a>, start: usize, end: usize },
    Tagged(Run<'a>),
}

/// Yields the items of a [`List`].
#[derive(Clone, Debug)]
pub struct ListIter<'a>(List<'a>);

impl<'a> List<'a> {
    #[inline]
    pub(super) fn of_slots(items: Field<'a>, Range { start, end }: Range<usize>) -> Self {
        Self(Items::Slots { items, start, end })
    }

    pub(super) fn of_run(run: Run<'a>) -> Self {
        Self(Items::Tagged(run))
    }

    /// The number of items.
    #[inline]
    pub fn len(&self) -> usize {
        match self.0 {
            Items::Slots { start, end, .. } => end - start,
            Items::Tagged(run) => run.left,
        }
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// An item, or `None` past the end. In an `any` column this steps over those before it.
    pub fn get(&self, index: usize) -> Result<Option<Value<'a>>> {
        match self.0 {
            _ if index >= self.len() => Ok(None),
            Items::Slots { items, start, .. } => items.value(start + index).map(Some),
            Items::Tagged(mut run) => {
                (0..index).try_for_each(|_| run.token().map(drop))?;
                run.value().map(Some)
            }
        }
    }

    /// The items in order.
    #[inline]
    pub fn iter(&self) -> ListIter<'a> {
        ListIter(*self)
    }

    /// The column that holds the items, and their slots in it, for reading them in bulk. `None` in
    /// an `any` column.
    #[inline]
    pub fn slots(&self) -> Option<(Field<'a>, Range<usize>)> {
        match self.0 {
            Items::Slots { items, start, end } => Some((items, start..end)),
            Items::Tagged(_) => None,
        }
    }

    /// The items as they are stored, if they are [plain numbers](Field::numbers).
    #[inline]
    pub fn numbers(&self) -> Option<(DType, Payload<'a>)> {
        let (items, slots) = self.slots()?;
        items.numbers(slots)
    }
}

impl<'a> Iterator for ListIter<'a> {
    type Item = Result<Value<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.0.is_empty() {
            return None;
        }
        Some(match &mut self.0.0 {
            Items::Slots { items, start, .. } => {
                *start += 1;
                items.value(*start - 1)
            }
            Items::Tagged(run) => run.value(),
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.0.len()))
    }
}

impl<'a> IntoIterator for List<'a> {
    type Item = Result<Value<'a>>;
    type IntoIter = ListIter<'a>;

    fn into_iter(self) -> ListIter<'a> {
        self.iter()
    }
}

impl fmt::Debug for List<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut list = f.debug_list();
        for item in *self {
            match item {
                Ok(item) => list.entry(&item),
                Err(error) => return list.entry(&error).finish(),
            };
        }
        list.finish()
    }
}
