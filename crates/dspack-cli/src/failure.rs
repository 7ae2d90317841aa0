//! Turning any error into a message and an exit status.

use std::io;

use crate::terminal::say;

const BAD_DATA: u8 = 1;
pub(crate) const BAD_USAGE: u8 = 2;

pub(crate) type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// Why a command stopped early. With status 0 there is nothing to say.
#[derive(Debug)]
pub(crate) struct Failure {
    status: u8,
    message: String,
    hint: Option<String>,
}

impl Failure {
    pub fn data(message: impl ToString) -> Self {
        Self { status: BAD_DATA, message: message.to_string(), hint: None }
    }

    pub fn usage(message: impl ToString) -> Self {
        Self { status: BAD_USAGE, ..Self::data(message) }
    }

    /// The status is the one that a shell gives a process that this signal killed.
    pub fn interrupted(signal: u8) -> Self {
        Self { status: 128 + signal, ..Self::data("interrupted; nothing was written") }
    }

    pub fn saying(self, message: impl ToString) -> Self {
        Self { message: message.to_string(), ..self }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn report(self) -> u8 {
        if self.status != 0 {
            say(format!("error: {}", self.message));
        }
        if let Some(hint) = self.hint {
            say(format!("hint: {hint}"));
        }
        self.status
    }
}

/// Commands do no I/O of their own except on standard output.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let failure = Self::data(format!("cannot write to standard output: {error}"));
        if error.kind() == io::ErrorKind::BrokenPipe {
            Self { status: 0, ..failure }
        } else {
            failure
        }
    }
}

impl From<dspack::Error> for Failure {
    fn from(error: dspack::Error) -> Self {
        Self { hint: dspack_common::hint(&error).map(Into::into), ..Self::data(error) }
    }
}

impl From<dspack_convert::Error> for Failure {
    fn from(error: dspack_convert::Error) -> Self {
        let is_usage = error.kind() == dspack_convert::ErrorKind::Usage;
        Self {
            status: if is_usage { BAD_USAGE } else { BAD_DATA },
            message: error.to_string(),
            hint: error.hint().map(Into::into),
        }
    }
}
