//! The ways in which a call to a plugin fails.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Violation, text};

/// The closed set of ways a call can fail. Conditions, Events and metrics use these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FaultReason {
    /// The plugin returned an error of its own.
    PluginError,
    /// The plugin crashed, for example with a panic.
    Trap,
    /// The plugin ran more instructions than its limit allows.
    OutOfFuel,
    /// The plugin ran for longer than its limit allows.
    Timeout,
    /// The plugin asked for more memory than its limit allows, or than the host can spare.
    OutOfMemory,
    /// The answer is larger than the host accepts.
    AnswerTooLarge,
    /// The answer broke one of the host's rules, which the message names.
    AnswerRejected,
}

impl fmt::Display for FaultReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A call that gave no usable answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}: {message}")]
pub struct Fault {
    /// The kind of failure.
    pub reason: FaultReason,
    /// The details, for people.
    pub message: String,
}

impl Fault {
    /// Makes a fault. A plugin chooses much of the message, so it is cut to a length that a status
    /// can carry.
    pub fn new(reason: FaultReason, message: impl AsRef<str>) -> Self {
        let message = text::cut(message.as_ref(), text::EXPLANATION_BYTES).into_owned();
        Self { reason, message }
    }
}

impl From<Violation> for Fault {
    fn from(violation: Violation) -> Self {
        Self::new(FaultReason::AnswerRejected, violation.to_string())
    }
}
