//! Two passes over all parts: the first finds the ranges, and the second fills their bins.

use std::collections::HashMap;

use dspack::{DataType, Field, Pack, Result, Value};
use dspack_set::PackSet;

use super::counter::Counter;
use super::measure::{Heap, Measure};
use super::{Column, Distribution};

/// A column of one part.
struct Listed<'a> {
    /// Such as `.annotations[].bbox`; empty for the row.
    path: String,
    /// The path of the struct that it is a field of.
    parent: Option<String>,
    field: Field<'a>,
}

/// The totals over all parts of the columns that have the same path and the same units.
#[derive(Default)]
struct Sum {
    path: String,
    parent: Option<String>,
    types: Vec<String>,
    /// Structs that are never null have nothing to show.
    is_shown: bool,
    bytes: u64,
    slots: u64,
    nulls: u64,
    distributions: Vec<Distribution>,
    counter: Counter<String>,
}

#[derive(Default)]
struct Sums {
    all: Vec<Sum>,
    by_path: HashMap<String, Vec<usize>>,
}

pub(super) fn columns(set: &PackSet, mut progress: impl FnMut(f64)) -> Result<Vec<Column>> {
    let mut sums = Sums::default();
    for is_first in [true, false] {
        for (number, pack) in set.parts().enumerate() {
            let (pack, rows, mut listed) = (pack?, set.rows_of_part(number), Vec::new());
            if rows.is_empty() && !set.is_empty() {
                continue;
            }
            list(pack.schema(), String::new(), None, &mut listed);
            let total: f64 = listed.iter().map(|it| it.field.len() as f64).sum();
            let mut done = 0.0;
            for column in listed {
                let report = |slot: usize| {
                    let row = rows.start as f64 + (done + slot as f64) / total * rows.len() as f64;
                    progress((f64::from(!is_first) + row / set.len().max(1) as f64) / 2.0);
                };
                sums.of(&column).add(&pack, column.field, is_first, report)?;
                done += column.field.len() as f64;
            }
        }
        sums.all.iter_mut().flat_map(|sum| &mut sum.distributions).for_each(Distribution::end_pass);
    }
    Ok(sums.finish())
}

fn inner(field: Field) -> Vec<(String, Field)> {
    let named = field.fields().map(|inner| (format!(".{}", inner.name()), inner));
    let (keys, values) = field.entries().unzip();
    let parts = [("[]", field.items()), ("{key}", keys), ("{}", values), (".*", field.rest())];
    named.chain(parts.into_iter().filter_map(|(mark, part)| Some((mark.into(), part?)))).collect()
}

fn list<'a>(field: Field<'a>, path: String, parent: Option<String>, all: &mut Vec<Listed<'a>>) {
    all.push(Listed { path: path.clone(), parent, field });
    let parent = (field.data_type() == DataType::Struct).then_some(&path);
    for (mark, inner) in inner(field) {
        list(inner, path.clone() + &mark, parent.cloned(), all);
    }
}

impl Sums {
    fn of(&mut self, column: &Listed) -> &mut Sum {
        let Listed { path, parent, field } = column;
        let own: Vec<_> =
            Measure::all_of(*field).iter().map(|it| it.distribution(*field)).collect();
        let clashes = |known: &Distribution| {
            own.iter().any(|it| it.name == known.name && it.unit != known.unit)
        };
        let numbers = self.by_path.entry(path.clone()).or_default();
        let fitting = numbers.iter().find(|&&it| !self.all[it].distributions.iter().any(clashes));
        let number = fitting.copied().unwrap_or_else(|| {
            numbers.push(self.all.len());
            self.all.push(Sum { path: path.clone(), parent: parent.clone(), ..Sum::default() });
            self.all.len() - 1
        });
        let sum = &mut self.all[number];
        for distribution in own {
            if sum.distributions.iter().all(|known| known.name != distribution.name) {
                sum.distributions.push(distribution);
            }
        }
        sum
    }

    fn finish(mut self) -> Vec<Column> {
        // A field that a part lacks is absent in all its slots. A parent comes before its fields.
        for number in 0..self.all.len() {
            let slots_at = |path: &String| {
                self.by_path[path].iter().map(|&it| self.all[it].slots).fold(0, u64::saturating_add)
            };
            let Sum { path, parent, .. } = &self.all[number];
            let absent = parent.as_ref().map_or(0, slots_at).saturating_sub(slots_at(path));
            let sum = &mut self.all[number];
            (sum.slots, sum.nulls) = (sum.slots + absent, sum.nulls + absent);
            sum.is_shown |= absent > 0;
        }
        self.all.into_iter().filter(|sum| sum.is_shown).map(Sum::into_column).collect()
    }
}

impl Sum {
    fn add(
        &mut self,
        pack: &Pack,
        field: Field,
        is_first: bool,
        mut progress: impl FnMut(usize),
    ) -> Result<()> {
        let is_shown = field.data_type() != DataType::Struct || field.is_nullable();
        let is_read = is_shown && field.data_type() != DataType::Unknown;
        let measure_of = |name| Measure::all_of(field).iter().find(|it| it.name() == name);
        let distributions = self.distributions.iter_mut();
        let mut measures: Vec<_> =
            distributions.filter_map(|it| Some((measure_of(it.name)?, it))).collect();
        let (mut counter, mut heap) = (Counter::<&str>::default(), Heap::of(pack));
        for slot in 0..if is_read { field.len() } else { 0 } {
            if slot % (1 << 16) == 0 {
                progress(slot);
            }
            let value = field.value(slot)?;
            for (measure, distribution) in &mut measures {
                measure.take(value, |number| distribution.add(number))?;
            }
            if !is_first {
            } else if let Value::Null = value {
                self.nulls += 1;
            } else {
                counter.add(field, value);
                heap.add(value, field.data_type() == DataType::Any)?;
            }
        }
        if is_first {
            let nested: u64 = inner(field).iter().map(|(_, inner)| inner.stored_size()).sum();
            let bytes = field.stored_size().saturating_sub(nested).saturating_add(heap.bytes);
            self.bytes = self.bytes.saturating_add(bytes);
            self.slots = self.slots.saturating_add(field.len() as u64);
            self.is_shown |= is_shown;
            self.counter.merge(counter);
            let type_name = field.to_string();
            if !self.types.contains(&type_name) {
                self.types.push(type_name);
            }
        }
        Ok(())
    }

    fn into_column(self) -> Column {
        let Self { path, types, bytes, slots, nulls, mut distributions, counter, .. } = self;
        distributions.retain(|distribution| distribution.count + distribution.not_finite > 0);
        let durations = distributions.iter().find(|it| it.name == Measure::Duration.name());
        Column {
            name: path.strip_prefix('.').map_or_else(|| format!("(row){path}"), Into::into),
            type_name: types.join(" | "),
            bytes,
            slots,
            nulls,
            seconds: durations.map(|durations| durations.sum),
            distributions,
            common: counter.finish(),
        }
    }
}
