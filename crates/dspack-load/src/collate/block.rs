//! Measures one row's numbers, and writes them into their block of an array.

use dspack::{DType, Scalar, Tensor, Value};

use super::element::{self, Element};
use crate::error::{TaskResult, misfit};
use crate::plan::Numbers;

/// Widens `dims` to hold `value`, and gives how many numbers it has.
pub(super) fn measure(
    value: Value<'_>,
    numbers: &Numbers,
    dims: &mut [usize],
) -> TaskResult<usize> {
    let rank = dims.len();
    match (value, dims) {
        (Value::Null, _) if numbers.missing.is_some() => Ok(usize::from(rank == 0)),
        (Value::Null, _) => misfit("a value is null or absent; `missing` says what stands for it"),
        (Value::Bool(_) | Value::Int(_) | Value::Float(_), []) => Ok(1),
        (Value::Tensor(tensor), dims) if tensor.shape().rank() == rank => {
            for (most, dim) in dims.iter_mut().zip(tensor.shape().iter()) {
                *most = (*most).max(dim.try_into().unwrap_or(usize::MAX));
            }
            Ok(tensor.data().len() / tensor.dtype().width())
        }
        (Value::List(list) | Value::Tuple(list), [most, inner @ ..]) => {
            let mut count = 0;
            match list.numbers().filter(|_| inner.is_empty()) {
                Some(_) => count = list.len(),
                None => {
                    for item in list {
                        count += measure(item?, numbers, inner)?;
                    }
                }
            }
            *most = list.len().max(*most);
            Ok(count)
        }
        (other, _) => {
            let found = match other {
                Value::Tensor(it) => format!("a tensor of shape {:?}", it.shape()),
                other => other.kind().to_owned(),
            };
            match rank {
                0 => misfit(format!("it has {found} in place of a number")),
                _ => misfit(format!("it has {found} in place of an array of rank {rank}")),
            }
        }
    }
}

/// The shape of a value whose lists must all be of one length on each axis.
pub(crate) fn shape(value: Value<'_>, numbers: &Numbers) -> TaskResult<Vec<usize>> {
    let mut dims = vec![0; numbers.rank];
    let count = measure(value, numbers, &mut dims)?;
    let product = dims.iter().fold(1, |product, &dim| usize::saturating_mul(product, dim));
    match count == product {
        true => Ok(dims),
        false => misfit("its inner lists differ in length, so it has no shape"),
    }
}

/// Writes all of `out`, which has the shape `dims`, from a value that was measured.
pub(super) fn fill(
    value: Value<'_>,
    numbers: &Numbers,
    dims: &[usize],
    out: &mut [u8],
) -> TaskResult {
    if out.is_empty() {
        return Ok(());
    }
    match value {
        Value::Bool(value) => element::put(Scalar::Bool(value), numbers.dtype, out),
        Value::Int(value) => element::put(Scalar::Int(value), numbers.dtype, out),
        Value::Float(value) => element::put(Scalar::Float(value), numbers.dtype, out),
        Value::Tensor(tensor) => fill_tensor(tensor, numbers, dims, out),
        Value::List(list) | Value::Tuple(list) => {
            let stride = out.len() / dims[0];
            let (out, tail) = out.split_at_mut(list.len() * stride);
            numbers.pad.fill(tail);
            if let Some((dtype, stored)) = list.numbers().filter(|_| dims.len() == 1) {
                return stored
                    .with_bytes(|bytes| element::convert(bytes, dtype, out, numbers.dtype))?;
            }
            let mut items = list.iter().zip(out.chunks_exact_mut(stride));
            items.try_for_each(|(item, out)| fill(item?, numbers, &dims[1..], out))
        }
        _ => {
            numbers.missing.unwrap_or(numbers.pad).fill(out);
            Ok(())
        }
    }
}

fn fill_tensor(
    tensor: Tensor<'_>,
    numbers: &Numbers,
    dims: &[usize],
    out: &mut [u8],
) -> TaskResult {
    let (data, from, to) = (tensor.data(), tensor.dtype(), numbers.dtype);
    let read = |out: &mut [u8]| match from == to && to != DType::Bool {
        true => Ok(data.read_at(0, out)?),
        false => data.with_bytes(|bytes| element::convert(bytes, from, out, to))?,
    };
    let size = data.len() / from.width() * to.width();
    let is_prefix = tensor.shape().iter().zip(dims).skip(1).all(|(own, &dim)| own == dim as u64);
    if is_prefix || size == 0 {
        let (out, tail) = out.split_at_mut(size);
        numbers.pad.fill(tail);
        return read(out);
    }
    let mut own = vec![0; size];
    read(&mut own)?;
    place(&own, &tensor.shape().to_vec()?, out, dims, numbers.pad);
    Ok(())
}

/// Copies an array of the shape `own` into the corner of one of the shape `dims`, and pads the rest.
pub(super) fn place(source: &[u8], own: &[usize], out: &mut [u8], dims: &[usize], pad: Element) {
    if source.is_empty() || own.get(1..) == dims.get(1..) {
        let (out, tail) = out.split_at_mut(source.len());
        out.copy_from_slice(source);
        return pad.fill(tail);
    }
    let stride = out.len() / dims[0];
    let (out, tail) = out.split_at_mut(own[0] * stride);
    for (line, out) in source.chunks_exact(source.len() / own[0]).zip(out.chunks_exact_mut(stride))
    {
        place(line, &own[1..], out, &dims[1..], pad);
    }
    pad.fill(tail);
}

/// The length of a list, or of a tensor's first axis.
pub(super) fn length(value: Value<'_>) -> Option<usize> {
    match value {
        Value::Tensor(tensor) => tensor.shape().iter().next()?.try_into().ok(),
        _ => value.as_list().map(|list| list.len()),
    }
}

/// Writes the lengths of what lies as deep in `value` as `dims` is long. `out` has that shape, and
/// starts as zeros.
pub(super) fn lengths(value: Value<'_>, dims: &[usize], out: &mut [i64]) -> TaskResult {
    fn of_tensor(shape: &[usize], dims: &[usize], out: &mut [i64]) {
        match dims.split_first() {
            None => out[0] = shape[0] as i64,
            Some((&dim, inner)) => {
                let blocks = out.chunks_exact_mut(out.len() / dim).take(shape[0]);
                blocks.for_each(|out| of_tensor(&shape[1..], inner, out));
            }
        }
    }
    match (value, dims) {
        _ if out.is_empty() => {}
        (_, []) => out[0] = length(value).unwrap_or(0) as i64,
        (Value::Tensor(tensor), _) => of_tensor(&tensor.shape().to_vec()?, dims, out),
        (Value::List(list) | Value::Tuple(list), [dim, inner @ ..]) => {
            for (item, out) in list.iter().zip(out.chunks_exact_mut(out.len() / dim)) {
                lengths(item?, inner, out)?;
            }
        }
        _ => {}
    }
    Ok(())
}
