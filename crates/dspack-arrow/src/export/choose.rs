//! Chooses an export's columns, and for each the first type that holds all its values.

use std::sync::Arc;

use arrow_schema::{DataType as Arrow, Field, FieldRef, TimeUnit};
use dspack::{DataType, ErrorKind, Value};

use super::builder::{Builder, Kind, Plan, Tally};
use super::members::{Others, is_rest};
use super::{Export, Observer, Request};
use crate::plan::{Column, Purpose, has_columns};
use crate::selection::select;
use crate::text::{self, MixedText};
use crate::types::{self, rewrite};

pub(super) fn columns<'a, O: Observer>(
    request: &Request<'a>,
    observer: &O,
) -> Result<Export<'a>, O::Error> {
    let (natural, is_value) = natural(request)?;
    let chooser = Chooser { request, observer, is_value };
    let mut columns = Vec::new();
    for Natural { field, mixed } in natural {
        let column = chooser.column(&field)?;
        // The source's own type, such as a union, may hold strings beside other values.
        if let Some(mixed) = mixed.filter(|_| has_json(&column)) {
            return Err(observer.refusal(&mixed));
        }
        columns.push(column);
    }
    let others = if request.names.is_some() { Others::Ignored } else { Others::Kept };
    Ok(Export::of(request, columns, others, is_value))
}

fn has_json(column: &Builder) -> bool {
    matches!(column.kind, Kind::Json) || column.children.iter().any(has_json)
}

/// A column with the type that the pack alone gives it.
struct Natural {
    field: FieldRef,
    /// Where that type would quote strings, unless the request allows it.
    mixed: Option<MixedText>,
}

/// The columns, and whether the one is the whole row.
fn natural(request: &Request) -> dspack::Result<(Vec<Natural>, bool)> {
    let &Request { pack, names, ref source, .. } = request;
    let source_names: Vec<_> = source.iter().map(|field| field.name().clone()).collect();
    if pack.is_empty() {
        let names = names.unwrap_or(&source_names).iter();
        let fields = names.map(|name| Arc::new(Field::new(name, Arrow::Null, true)));
        return Ok((fields.map(|field| Natural { field, mixed: None }).collect(), false));
    }
    let root = pack.schema();
    // A very long name, or one of very many, has no column in the pack but had one in the source.
    let has_entries = root.rest().is_some() || root.data_type() == DataType::Map;
    let recovered = match names {
        None if has_entries && !source.is_empty() => with_own_columns(request, source_names)?,
        _ => None,
    };
    let names = names.or(recovered.as_deref());
    let mut columns = Vec::new();
    for mut selected in select(pack, names, Purpose::File)? {
        let mixed = match request.json_text {
            true => None,
            false => text::settle(pack, &mut selected, request.rows.clone())?,
        };
        columns.push(Natural { field: selected.column.arrow, mixed });
    }
    Ok((columns, names.is_none() && !has_columns(root)))
}

/// `names` and then the pack's other columns, if those are exactly the fields that rows have.
fn with_own_columns(
    request: &Request,
    mut names: Vec<String>,
) -> dspack::Result<Option<Vec<String>>> {
    let own = request.pack.schema().fields().map(|field| field.name());
    names.extend(own.filter(|name| request.source.find(name).is_none()).map(String::from));
    for row in request.pack.iter() {
        let keys = row?.as_object().into_iter().flatten().map(|entry| Ok(entry?.0));
        let keys: Vec<Value> = keys.collect::<dspack::Result<_>>()?;
        if !keys.iter().map(Value::as_str).eq(names.iter().map(|name| Some(&**name))) {
            return Ok(None);
        }
    }
    Ok(Some(names))
}

struct Chooser<'a, 'p, O> {
    request: &'a Request<'p>,
    observer: &'a O,
    is_value: bool,
}

impl<O: Observer> Chooser<'_, '_, O> {
    fn column(&self, natural: &FieldRef) -> Result<Builder, O::Error> {
        let source = self.request.source.find(natural.name());
        let source = source.filter(|_| !self.is_value && !is_rest(natural)).map(|(_, it)| &**it);
        let source =
            source.into_iter().flat_map(|it| [(it.clone(), false), (unencoded(it), false)]);
        let mut candidates: Vec<_> = source.chain([((**natural).clone(), true)]).collect();
        candidates.dedup();
        let wanted =
            candidates.first().map_or(natural.data_type(), |(it, _)| it.data_type()).clone();
        let mut chosen = None;
        for (field, is_own) in candidates {
            let field = if self.request.for_parquet { for_parquet(&field) } else { Some(field) };
            let Some(field) = field.filter(|_| chosen.is_none()) else { continue };
            let is_certain = is_own && field == **natural || holds_all_of(&field, natural);
            chosen = self.attempt(Arc::new(field), is_own, is_certain)?;
        }
        let chosen = match chosen {
            Some(chosen) => chosen,
            None => self.builder(Column::json(natural.name()).arrow, true)?,
        };
        if *chosen.field.data_type() != wanted {
            self.observer.retyped(natural.name(), &wanted, chosen.field.data_type());
        }
        Ok(chosen)
    }

