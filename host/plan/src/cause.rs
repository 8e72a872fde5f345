//! Why an object is in its state, as users read it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use trimtab_api::Reason;
use trimtab_decision::{Explanation, Fault, FaultReason, text};

/// A reason and a message, as a condition or an Event carries them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Cause {
    pub reason: Reason,
    pub message: String,
}

impl Cause {
    /// The message is made printable and cut short, because kubectl prints it as it is.
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        let message = text::printable(message.as_ref());
        let message = text::cut(&message, 2 * text::EXPLANATION_BYTES).into_owned();
        Self { reason, message }
    }

    /// What a stored condition says.
    pub fn of_condition(condition: &Condition) -> Self {
        Self::new(condition.reason.as_str().into(), &condition.message)
    }

    /// A plugin's explanation, with the reason `otherwise` if the plugin gave none.
    pub fn from_plugin(why: &Explanation, otherwise: Reason) -> Self {
        let reason = if why.reason.is_empty() { otherwise } else { why.reason.as_str().into() };
        Self::new(reason, &why.message)
    }
}

impl From<Fault> for Cause {
    fn from(fault: Fault) -> Self {
        Self::new(fault_reason(fault.reason), fault.message)
    }
}

/// The reason that a status gives for a call that faulted.
pub fn fault_reason(fault: FaultReason) -> Reason {
    match fault {
        FaultReason::PluginError => Reason::PluginError,
        FaultReason::Trap => Reason::Trap,
        FaultReason::OutOfFuel => Reason::OutOfFuel,
        FaultReason::Timeout => Reason::Timeout,
        FaultReason::OutOfMemory => Reason::OutOfMemory,
        FaultReason::AnswerTooLarge => Reason::AnswerTooLarge,
        FaultReason::AnswerRejected => Reason::AnswerRejected,
    }
}
