//! Following a JSON Pointer through a streamed document, and keeping what lies beside the way.

use dspack::FieldPath;
use dspack_common::{Error, Result};

use super::siblings::{MAX_METADATA_BYTES, Siblings};
use crate::io::Input;
use crate::text::Chunk;
use crate::text::syntax::{Container, Dialect, Items, Splitter};

/// How many of the names that exist an error lists.
const NAMES_SHOWN: usize = 12;

pub(super) struct Document {
    splitter: Splitter<'static>,
    pointer: Vec<String>,
    /// The containers that the pointer has led into, outermost first.
    way: Vec<Container>,
    /// `None` if the pointer leads to a scalar.
    rows: Option<Container>,
    scalar_was_read: bool,
}

impl Document {
    /// Reads up to the first row.
    pub fn open(input: &Input, pointer: &FieldPath, siblings: &Siblings) -> Result<Self> {
        let mut document = Self {
            splitter: Splitter::new(input.text()?, Dialect::Json),
            pointer: pointer.segments().to_vec(),
            way: Vec::new(),
            rows: None,
            scalar_was_read: false,
        };
        document.descend(siblings).map_err(|error| input.blame(error))?;
        Ok(document)
    }

    pub fn is_object(&self) -> bool {
        self.rows.as_ref().is_some_and(Container::is_object)
    }

    /// After the last rows, reads and checks the rest of the document.
    pub fn next_items(&mut self, len: usize, siblings: &Siblings) -> Result<Option<Items>> {
        let items = match &mut self.rows {
            Some(rows) => self.splitter.next_items(rows, len)?,
            None if std::mem::replace(&mut self.scalar_was_read, true) => None,
            None => Some(Items::one(self.scalar()?)),
        };
        if items.is_none() {
            self.ascend(siblings)?;
        }
        Ok(items)
    }

    /// A fault here is not one row's: a comment before a list looks like a bad scalar.
    fn scalar(&mut self) -> Result<Chunk> {
        if !self.splitter.peek()?.is_some_and(|first| b"\"-0123456789tfnNI".contains(&first)) {
            return Err(self.splitter.fault("invalid JSON: expected a value"));
        }
        self.splitter.lone_row()
    }

    fn descend(&mut self, siblings: &Siblings) -> Result<()> {
        if self.splitter.peek()?.is_none() {
            return Err(Error::data("there is no JSON value in it").ending_the_input());
        }
        while self.way.len() < self.pointer.len() {
            let (depth, mut passed) = (self.way.len(), Vec::new());
            let Some(mut container) = self.splitter.enter()? else {
                return Err(self.not_found(depth, "the value before it has no parts".into()));
            };
            if !self.seek(&mut container, siblings, &mut passed)? {
                let there = match container.is_object() {
                    true => format!("the names there are {}", passed.join(", ")),
                    false => format!("the list there has {} items", container.count),
                };
                return Err(self.not_found(depth, there));
            }
            self.way.push(container);
        }
        self.rows = self.splitter.enter()?;
        Ok(())
    }

    fn ascend(&mut self, siblings: &Siblings) -> Result<()> {
        while let Some(mut container) = self.way.pop() {
            if self.seek(&mut container, siblings, &mut Vec::new())? {
                let name = &self.pointer[self.way.len()];
                return Err(self.splitter.fault(&format!("the pointer's `{name}` occurs twice")));
            }
        }
        self.splitter.expect_end()
    }

    /// Goes to the item that the pointer names in `container`, or else to its end.
    fn seek(
        &mut self,
        container: &mut Container,
        siblings: &Siblings,
        passed: &mut Vec<String>,
    ) -> Result<bool> {
        let depth = self.way.len();
        while self.splitter.step(container)? {
            let name = match container.is_object() {
                true => self.splitter.name()?,
                false => (container.count - 1).to_string(),
            };
            if name == self.pointer[depth] {
                return Ok(true);
            }
            match passed.len() {
                ..NAMES_SHOWN => passed.push(format!("`{name}`")),
                NAMES_SHOWN => passed.push("and more".into()),
                _ => {}
            }
            let value = self.splitter.checked_value(MAX_METADATA_BYTES)?;
            let name = match depth {
                0 => name,
                _ => FieldPath::from([&self.pointer[..depth], &[name]].concat()).to_string(),
            };
            siblings.keep(name, value);
        }
        Ok(false)
    }

    fn not_found(&self, depth: usize, there: String) -> Error {
        Error::data(format!("`--json-pointer` finds no `{}`", self.pointer[depth])).with_hint(there)
    }
}
