//! What a plugin is asked, what it may answer, and the rules the host holds it to.
//!
//! The types mirror `wit/` field for field. The host and the SDK both use them, so a plugin's
//! native tests meet the same checks as the operator.
//!
//! ```text
//! Request ──plugin──► Answer ──Checked::new──► Checked<D> ──► a controller acts
//!                                   └─► Violation (names the rule)
//! ```

pub mod batch;
#[cfg(feature = "files")]
pub mod cases;
mod check;
pub mod conditions;
#[cfg(feature = "files")]
pub mod document;
pub mod driver;
mod fault;
#[cfg(feature = "generate")]
pub mod generate;
mod json;
mod kind;
mod pairs;
pub mod placement;
pub mod promotion;
mod shared;
pub mod text;
mod timestamp;
pub mod wire;

use std::fmt::Debug;

use serde::{Serialize, de::DeserializeOwned};

pub use check::{Checked, Violation};
pub use fault::{Fault, FaultReason};
pub use json::Json;
pub use kind::{DecisionKind, UnknownDecision};
pub use pairs::Pairs;
pub use shared::{Context, Explanation, Info, Meta};
pub use timestamp::Timestamp;

/// Plain data with a JSON form.
pub trait Message:
    Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<T> Message for T where
    T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

/// Ties a request, an answer and the host's check of that answer together.
pub trait Decision: Clone + Debug + Send + Sync + 'static {
    const KIND: DecisionKind;
    type Request: Message;
    type Answer: Message;

    fn context(request: &Self::Request) -> &Context;
    fn context_mut(request: &mut Self::Request) -> &mut Context;
    fn why(answer: &Self::Answer) -> &Explanation;
    fn why_mut(answer: &mut Self::Answer) -> &mut Explanation;

    /// This decision's own rules. [`Checked::new`] adds the ones that all decisions share.
    fn check(request: &Self::Request, answer: &Self::Answer) -> Result<(), Violation>;

    /// Cuts whatever is legal but too long to publish. Runs after the check.
    fn trim(_answer: &mut Self::Answer) {}
}

/// The part of a [`Decision`] that is the same for each one.
macro_rules! decision_basics {
    ($kind:ident) => {
        const KIND: $crate::DecisionKind = $crate::DecisionKind::$kind;
        type Request = Request;
        type Answer = Answer;

        fn context(request: &Request) -> &$crate::Context {
            &request.context
        }
        fn context_mut(request: &mut Request) -> &mut $crate::Context {
            &mut request.context
        }
        fn why(answer: &Answer) -> &$crate::Explanation {
            &answer.why
        }
        fn why_mut(answer: &mut Answer) -> &mut $crate::Explanation {
            &mut answer.why
        }
    };
}
use decision_basics;
