//! Decides which objects have keys that are data, and counts the rows again with those closed.
//!
//! A field cannot be folded into its object's rest after the fact, as the sizes of the buffers would
//! no longer be exact. Counting again costs a fast pass over the spill for each level of such maps,
//! and nothing where there are none.

use super::{Lists, MAX_NODES, Node, Objects, Rest, Summary};
use crate::pins::Named;
use crate::spill::Spill;
use crate::tape::for_each_row;
use crate::turns::Turns;
use crate::{Progress, Result};

/// A field is rare if fewer than one slot in this many has it. Its column would be mostly nulls.
const RARITY: u64 = 32;
/// An object's keys are data if it has more rare fields than this, or if they would take four times
/// as many columns. Rows are given more room, as their fields are what users select. But no object
/// gets more columns than this for fields that are rarer by that factor again.
const RARE_FIELDS: usize = 32;
const RARE_FIELDS_OF_ROWS: usize = 128;
/// Among too few objects nothing is rare, and this many fields decide instead.
const MANY_FIELDS: usize = 256;
/// After this many counts, what is left is accepted, or the whole row becomes `any`.
const MAX_ROUNDS: usize = 12;

/// Gives a complete summary in which no object is left to close.
pub(crate) fn settle(
    mut summary: Summary,
    rows: u64,
    named: &Named,
    spill: &Spill,
    threads: usize,
    progress: &Progress,
) -> Result<Summary> {
    let mut template = Summary::default();
    for round in 1.. {
        let is_forced = summary.has_overflowed();
        let mut slots = rows;
        if is_forced {
            // Where a thread gave up depends on its jobs. Where a single reader does, does not.
            (summary, slots) = count_until_full(template, spill)?;
        }
        let mut closer = Closer { is_forced, closed: 0 };
        let mut root = closer.node(&summary.root, slots, Some(named), true);
        match (is_forced, round >= MAX_ROUNDS) {
            (false, is_last) if is_last || closer.closed == 0 => break,
            (true, true) => root = Node { is_opaque: true, ..Node::default() },
            (true, false) if closer.closed == 0 || root.descendants() > MAX_NODES / 2 => {
                let depth = affordable_depth(&root);
                cut(&mut root, depth);
            }
            _ => {}
        }
        template = Summary::with_root(root);
        summary = count(&template, spill, threads, progress)?;
    }
    Ok(summary)
}

fn count(
    template: &Summary,
    spill: &Spill,
    threads: usize,
    progress: &Progress,
) -> Result<Summary> {
    let mut workers = vec![(template.clone(), Vec::new()); threads];
    let observe = |(summary, buffer): &mut (Summary, Vec<u8>), ticket, chunk| {
        if !summary.has_overflowed() {
            for_each_row(spill.read(chunk, buffer)?, |row| {
                summary.observe(row, ticket, true);
                Ok(())
            })?;
        }
        progress.check()
    };
    Turns::default().run(&mut workers, spill.chunks(), observe, |_, ()| Ok(()))?;
    let mut merged = template.clone();
    workers.into_iter().for_each(|(summary, _)| merged.merge(summary));
    Ok(merged)
}

/// Counts rows from the first until the summary overflows. Gives it, and how many rows that took.
fn count_until_full(mut summary: Summary, spill: &Spill) -> Result<(Summary, u64)> {
    let (mut buffer, mut rows) = (Vec::new(), 0);
    for chunk in spill.chunks() {
        for_each_row(spill.read(chunk?, &mut buffer)?, |row| {
            rows += u64::from(!summary.has_overflowed());
            summary.observe(row, 0, true);
            Ok(())
        })?;
        if summary.has_overflowed() {
            break;
        }
    }
    Ok((summary, rows))
}

/// Copies a summary's tree without its counts, and closes the objects whose keys are data.
struct Closer {
    /// The summary overflowed, so even fields that every row has may have to go.
    is_forced: bool,
    closed: usize,
}

