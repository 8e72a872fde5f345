//! Chooses a decision at run time. Everything here is made from the list in `lib.rs`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::Decision;

macro_rules! define_decision_kind {
    ($($variant:ident => $module:ident::$decision:ident,)*) => {
        /// A decision by name, for where it is only known at run time.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum DecisionKind {
            $(
                #[doc = concat!("The [`", stringify!($module), "`](crate::", stringify!($module), ") decision.")]
                $variant,
            )*
        }

        impl DecisionKind {
            /// Every decision.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Returns the decision's name in the contract, in policies and in commands.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($module),)*
                }
            }
        }
    };
}
crate::all_decisions!(define_decision_kind);

/// Evaluates `$body` with `$D` standing for the [`Decision`] that `$kind` names.
///
/// ```
/// use trimtab_decision::{Decision, DecisionKind, with_decision};
///
/// let kind: DecisionKind = "batch".parse().unwrap();
/// assert_eq!(with_decision!(kind, D => D::SUBJECT_KIND), "BatchRollout");
/// ```
#[macro_export]
macro_rules! with_decision {
    ($kind:expr, $D:ident => $body:expr) => {
        $crate::all_decisions!($crate::match_decision, $kind, $D => $body;)
    };
}

/// Writes the `match` of [`with_decision!`], with one arm for each decision.
#[doc(hidden)]
#[macro_export]
macro_rules! match_decision {
    ($kind:expr, $D:ident => $body:expr; $($variant:ident => $module:ident::$decision:ident,)*) => {
        match $kind {
            $($crate::DecisionKind::$variant => {
                type $D = $crate::$module::$decision;
                $body
            })*
        }
    };
}

impl DecisionKind {
    /// Returns the decision's [`Decision::SUBJECT_KIND`].
    pub fn subject_kind(self) -> &'static str {
        with_decision!(self, D => D::SUBJECT_KIND)
    }

    /// Returns the decision's [`Decision::IS_CLUSTER_WIDE`].
    pub fn is_cluster_wide(self) -> bool {
        with_decision!(self, D => D::IS_CLUSTER_WIDE)
    }

    /// Lists every decision's name for a message or a help text, in the form `a, b or c`.
    pub fn choices() -> String {
        let mut names: Vec<_> = Self::ALL.iter().map(|kind| kind.name()).collect();
        let last = names.pop().unwrap_or_default();
        format!("{} or {last}", names.join(", "))
    }
}

impl fmt::Display for DecisionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The error for a name that belongs to no decision.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a decision; choose {choices}", choices = DecisionKind::choices())]
pub struct UnknownDecision(String);

impl FromStr for DecisionKind {
    type Err = UnknownDecision;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.iter().find(|kind| kind.name() == name);
        found.copied().ok_or_else(|| UnknownDecision(name.into()))
    }
}
