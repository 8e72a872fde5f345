//! The host's checks, which stand between a plugin's answer and anything that acts on it.

use std::ops::Deref;

use crate::{Decision, Explanation, Timestamp, text};

/// A rule of the host that an answer broke.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("rule {rule}: {detail}")]
pub struct Violation {
    /// The rule's name as the documentation lists it, such as `targets-never-fall`.
    pub rule: &'static str,
    /// How the answer broke the rule.
    pub detail: String,
}

/// Returns a [`Violation`] of `$rule` from the calling function unless `$holds`.
macro_rules! require {
    ($holds:expr, $rule:literal, $($detail:tt)+) => {
        if !$holds {
            return Err($crate::Violation { rule: $rule, detail: format!($($detail)+) });
        }
    };
}
pub(crate) use require;

/// An answer that passed the host's checks. Controllers act on nothing else.
#[derive(Clone, Debug)]
pub struct Checked<D: Decision>(D::Answer);

impl<D: Decision> Checked<D> {
    /// Checks `answer` against the rules of `D` and those that all decisions share.
    ///
    /// A message that is too long is cut, and is no violation.
    pub fn new(request: &D::Request, mut answer: D::Answer) -> Result<Self, Violation> {
        D::check(request, &answer)?;
        check_explanation(D::context(request).now, D::why(&answer))?;
        let why = D::why_mut(&mut answer);
        why.message = text::cut(&why.message, text::EXPLANATION_BYTES).into_owned();
        D::trim(&mut answer);
        Ok(Self(answer))
    }

    /// Returns the answer, with any long messages cut.
    pub fn into_answer(self) -> D::Answer {
        self.0
    }
}

impl<D: Decision> Deref for Checked<D> {
    type Target = D::Answer;

    fn deref(&self) -> &D::Answer {
        &self.0
    }
}

fn check_explanation(now: Timestamp, why: &Explanation) -> Result<(), Violation> {
    require!(
        why.reason.is_empty() || text::is_reason(&why.reason),
        "legal-reason",
        "{:?} cannot be a condition's reason; write it in CamelCase",
        why.reason
    );
    if let Some(recheck) = why.recheck_at {
        require!(
            recheck > now && recheck.on_calendar().is_some(),
            "recheck-in-future",
            "recheck-at is {recheck}, and must be after {now} and before the year 10000"
        );
    }
    Ok(())
}
