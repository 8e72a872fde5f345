//! The rules of a Standby, which keeps an application dormant on a second cluster and wakes it there.
//!
//! ```text
//! source ──► loss ──► prepare ──► placing ──► forms ──► sync ──► objects, stashes ─┐
//!                                 (plugin)                ├────► inventory ────────┤ on the
//!                                                         └────► heartbeat ────────┤ standby
//! trimtab standby activate, deactivate ──► transition ─────────────────────────────┤
//! trimtab standby status ──► overview ─────────────────────────────────────────────┘
//! ```
//!
//! The inventory is in the host's namespace on the standby, which tenants cannot write. It is all
//! that activation trusts, and all that it needs.

pub mod abridged;
pub mod adopt;
mod dns;
mod family;
mod finished;
pub mod forms;
pub mod heartbeat;
mod identity;
pub mod inventory;
pub mod loss;
pub mod namespace;
pub mod needs;
pub mod overview;
mod parts;
pub mod placing;
mod pods;
mod portable;
mod prepare;
pub mod replacement;
mod rewrite;
mod serving;
pub mod source;
pub mod status;
pub mod stored;
pub mod sync;
#[cfg(test)]
mod tests;
pub mod transition;

use std::collections::BTreeMap;

use kube_core::ObjectMeta;

/// The label on everything that a Standby puts on its destination. It says which Standby that was.
const OWNER: &str = "trimtab.dev/standby";
/// The label that says which of a Standby's own records an object is, such as a `stash`. No object
/// that has it is collected.
const PART: &str = "trimtab.dev/standby-part";
/// The annotation on a suspended object, until the write that wakes it.
const DORMANT: &str = "trimtab.dev/dormant";
/// The annotation on an object that was made from a stash. It holds the stash's digest.
const UNSTASHED: &str = "trimtab.dev/unstashed";

/// Whether the object's [`OWNER`] label has the value `owner`.
fn is_labelled(object: &ObjectMeta, owner: &str) -> bool {
    object.labels.as_ref().and_then(|labels| labels.get(OWNER)).is_some_and(|value| value == owner)
}

/// The labels of one of a Standby's own records.
fn record_labels(owner: &str, part: &str) -> BTreeMap<String, String> {
    [(OWNER.into(), owner.into()), (PART.into(), part.into())].into()
}

/// The first 50 of `names`, for a message.
fn first_names(names: impl IntoIterator<Item = impl ToString>) -> String {
    let names = names.into_iter().take(status::PROBLEMS_NAMED);
    names.map(|name| name.to_string()).collect::<Vec<_>>().join(", ")
}
