use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A decision by name, for where it is only known at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DecisionKind {
    Promotion,
    Batch,
    Driver,
    Conditions,
    Placement,
}

impl DecisionKind {
    pub const ALL: &[Self] =
        &[Self::Promotion, Self::Batch, Self::Driver, Self::Conditions, Self::Placement];

    pub fn name(self) -> &'static str {
        match self {
            Self::Promotion => "promotion",
            Self::Batch => "batch",
            Self::Driver => "driver",
            Self::Conditions => "conditions",
            Self::Placement => "placement",
        }
    }
}

/// Evaluates `$body` with `$D` standing for the [`Decision`](crate::Decision) that `$kind` names.
#[macro_export]
macro_rules! with_decision {
    ($kind:expr, $D:ident => $body:expr) => {
        match $kind {
            $crate::DecisionKind::Promotion => {
                type $D = $crate::promotion::Promotion;
                $body
            }
            $crate::DecisionKind::Batch => {
                type $D = $crate::batch::Batch;
                $body
            }
            $crate::DecisionKind::Driver => {
                type $D = $crate::driver::DriverStart;
                $body
            }
            $crate::DecisionKind::Conditions => {
                type $D = $crate::conditions::Conditions;
                $body
            }
            $crate::DecisionKind::Placement => {
                type $D = $crate::placement::StandbyPlacement;
                $body
            }
        }
    };
}

impl fmt::Display for DecisionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a decision; choose promotion, batch, driver, conditions or placement")]
pub struct UnknownDecision(String);

impl FromStr for DecisionKind {
    type Err = UnknownDecision;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.iter().find(|kind| kind.name() == name);
        found.copied().ok_or_else(|| UnknownDecision(name.into()))
    }
}
