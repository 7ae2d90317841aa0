//! Joins the graphs of a batch into one.

use std::iter;

use dspack::{DType, FieldPath, Value};

use super::element::Element;
use super::{Output, Row, Values, block};
use crate::error::{Fault, TaskResult, misfit};
use crate::plan::{Form, Join, NodeCount, Numbers, Shift};
use crate::queue::MemoryBudget;

/// A graph with more nodes is taken for a wrong number, before `batch` is allocated for it.
const MOST_NODES: usize = u32::MAX as usize;

/// The number of nodes in each row's graph.
pub(super) fn node_counts(
    graph: &FieldPath,
    sources: &[NodeCount],
    rows: &[Row<'_>],
    memory: &MemoryBudget<'_>,
) -> TaskResult<Vec<usize>> {
    let mut counts = vec![None; rows.len()];
    for source in sources {
        if counts.iter().all(Option::is_some) {
            break;
        }
        Values::read(rows, source.path(), memory)?.each(|row, value| {
            if counts[row].is_none() && !value.is_null() {
                counts[row] = node_count(source, value)?;
            }
            match counts[row] {
                Some(count) if count > MOST_NODES => misfit(format!("{count} nodes are too many")),
                _ => Ok(()),
            }
        })?;
    }
    let unknown = |row: &Row<'_>| {
        let reason = "its number of nodes is unknown: it has no `num_nodes`, `x` or `edge_index`";
        row.located.blame(Fault::Misfit(reason.to_owned()), graph)
    };
    counts.into_iter().zip(rows).map(|(count, row)| count.ok_or_else(|| unknown(row))).collect()
}

fn node_count(source: &NodeCount, value: Value<'_>) -> TaskResult<Option<usize>> {
    let greatest = |rank| {
        let (form, least, pad) = (Form::Lists, Vec::new(), Element::ZERO);
        let numbers = Numbers { dtype: DType::I64, rank, form, least, pad, missing: None };
        let shape = block::shape(value, &numbers)?;
        let mut elements = vec![0i64; elements_in(&shape)];
        block::fill(value, &numbers, &shape, bytemuck::cast_slice_mut(&mut elements))?;
        Ok::<_, Fault>(elements.into_iter().max())
    };
    let count = match source {
        NodeCount::Length(_) => return Ok(block::length(value)),
        NodeCount::Stated(_) => greatest(0)?.unwrap_or(0),
        NodeCount::GreatestIndex(_) => greatest(2)?.map_or(0, |it| it.saturating_add(1).max(0)),
    };
    count.try_into().map(Some).or_else(|_| misfit(format!("{count} is not a number of nodes")))
}

/// An empty shape's other axes may be too long to multiply.
fn elements_in(shape: &[usize]) -> usize {
    shape.iter().fold(1, |product, &dim| product.saturating_mul(dim))
}

pub(super) fn total(counts: &[usize]) -> usize {
    counts.iter().fold(0, |total, &count| total.saturating_add(count))
}

/// Adds the graph that each item belongs to, and where each graph's items start.
pub(super) fn membership(counts: &[usize], out: &mut Output<'_>) -> TaskResult {
    let graphs = (0i64..).zip(counts).flat_map(|(graph, &count)| iter::repeat_n(graph, count));
    out.numbers(vec![total(counts)], graphs)?;
    let ends = counts.iter().scan(0, |end, &count| {
        *end += count as i64;
        Some(*end)
    });
    out.numbers(vec![counts.len() + 1], iter::once(0).chain(ends))
}

pub(super) fn join(
    values: &Values<'_>,
    join: &Join,
    nodes: &[usize],
    out: &mut Output<'_>,
) -> TaskResult {
    let Join { numbers, axis, .. } = join;
    let (shapes, mut shape) = shapes(values, join)?;
    let counts: Vec<usize> = shapes.iter().map(|it| it.get(*axis).copied().unwrap_or(1)).collect();
    shape[*axis] = total(&counts);
    let lines = elements_in(&shape[..*axis]);
    let mut array = out.memory.array(numbers.dtype, shape)?;

    // Each graph fills a stretch of every line. Joined on the first axis, there is one line.
    let (bytes, mut own) = (array.as_bytes_mut(), Vec::new());
    let (line_size, mut start, mut shift) = (bytes.len() / lines.max(1), 0, 0);
    values.each(|row, value| {
        let size = elements_in(&shapes[row]) * numbers.dtype.width();
        let stretch = size / lines.max(1);
        let block = match lines {
            1 => &mut bytes[start..][..size],
            _ => {
                own.resize(size, 0);
                &mut own[..]
            }
        };
        block::fill(value, numbers, &shapes[row], block)?;
        shift = shifted(block, join.shift, shift, nodes[row])?;
        if lines > 1 && size > 0 {
            for (part, line) in own.chunks_exact(stretch).zip(bytes.chunks_exact_mut(line_size)) {
                line[start..][..stretch].copy_from_slice(part);
            }
        }
        start += stretch;
        Ok(())
    })?;
    out.push(array);
    if join.is_followed { membership(&counts, out) } else { Ok(()) }
}

/// Each row's shape, and one that agrees with them off the axis on which they are joined.
fn shapes(values: &Values<'_>, join: &Join) -> TaskResult<(Vec<Vec<usize>>, Vec<usize>)> {
    let (mut shapes, mut first) = (Vec::with_capacity(values.len()), None::<Vec<usize>>);
    let mut if_empty = join.numbers.least.clone();
    values.each(|_, value| {
        let shape = block::shape(value, &join.numbers)?;
        if shape.get(join.axis) == Some(&0) {
            if_empty.iter_mut().zip(&shape).for_each(|(most, &dim)| *most = dim.max(*most));
        } else {
            let first = first.get_or_insert_with(|| shape.clone());
            if (0..shape.len()).any(|axis| axis != join.axis && shape[axis] != first[axis]) {
                return misfit(format!(
                    "its shape {shape:?} cannot be joined on axis {} to the batch's first, {first:?}",
                    join.axis
                ));
            }
        }
        shapes.push(shape);
        Ok(())
    })?;
    let mut shape = first.unwrap_or(if_empty);
    shape.resize(shape.len().max(1), 0);
    Ok((shapes, shape))
}

/// Adds `shift` to the int64 elements of one graph, and returns the next graph's shift.
fn shifted(block: &mut [u8], kind: Shift, shift: i64, nodes: usize) -> TaskResult<i64> {
    if kind == Shift::Nothing {
        return Ok(0);
    }
    let mut next = if kind == Shift::Greatest { shift } else { shift.saturating_add(nodes as i64) };
    for bytes in block.as_chunks_mut().0 {
        let index = i64::from_le_bytes(*bytes);
        if kind == Shift::OwnNodes && !(0..nodes as i64).contains(&index) {
            return misfit(format!("it has the index {index}, in a graph of {nodes} nodes"));
        }
        let Some(moved) = index.checked_add(shift) else {
            return misfit(format!("{index} does not fit int64 once it is shifted"));
        };
        *bytes = moved.to_le_bytes();
        if kind == Shift::Greatest {
            next = next.max(moved.saturating_add(1));
        }
    }
    Ok(next)
}
