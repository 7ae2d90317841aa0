//! Counts a block a column at a time, with the result that its rows would give.

use super::{Context, Node, Objects, Summary, Texts};
use crate::columns::{Block, Kind, TextRun};
use crate::strings::Distinct;

impl Summary {
    /// For the first count of the rows, in which no object is closed.
    pub(crate) fn observe_block(&mut self, rows: &Block<'_>, ticket: u64) {
        if !self.has_overflowed() {
            self.context.clock.0 = ticket;
            self.context.distinct_limit = self.distinct_limit();
            self.root.observe_block(rows, &mut self.context);
        }
    }
}

impl Node {
    pub(crate) fn observe_block(&mut self, block: &Block<'_>, context: &mut Context) {
        let count = block.count as u64;
        self.values += count;
        self.tagged_bytes += block.tagged_bytes;
        match &block.kind {
            Kind::Null => {}
            Kind::Bools(_) => self.bools += count,
            Kind::Numbers(numbers) => self.numbers.observe_run(count, numbers),
            Kind::Texts(texts) => self.texts.observe_run(block.count, texts, context),
            Kind::Lists(_, items) if self.lists.is_some() || context.admit(1) => {
                let lists = self.lists.get_or_insert_default();
                lists.count += count;
                lists.item_count += items.slots() as u64;
                lists.items.observe_block(items, context);
            }
            Kind::Lists(..) => {}
            Kind::Structs(fields) => {
                self.objects.get_or_insert_default().observe_block(count, fields, context);
            }
        }
    }
}

impl Texts {
    fn observe_run(&mut self, count: usize, texts: &TextRun<'_>, context: &Context) {
        self.count += count as u64;
        let mut uses = vec![0u64; if texts.codes.is_empty() { 0 } else { texts.ends.0.len() }];
        (0..texts.codes.len()).for_each(|at| uses[texts.code(at)] += 1);
        self.bytes += match texts.codes {
            [] => texts.text.len() as u64,
            _ => uses.iter().enumerate().map(|(at, it)| it * texts.entry(at).len() as u64).sum(),
        };
        if let Distinct::Few(strings) = &self.distinct {
            strings.prefetch(texts.ends.0.len());
        }
        for at in (0..texts.ends.0.len()).filter(|&at| uses.get(at) != Some(&0)) {
            if matches!(self.distinct, Distinct::Many) {
                break;
            }
            self.distinct.insert(texts.entry(at), context.distinct_limit);
        }
    }
}

impl Objects {
    fn observe_block(&mut self, count: u64, fields: &[(&[u8], Block<'_>)], context: &mut Context) {
        self.count += count;
        self.entry_count += count * fields.len() as u64;
        self.most_entries = self.most_entries.max(fields.len() as u64);
        let mut shape = Vec::with_capacity(2 * fields.len());
        for (guess, (name, block)) in fields.iter().enumerate() {
            // With no room for a field the summary has overflowed, and is made again from the rows.
            let Some(id) = self.id_of(name, guess, context) else { return };
            shape.extend((id as u16).to_le_bytes());
            self.fields[id].count(count, context).observe_block(block, context);
        }
        self.add_shape(&shape, context);
    }
}
