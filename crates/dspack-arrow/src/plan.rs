//! Chooses the Arrow type of each column. What no Arrow type holds exactly becomes JSON text.

use std::sync::Arc;

use arrow_schema::{DataType as Arrow, Field as ArrowField, FieldRef, Fields};
use dspack::{BufferRole, DType, DataType, Encoding, Field, Logical, Result, TimeUnit};

use crate::slots;
use crate::tensor_form;

/// The metadata key that gives a column's type in the pack, where the Arrow type does not.
pub(crate) const TYPE_KEY: &str = "dspack.type";
/// pyarrow refuses a schema of over 64 levels, and a map takes two.
const MOST_LEVELS: usize = 24;
const MOST_DENSE_RANK: usize = 8;
/// DuckDB's limit for an array.
const MOST_DENSE_ELEMENTS: usize = 100_000;
const MOST_DECIMAL_DIGITS: u8 = 38;

/// Who reads the Arrow arrays.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// pyarrow, polars and DuckDB, in this process.
    Lending,
    /// A file, from which as much as possible should come back. Only the Arrow types are used.
    File,
}

/// Where in the schema a column lies, and what it is for.
#[derive(Clone, Copy)]
pub(crate) struct Setting {
    level: usize,
    purpose: Purpose,
}

impl From<Purpose> for Setting {
    fn from(purpose: Purpose) -> Self {
        Self { level: 0, purpose }
    }
}

impl Purpose {
    fn dtype(self, dtype: DType) -> DType {
        if (self, dtype) == (Self::File, DType::F16) { dtype } else { widened(dtype) }
    }
}

/// How one column of the pack becomes an Arrow array.
pub(crate) struct Column {
    pub(crate) form: Form,
    pub(crate) arrow: FieldRef,
}

pub(crate) enum Form {
    Null,
    Bool,
    /// With the dtype of the Arrow array's buffer.
    Numbers(DType),
    String,
    Bytes,
    Json,
    /// A column of no one type, which has only strings in the chosen rows.
    Text,
    /// Tensors that lie in one array, as fixed-size lists. With the elements of each.
    DenseTensors(usize),
    /// Tensors of one dimension, as lists.
    Vectors,
    /// Any tensors, as their elements and their shape.
    ShapedTensors,
    List(Box<Column>),
    /// Keys and values.
    Map(Box<[Column; 2]>),
    /// The fields, then the rest.
    Struct(Vec<Column>),
}

impl Column {
    pub(crate) fn new(name: &str, field: Field<'_>, setting: Setting) -> Result<Self> {
        let Some((form, arrow)) = choose(field, setting)? else { return Ok(Self::json(name)) };
        let mut arrow = ArrowField::new(name, arrow, true);
        let says_less = match field.data_type() {
            DataType::Number | DataType::Tensor => true,
            DataType::Float => field.dtype().is_some_and(|it| it != setting.purpose.dtype(it)),
            DataType::Bytes => field.logical().is_some(),
            _ => false,
        };
        if says_less {
            arrow.set_metadata([(TYPE_KEY, field.to_string())]);
        }
        if let (Form::DenseTensors(_), Purpose::File) = (&form, setting.purpose) {
            let dims = field.tensor_shape().into_iter().flat_map(|shape| shape.iter());
            tensor_form::declare_fixed(&mut arrow, dims.collect());
        }
        Ok(Self { form, arrow: Arc::new(arrow) })
    }

    /// The map of the rare fields of `parent`, if it has one.
    pub(crate) fn rest(parent: Field<'_>, setting: Setting) -> Option<Result<Self>> {
        Some(Self::new(&rest_name(parent), parent.rest()?, setting).map(|mut column| {
            Arc::make_mut(&mut column.arrow).set_metadata([(TYPE_KEY, "rest")]);
            column
        }))
    }

    pub(crate) fn json(name: &str) -> Self {
        let arrow =
            ArrowField::new(name, Arrow::LargeUtf8, true).with_metadata([(TYPE_KEY, "json")]);
        Self { form: Form::Json, arrow: Arc::new(arrow) }
    }
}

