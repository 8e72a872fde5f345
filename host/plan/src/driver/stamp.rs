//! What an entry's `applied` says. It is one text so that a CRD of any release stores it whole.

use std::fmt;

use trimtab_api::driver::Installed;

/// The record of what the host last did with an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stamp {
    Applied {
        /// The [`crate::fingerprint::Recipe::stamp`] of the manifest and the object.
        digests: String,
        extras: Extras,
    },
    /// A Job, or a hook's pod, has been started from the manifest with the digest `version`.
    Run { version: String, state: RunState },
}

/// What is known of the fields that an object has beyond its manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extras {
    /// A release that left hand edits in place has applied it, and nobody has looked since.
    Unexamined,
    /// It has none, but kubectl or an earlier installer still shares its fields.
    Shared,
    /// It has hand edits, which stay while the manifests have this digest.
    Tolerated(String),
    /// It has only those of other controllers.
    None,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunState {
    Started,
    /// It has succeeded, or nobody needs to know.
    Done,
    /// It is not run again while the driver's [`super::RETRY`] annotation has this digest.
    Failed(String),
}

impl Stamp {
    pub fn of(entry: &Installed) -> Option<Self> {
        let applied = |digests: &str, extras| Self::Applied { digests: digests.into(), extras };
        let run = |version: &str, state| Self::Run { version: version.into(), state };
        Some(match *entry.applied.as_ref()?.split(' ').collect::<Vec<_>>() {
            ["run", version, "started"] => run(version, RunState::Started),
            ["run", version, "done"] => run(version, RunState::Done),
            ["run", version, "failed", retry] => run(version, RunState::Failed(retry.into())),
            [digests] => applied(digests, Extras::Unexamined),
            [digests, "shared"] => applied(digests, Extras::Shared),
            [digests, "edited", all] => applied(digests, Extras::Tolerated(all.into())),
            [digests, "exact"] => applied(digests, Extras::None),
            _ => return None,
        })
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Applied { digests, extras } => match extras {
                Extras::Unexamined => write!(f, "{digests}"),
                Extras::Shared => write!(f, "{digests} shared"),
                Extras::Tolerated(all) => write!(f, "{digests} edited {all}"),
                Extras::None => write!(f, "{digests} exact"),
            },
            Self::Run { version, state } => match state {
                RunState::Started => write!(f, "run {version} started"),
                RunState::Done => write!(f, "run {version} done"),
                RunState::Failed(retry) => write!(f, "run {version} failed {retry}"),
            },
        }
    }
}
