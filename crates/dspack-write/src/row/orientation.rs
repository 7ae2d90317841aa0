//! Keeps a picture as stored where its row states a size that fits only that orientation, since the
//! row's boxes and masks were then made on the stored picture.

use dspack::Scalar;
use dspack::format::{Annotation, Token};

use super::Row;
use crate::tape::{self, CONTAINER_HEAD};

/// Whether these attributes are of a picture whose sides are swapped when it is turned upright.
pub(super) fn is_transposed(attributes: &[(&str, i64)]) -> bool {
    matches!(attributes, [("height", _), ("orientation", 5..=8), ("width", _)])
}

impl Row {
    /// Gives each such picture in this finished row the stated size, and the orientation 1.
    #[cold]
    pub(crate) fn keep_stated_size(&mut self) {
        let (Some(height), Some(width)) = (self.side("height"), self.side("width")) else { return };
        let is_overruled = |annotation: Annotation<'_>| {
            let found: Vec<_> = annotation.attributes().collect();
            is_transposed(&found) && height != width && (found[0].1, found[2].1) == (width, height)
        };
        let mut as_stored = Vec::new();
        tape::put_attributes(
            &mut as_stored,
            &[("height", height), ("orientation", 1), ("width", width)],
        );
        let mut at = self.start;
        while at < self.tape.len() {
            let item = tape::item(&self.tape[at..]);
            let end = at + item.encoded.len();
            at = match item.token {
                Token::List(_) | Token::Tuple(_) | Token::Object(_) => at + CONTAINER_HEAD,
                Token::Annotated(annotation, value) if is_overruled(annotation) => {
                    let attributes = end - value.len() - as_stored.len()..end - value.len();
                    self.tape[attributes].copy_from_slice(&as_stored);
                    end
                }
                _ => end,
            };
        }
    }

    /// Annotation tools write a side as an integer, a float or text.
    fn side(&self, name: &str) -> Option<i64> {
        let token = tape::find(tape::item(&self.tape[self.start..]), &[name.to_owned()])?.token;
        match (token, token.scalar()) {
            (_, Some(Scalar::Int(side))) => side.try_into().ok(),
            (_, Some(Scalar::Float(side))) => (side.fract() == 0.0).then_some(side as i64),
            (Token::Str(text), _) => str::from_utf8(text).ok()?.parse().ok(),
            _ => None,
        }
    }
}