impl Closer {
    fn node(&mut self, node: &Node, slots: u64, named: Option<&Named>, is_row: bool) -> Node {
        let lists = node.lists.as_ref().map(|lists| {
            let items = self.node(&lists.items, lists.item_count, named, false);
            Box::new(Lists { items, ..Lists::default() })
        });
        let objects =
            node.objects.as_ref().map(|it| Box::new(self.objects(it, slots, named, is_row)));
        Node { lists, objects, is_opaque: node.is_opaque, ..Node::default() }
    }

    fn objects(
        &mut self,
        objects: &Objects,
        slots: u64,
        named: Option<&Named>,
        is_row: bool,
    ) -> Objects {
        let named = |id| named?.child(objects.names.get(id));
        let least_present = self.least_present(objects, slots, is_row);
        let mut copy = Objects::default();
        copy.is_closed = objects.is_closed || least_present.is_some();
        self.closed += usize::from(least_present.is_some());
        for id in objects.ids_in_order() {
            let field = &objects.fields[id];
            // The fields that options name keep their columns.
            if least_present.is_none_or(|least| field.present >= least) || named(id).is_some() {
                copy.push_field(
                    objects.names.get(id),
                    self.node(&field.node, slots, named(id), false),
                );
            }
        }
        copy.rest = objects.rest.as_ref().map(|rest| {
            let mut copy = |node| self.node(node, rest.entry_count, None, false);
            Box::new(Rest { entry_count: 0, keys: copy(&rest.keys), values: copy(&rest.values) })
        });
        copy
    }

    /// If the object is to be closed, how often a field must be present to stay one.
    fn least_present(&self, objects: &Objects, slots: u64, is_row: bool) -> Option<u64> {
        const NO_FIELD_STAYS: u64 = u64::MAX;
        let common = slots.div_ceil(RARITY);
        let rare = || objects.fields.iter().filter(|field| field.present < common);
        let (rare_count, limit) =
            (rare().count(), if is_row { RARE_FIELDS_OF_ROWS } else { RARE_FIELDS });
        let columns_rarer_than = |rarity: u64| -> usize {
            let fields = rare().filter(|field| field.present < slots.div_ceil(rarity));
            fields.map(|field| 1 + field.node.descendants()).sum()
        };
        if objects.is_closed {
            None
        } else if rare_count > limit
            || columns_rarer_than(RARITY) > limit * 4
            || columns_rarer_than(RARITY * RARITY) > RARE_FIELDS
        {
            // Counts of words are a map, even if some words are in every one.
            let is_mostly_rare =
                rare().map(|field| field.present).sum::<u64>() * 2 > objects.entry_count;
            Some(if is_mostly_rare && !is_row { NO_FIELD_STAYS } else { common })
        } else {
            let is_undecided =
                !is_row && objects.count <= RARITY && objects.fields.len() > MANY_FIELDS;
            let is_too_wide = self.is_forced && objects.fields.len() > MAX_NODES / 16;
            (is_undecided || is_too_wide).then_some(NO_FIELD_STAYS)
        }
    }
}

/// The greatest depth down to which the tree has at most half the nodes that are allowed.
fn affordable_depth(root: &Node) -> usize {
    let (mut level, mut nodes, mut depth) = (vec![root], 0, 0);
    loop {
        level = level.into_iter().flat_map(Node::children).collect();
        nodes += level.len();
        if level.is_empty() || nodes > MAX_NODES / 2 {
            return depth;
        }
        depth += 1;
    }
}

/// Makes the nodes at `depth` opaque: for trees, whose paths never end.
fn cut(node: &mut Node, depth: usize) {
    let Some(depth) = depth.checked_sub(1) else {
        *node = Node { is_opaque: true, ..Node::default() };
        return;
    };
    node.lists.iter_mut().for_each(|lists| cut(&mut lists.items, depth));
    if let Some(objects) = &mut node.objects {
        let rest = objects.rest.iter_mut().flat_map(|rest| [&mut rest.keys, &mut rest.values]);
        objects.fields.iter_mut().map(|it| &mut it.node).chain(rest).for_each(|it| cut(it, depth));
    }
}