    fn builder(&self, field: FieldRef, is_own: bool) -> dspack::Result<Builder> {
        let path = [field.name().as_str()].into();
        Builder::new(field, path, Plan { is_own, dictionaries: self.request.dictionaries })
    }

    /// Reads the column's values, but no payload, to see whether they fit. That also completes its
    /// dictionaries, of which an Arrow file has one a field.
    fn attempt(
        &self,
        field: FieldRef,
        is_own: bool,
        is_certain: bool,
    ) -> Result<Option<Builder>, O::Error> {
        let unless_misfit = |error: dspack::Error| match error.kind() {
            ErrorKind::WrongType { .. } => Ok(None),
            _ => Err(error.into()),
        };
        let column = match self.builder(field, is_own) {
            Ok(column) if is_certain || is_rest(&column.field) => return Ok(Some(column)),
            Ok(column) => column,
            Err(error) => return unless_misfit(error),
        };
        let mut trial = Export::of(self.request, vec![column], Others::Ignored, self.is_value);
        loop {
            self.observer.check()?;
            let filled = trial.fill(Tally { is_trial: true, ..Tally::default() }, |_, _| Ok(()));
            trial.root.clear();
            match filled {
                Ok(0) => return Ok(trial.root.children.pop()),
                Ok(_) => {}
                Err(error) => return unless_misfit(error),
            }
        }
    }
}

/// Whether the types alone show that `field` takes every value of the natural column.
fn holds_all_of(field: &Field, natural: &Field) -> bool {
    let holds = match (field.data_type(), natural.data_type()) {
        (Arrow::List(a) | Arrow::LargeList(a), Arrow::List(b)) => holds_all_of(a, b),
        (Arrow::Struct(a), Arrow::Struct(b)) => {
            a.len() == b.len()
                && a.iter().zip(b).all(|(a, b)| a.name() == b.name() && holds_all_of(a, b))
        }
        (a, Arrow::LargeBinary) => return field.is_nullable() && types::is_binary(a),
        (a, Arrow::Utf8 | Arrow::LargeUtf8) => types::is_text(a),
        (a, b) => a == b && !a.is_nested(),
    };
    holds && field.is_nullable() && natural.metadata().is_empty()
}

/// Without dictionaries and runs.
fn unencoded(field: &Field) -> Field {
    rewrite(field, &mut |field| match field.data_type() {
        Arrow::Dictionary(_, values) => {
            unencoded(&field.clone().with_data_type((**values).clone()))
        }
        Arrow::RunEndEncoded(_, values) => (**values).clone().with_name(field.name()),
        _ => field,
    })
}

/// With the nearest types that Parquet has, and that other readers than Arrow's understand.
fn for_parquet(field: &Field) -> Option<Field> {
    let mut is_possible = true;
    let field = rewrite(field, &mut |field| {
        let arrow = match field.data_type() {
            Arrow::Dictionary(_, values)
                if matches!(
                    **values,
                    Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Binary | Arrow::LargeBinary
                ) =>
            {
                return field;
            }
            Arrow::Dictionary(..) | Arrow::RunEndEncoded(..) => {
                let plain = for_parquet(&unencoded(&field));
                is_possible &= plain.is_some();
                return plain.unwrap_or(field);
            }
            Arrow::Timestamp(TimeUnit::Second, zone) => {
                Arrow::Timestamp(TimeUnit::Millisecond, zone.clone())
            }
            Arrow::Time32(TimeUnit::Second) => Arrow::Time32(TimeUnit::Millisecond),
            Arrow::Date64 => Arrow::Date32,
            other => other.clone(),
        };
        is_possible &= match &arrow {
            Arrow::Union(..) | Arrow::Interval(_) => false,
            Arrow::FixedSizeBinary(size) | Arrow::FixedSizeList(_, size) => *size > 0,
            Arrow::Struct(members) => !members.is_empty(),
            Arrow::Decimal32(precision, scale)
            | Arrow::Decimal64(precision, scale)
            | Arrow::Decimal128(precision, scale)
            | Arrow::Decimal256(precision, scale) => {
                u8::try_from(*scale).is_ok_and(|scale| scale <= *precision)
            }
            _ => true,
        };
        field.with_data_type(arrow)
    });
    is_possible.then_some(field)
}
