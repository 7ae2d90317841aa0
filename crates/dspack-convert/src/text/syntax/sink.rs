//! Where a parser sends what it finds.

use dspack::{MAX_DEPTH, OwnedValue};
use dspack_common::{Error, Result};
use dspack_write::Row;

/// One value as a stream of events, with the meanings that [`Row`] gives them. Every sink fails
/// beyond [`MAX_DEPTH`] levels, which bounds the parsers' recursion.
pub(crate) trait Sink {
    fn null(&mut self);
    fn bool(&mut self, value: bool);
    fn int(&mut self, value: i64);
    fn big_int(&mut self, digits: &str) -> Result<()>;
    fn float(&mut self, value: f64);
    fn str(&mut self, value: &str);
    fn raw_text(&mut self, wtf8: &[u8]);
    fn bytes(&mut self, value: &[u8]) -> Result<()>;
    fn begin(&mut self, nest: Nest) -> Result<()>;
    fn end(&mut self) -> Result<()>;
}

#[derive(Clone, Copy)]
pub(crate) enum Nest {
    List,
    Tuple,
    Object,
}

impl Sink for Row {
    #[inline]
    fn null(&mut self) {
        Row::null(self);
    }
    #[inline]
    fn bool(&mut self, value: bool) {
        Row::bool(self, value);
    }
    #[inline(always)]
    fn int(&mut self, value: i64) {
        Row::int(self, value);
    }
    fn big_int(&mut self, digits: &str) -> Result<()> {
        Ok(Row::big_int(self, digits)?)
    }
    #[inline(always)]
    fn float(&mut self, value: f64) {
        Row::float(self, value);
    }
    #[inline(always)]
    fn str(&mut self, value: &str) {
        Row::str(self, value);
    }
    fn raw_text(&mut self, wtf8: &[u8]) {
        Row::raw_text(self, wtf8);
    }
    fn bytes(&mut self, value: &[u8]) -> Result<()> {
        Ok(Row::bytes(self, value)?)
    }
    #[inline]
    fn begin(&mut self, nest: Nest) -> Result<()> {
        Ok(match nest {
            Nest::List => self.begin_list(),
            Nest::Tuple => self.begin_tuple(),
            Nest::Object => self.begin_object(),
        }?)
    }
    #[inline]
    fn end(&mut self) -> Result<()> {
        Ok(Row::end(self)?)
    }
}

pub(super) fn check_depth(depth: usize) -> Result<()> {
    if depth < MAX_DEPTH {
        return Ok(());
    }
    Err(Error::row(format!("values are nested more than {MAX_DEPTH} deep")))
}

/// Keeps nothing, for checking syntax.
#[derive(Default)]
pub(crate) struct Discard {
    depth: usize,
}

impl Sink for Discard {
    fn null(&mut self) {}
    fn bool(&mut self, _: bool) {}
    fn int(&mut self, _: i64) {}
    fn big_int(&mut self, _: &str) -> Result<()> {
        Ok(())
    }
    fn float(&mut self, _: f64) {}
    fn str(&mut self, _: &str) {}
    fn raw_text(&mut self, _: &[u8]) {}
    fn bytes(&mut self, _: &[u8]) -> Result<()> {
        Ok(())
    }
    fn begin(&mut self, _: Nest) -> Result<()> {
        self.depth += 1;
        check_depth(self.depth - 1)
    }
    fn end(&mut self) -> Result<()> {
        self.depth -= 1;
        Ok(())
    }
}

/// Builds the value in memory.
#[derive(Default)]
pub(super) struct Tree {
    values: Vec<OwnedValue>,
    /// For each open container, where its values start.
    open: Vec<(Nest, usize)>,
}

impl Tree {
    pub fn build(parse: impl FnOnce(&mut Self) -> Result<()>) -> Result<OwnedValue> {
        let mut tree = Self::default();
        parse(&mut tree)?;
        Ok(tree.values.pop().expect("a parser that succeeds has sent one value"))
    }
}

impl Sink for Tree {
    fn null(&mut self) {
        self.values.push(OwnedValue::Null);
    }
    fn bool(&mut self, value: bool) {
        self.values.push(OwnedValue::Bool(value));
    }
    fn int(&mut self, value: i64) {
        self.values.push(OwnedValue::Int(value.into()));
    }
    fn big_int(&mut self, digits: &str) -> Result<()> {
        let big = |_| OwnedValue::BigInt(digits.into());
        self.values.push(digits.parse().map_or_else(big, OwnedValue::Int));
        Ok(())
    }
    fn float(&mut self, value: f64) {
        self.values.push(OwnedValue::Float(value));
    }
    fn str(&mut self, value: &str) {
        self.values.push(OwnedValue::Str(value.into()));
    }
    fn raw_text(&mut self, wtf8: &[u8]) {
        match str::from_utf8(wtf8) {
            Ok(text) => self.str(text),
            Err(_) => self.values.push(OwnedValue::RawText(wtf8.into())),
        }
    }
    fn bytes(&mut self, value: &[u8]) -> Result<()> {
        self.values.push(OwnedValue::Bytes(value.into()));
        Ok(())
    }
    fn begin(&mut self, nest: Nest) -> Result<()> {
        check_depth(self.open.len())?;
        self.open.push((nest, self.values.len()));
        Ok(())
    }
    fn end(&mut self) -> Result<()> {
        let (nest, start) = self.open.pop().expect("parsers end only what they began");
        let items = self.values.split_off(start);
        self.values.push(match nest {
            Nest::List => OwnedValue::List(items),
            Nest::Tuple => OwnedValue::Tuple(items),
            Nest::Object => {
                let mut items = items.into_iter();
                OwnedValue::Object(std::iter::from_fn(|| items.next().zip(items.next())).collect())
            }
        });
        Ok(())
    }
}