/// Whether a struct's fields can be Arrow's. Arrow's C interface ends a name at a NUL, and DuckDB
/// has no empty struct.
pub(crate) fn has_columns(field: Field<'_>) -> bool {
    field.fields().len() > 0 && field.fields().all(|it| !it.name().contains('\0'))
}

/// `$rest`, with a further `$` for as long as a field has that name.
fn rest_name(field: Field<'_>) -> String {
    let mut name = String::from("$rest");
    while field.field(&name).is_some() {
        name.insert(0, '$');
    }
    name
}

/// Floats of 16 bits become `f32`, which holds them exactly and which every consumer reads.
pub(crate) fn widened(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

fn choose(field: Field<'_>, setting: Setting) -> Result<Option<(Form, Arrow)>> {
    if field.logical().is_some() || field.data_type() == DataType::Tensor {
        field.check_type()?;
    }
    let is_wide = field.buffer(BufferRole::Offsets).is_some_and(|it| it.width() == 8);
    let list = if is_wide { Arrow::LargeList } else { Arrow::List };
    let Setting { level, purpose } = setting;
    let below = Setting { level: level + 1, purpose };
    let child = |name: &str, child| Column::new(name, child, below);
    if level >= MOST_LEVELS {
        return Ok(None);
    }
    if let Some(items) = field.items() {
        let items = child("item", items)?;
        let arrow = list(items.arrow.clone());
        return Ok(Some((Form::List(Box::new(items)), arrow)));
    }
    if let Some((keys, values)) = field.entries() {
        let mut pair = [child("key", keys)?, child("value", values)?];
        let is_map = !is_wide
            && !keys.is_nullable()
            && matches!(keys.data_type(), DataType::String | DataType::Int | DataType::Bytes);
        Arc::make_mut(&mut pair[0].arrow).set_nullable(!is_map);
        let entry = Arrow::Struct(arrow_fields(&pair));
        let arrow = match is_map {
            true => Arrow::Map(Arc::new(ArrowField::new("entries", entry, false)), false),
            false => list(item(entry)),
        };
        return Ok(Some((Form::Map(Box::new(pair)), arrow)));
    }
    Ok(match field.data_type() {
        DataType::Null => Some((Form::Null, Arrow::Null)),
        DataType::Bool => Some((Form::Bool, Arrow::Boolean)),
        DataType::Int | DataType::Float | DataType::Number => {
            numbers(field, purpose).map(|(dtype, arrow)| (Form::Numbers(dtype), arrow))
        }
        DataType::String if is_wide => Some((Form::String, Arrow::LargeUtf8)),
        DataType::String => Some((Form::String, Arrow::Utf8)),
        DataType::Bytes => Some((Form::Bytes, Arrow::LargeBinary)),
        DataType::Tensor => tensors(field, purpose),
        DataType::Struct if has_columns(field) => {
            let fields = field.fields().map(|it| child(it.name(), it));
            let rest = Column::rest(field, below);
            let columns = fields.chain(rest).collect::<Result<Vec<_>>>()?;
            let arrow = Arrow::Struct(arrow_fields(&columns));
            Some((Form::Struct(columns), arrow))
        }
        // The reader's error names what is unknown.
        DataType::Unknown if !field.is_empty() => field.value(0).map(|_| None)?,
        _ => None,
    })
}

fn arrow_fields(columns: &[Column]) -> Fields {
    columns.iter().map(|column| column.arrow.clone()).collect()
}

fn item(arrow: Arrow) -> FieldRef {
    Arc::new(ArrowField::new_list_field(arrow, true))
}

fn element(dtype: DType) -> Option<Arrow> {
    Some(match dtype {
        DType::Bool => Arrow::Boolean,
        DType::I8 => Arrow::Int8,
        DType::I16 => Arrow::Int16,
        DType::I32 => Arrow::Int32,
        DType::I64 => Arrow::Int64,
        DType::U8 => Arrow::UInt8,
        DType::U16 => Arrow::UInt16,
        DType::U32 => Arrow::UInt32,
        DType::U64 => Arrow::UInt64,
        DType::F16 => Arrow::Float16,
        DType::F32 => Arrow::Float32,
        DType::F64 => Arrow::Float64,
        _ => return None,
    })
}

/// `None` if the values pass the limits of the Arrow type with their meaning.
fn numbers(field: Field<'_>, purpose: Purpose) -> Option<(DType, Arrow)> {
    let dtype = purpose.dtype(field.dtype()?);
    let Some(logical) = field.logical() else { return Some((dtype, element(dtype)?)) };
    let (least, greatest) = field.bounds()?;
    let (dtype, arrow) = match logical {
        Logical::Timestamp(unit, zone) if !zone.is_some_and(|it| it.contains('\0')) => {
            (DType::I64, Arrow::Timestamp(time_unit(unit)?, zone.map(Arc::from)))
        }
        Logical::Date => (DType::I32, Arrow::Date32),
        Logical::Duration(unit) => (DType::I64, Arrow::Duration(time_unit(unit)?)),
        Logical::Time(unit) if least >= 0 && greatest < (86_400 * unit.per_second()).into() => {
            match unit.per_second() {
                ..=1000 => (DType::I32, Arrow::Time32(time_unit(unit)?)),
                _ => (DType::I64, Arrow::Time64(time_unit(unit)?)),
            }
        }
        Logical::Decimal { precision, scale } => {
            let largest = least.unsigned_abs().max(greatest.unsigned_abs());
            let digits = (largest.max(1).ilog10() as u8 + 1).max(scale.try_into().ok()?);
            let precision = precision.min(MOST_DECIMAL_DIGITS).max(digits);
            (precision <= MOST_DECIMAL_DIGITS).then_some(())?;
            (DType::I128, Arrow::Decimal128(precision, scale))
        }
        _ => return None,
    };
    let (min, max) = dtype.int_range()?;
    (min <= least && greatest <= max).then_some((dtype, arrow))
}

fn time_unit(unit: TimeUnit) -> Option<arrow_schema::TimeUnit> {
    Some(match unit {
        TimeUnit::Second => arrow_schema::TimeUnit::Second,
        TimeUnit::Millisecond => arrow_schema::TimeUnit::Millisecond,
        TimeUnit::Microsecond => arrow_schema::TimeUnit::Microsecond,
        TimeUnit::Nanosecond => arrow_schema::TimeUnit::Nanosecond,
        _ => return None,
    })
}

fn tensors(field: Field<'_>, purpose: Purpose) -> Option<(Form, Arrow)> {
    let element = element(purpose.dtype(field.dtype()?))?;
    if let Some((dims, count)) = dense_shape(field) {
        let dims = if purpose == Purpose::File { vec![count] } else { dims };
        let nest = |inner, &dim: &usize| Arrow::FixedSizeList(item(inner), dim as i32);
        return Some((Form::DenseTensors(count), dims.iter().rev().fold(element, nest)));
    }
    let data = Arrow::LargeList(item(element));
    if are_vectors(field) {
        return Some((Form::Vectors, data));
    }
    let shape = Arrow::List(item(Arrow::UInt64));
    let fields = [ArrowField::new("data", data, true), ArrowField::new("shape", shape, true)];
    Some((Form::ShapedTensors, Arrow::Struct(fields.into_iter().collect())))
}

/// The dimensions and the number of elements, if fixed-size lists can hold the tensors.
fn dense_shape(field: Field<'_>) -> Option<(Vec<usize>, usize)> {
    let dims = field.tensor_shape()?.to_vec().ok()?;
    let count = dims.iter().copied().try_fold(1, usize::checked_mul)?;
    let size = count.checked_mul(field.dtype()?.width())?.checked_mul(field.len())?;
    let fits = dims.len() <= MOST_DENSE_RANK
        && (1..=MOST_DENSE_ELEMENTS).contains(&count)
        && size == slots::size(field, BufferRole::Values);
    fits.then_some((dims, count))
}

fn are_vectors(field: Field<'_>) -> bool {
    if field.encoding() == Encoding::Plain {
        return field.tensor_shape().is_some_and(|shape| shape.rank() == 1);
    }
    // A slot that cannot be read fails when its batch does.
    let mut tensors = (0..field.len()).filter_map(|slot| field.value(slot).ok()?.as_tensor());
    tensors.all(|tensor| tensor.shape().rank() == 1)
}
