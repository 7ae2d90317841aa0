//! Typed lists.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Column, ColumnType, Decode, Number, Remainder, Route};
use crate::{DType, ErrorKind, Field, List, Result, Scalar, Value};

/// The column type of lists whose items are read as `T`.
///
/// A path goes on into the items: `column::<ListOf<f64>>("/annotations/area")` gives each row's list
/// of areas.
#[derive(Debug)]
pub struct ListOf<T: ?Sized>(PhantomData<T>);

/// One row's list, from a [`Column`] of [`ListOf<T>`].
pub struct Items<'a, T: ColumnType + ?Sized>(Source<'a, T>);

enum Source<'a, T: ColumnType + ?Sized> {
    Slots(Column<'a, T>, Range<usize>),
    Dynamic(List<'a>, Remainder<'a>),
}

impl<T: ColumnType + ?Sized> Decode for ListOf<T> {
    type Item<'a> = Items<'a, T>;
    type Direct<'a> = Column<'a, T>;
    const IS_LIST: bool = true;

    fn name() -> String {
        format!("a list of {}", T::name())
    }

    fn bind<'a>(field: Field<'a>, path: &[String]) -> Result<Option<Column<'a, T>>> {
        field.items().map(|items| Column::new(items, path)).transpose()
    }

    #[inline]
    fn read<'a>(items: &Self::Direct<'a>, field: Field<'a>, slot: usize) -> Result<Self::Item<'a>> {
        Ok(Items(Source::Slots(items.clone(), field.child_slots(slot)?.1)))
    }

    fn convert<'a>(value: Value<'a>, path: &Remainder<'a>) -> Result<Option<Self::Item<'a>>> {
        Ok(value.as_list().map(|list| Items(Source::Dynamic(list, path.clone()))))
    }
}

impl<'a, T: ColumnType + ?Sized> Items<'a, T> {
    /// The number of items.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Source::Slots(_, slots) => slots.len(),
            Source::Dynamic(list, _) => list.len(),
        }
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// An item; `None` if it is null.
    #[inline]
    pub fn get(&self, index: usize) -> Result<Option<T::Item<'a>>> {
        if index >= self.len() {
            return Err(
                ErrorKind::OutOfRange { index: index as u64, len: self.len() as u64 }.into()
            );
        }
        match &self.0 {
            Source::Slots(items, slots) => items.get(slots.start + index),
            Source::Dynamic(list, path) => {
                path.follow::<T>(list.get(index)?.unwrap_or(Value::Null))
            }
        }
    }

    /// The items in order.
    pub fn iter(&self) -> impl Iterator<Item = Result<Option<T::Item<'a>>>> {
        let (mut slots, mut values) = match &self.0 {
            Source::Slots(_, slots) => (slots.clone(), None),
            Source::Dynamic(list, _) => (0..0, Some(list.iter())),
        };
        std::iter::from_fn(move || match &self.0 {
            Source::Slots(items, _) => slots.next().map(|slot| items.get(slot)),
            Source::Dynamic(_, path) => {
                values.as_mut()?.next().map(|value| path.follow::<T>(value?))
            }
        })
    }
}

impl<'a, T: Number> Items<'a, T> {
    /// Borrows the items. They must be stored as exactly `T`, and the column have no null item.
    /// Integers in lists are stored as narrow as they can be, unless their type was pinned.
    pub fn as_slice(&self) -> Result<&'a [T]> {
        match &self.0 {
            Source::Slots(items, slots) => items.slice(slots.clone()),
            Source::Dynamic(..) => Err(ErrorKind::NotBorrowable("the list is tagged").into()),
        }
    }

    /// Appends the items to `numbers`, whatever their stored width. A null item is an error.
    pub fn append_to(&self, numbers: &mut Vec<T>) -> Result<()> {
        let before = numbers.len();
        if let Source::Slots(items, slots) = &self.0
            && let (Route::Direct(direct), false) = (&items.route, items.validity.exists())
            && let Some(stored) = items.field.stored_numbers(slots.clone())
            && stored.with_bytes(|bytes| widen(bytes, direct.stored, numbers))? == Some(true)
        {
            return Ok(());
        }
        numbers.truncate(before);
        for item in self.iter() {
            let null =
                || ErrorKind::WrongType { field: None, found: "null".into(), wanted: T::name() };
            numbers.push(item?.ok_or_else(null)?);
        }
        Ok(())
    }

    /// Copies the items, as [`Items::append_to`] does.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut numbers = Vec::new();
        self.append_to(&mut numbers).map(|()| numbers)
    }
}

/// The usual cases of [`Items::append_to`], as loops that the compiler can vectorise. Gives whether
/// every item converted.
fn widen<T: Number>(bytes: &[u8], stored: DType, to: &mut Vec<T>) -> Option<bool> {
    if stored == T::DTYPE {
        to.extend_from_slice(crate::sys::cast(bytes)?);
        return Some(true);
    }
    let (zero, mut all_fit) = (T::exactly(Scalar::Int(0))?, true);
    macro_rules! from {
        ($type:ty) => {
            to.extend(bytes.as_chunks().0.iter().map(|&bytes| {
                let number = T::exactly(Scalar::Int(<$type>::from_le_bytes(bytes).into()));
                all_fit &= number.is_some();
                number.unwrap_or(zero)
            }))
        };
    }
    match stored {
        DType::U8 => from!(u8),
        DType::U16 => from!(u16),
        DType::U32 => from!(u32),
        DType::I8 => from!(i8),
        DType::I16 => from!(i16),
        DType::I32 => from!(i32),
        _ => return None,
    }
    Some(all_fit)
}
