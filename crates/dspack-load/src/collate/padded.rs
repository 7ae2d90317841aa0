//! Stacks numbers, padded to the batch's greatest length on each axis.

use dspack::DType;

use super::{Output, Values, block, block_of};
use crate::error::TaskResult;
use crate::plan::{Form, Numbers};

pub(super) fn collate(values: &Values<'_>, numbers: &Numbers, out: &mut Output<'_>) -> TaskResult {
    let (rows, mut dims) = (values.len(), numbers.least.clone());
    values.each(|_, value| block::measure(value, numbers, &mut dims).map(drop))?;
    let with_rows = |dims: &[usize]| [&[rows], dims].concat();

    let mut array = out.memory.array(numbers.dtype, with_rows(&dims))?;
    let bytes = array.as_bytes_mut();
    values.each(|row, value| block::fill(value, numbers, &dims, block_of(bytes, rows, row)))?;
    out.push(array);

    let ragged_axes = match numbers.form {
        Form::Fixed => 0,
        Form::Tensors => numbers.rank.min(1),
        Form::Lists => numbers.rank,
    };
    for outer in (0..ragged_axes).map(|axis| &dims[..axis]) {
        let mut array = out.memory.array(DType::I64, with_rows(outer))?;
        let lengths: &mut [i64] = bytemuck::cast_slice_mut(array.as_bytes_mut());
        lengths.fill(0);
        values.each(|row, value| block::lengths(value, outer, block_of(lengths, rows, row)))?;
        out.push(array);
    }
    if numbers.form == Form::Tensors && numbers.rank > 1 {
        let mut sizes = Vec::new();
        values.each(|_, value| {
            sizes.extend(block::shape(value, numbers)?);
            Ok(())
        })?;
        out.numbers(vec![rows, numbers.rank], sizes.into_iter().map(|size| size as i64))?;
    }
    Ok(())
}
