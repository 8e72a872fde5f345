//! StorageDriver: installing the CSI drivers that belong on this cluster, and removing unused ones.
//!
//! ```text
//!                                 ┌─ run ──► manifests ──► install, apply ──► prune ─┐
//! facts, usage ──► lifecycle ─────┼─ skip, Removed or deleted ──► removal ───────────┴─► deletion
//!                  (spec, plugin) └─ anything else only changes the status
//! ```
//!
//! Later steps need the results of earlier writes, so a pass has phases and not one plan. Every
//! delete comes from a [`deletion::DeletionPlan`], which only [`removal`] and [`prune`] can make.

pub mod apply;
pub mod deletion;
pub mod entry;
pub mod facts;
pub mod hooks;
pub mod install;
pub mod lifecycle;
pub mod manifests;
pub mod permissions;
pub mod prune;
pub mod registration;
pub mod removal;
pub mod replacement;
pub mod stamp;
pub mod status;
pub mod usage;

#[cfg(test)]
mod tests;

/// The finalizer that keeps a StorageDriver with `whenDeleted: Remove` until its objects are gone.
pub const FINALIZER: &str = "trimtab.dev/driver";

/// The annotation on every object that the host created or adopted. It names no driver, because two
/// drivers may share an object.
pub const INSTALLED: &str = "trimtab.dev/installed";

/// The annotation by which an administrator lets objects go with no replacement. It is set on the
/// StorageDriver, and lists each object as [`entry::label`] writes it.
pub const DROP: &str = "trimtab.dev/drop";

/// The annotation on a StorageDriver that runs its failed Jobs again whenever its value changes.
pub const RETRY: &str = "trimtab.dev/retry";

/// The annotation on a workload that lists those which had left the manifests when it was first
/// applied. It tells a replacement from a workload that was there all along.
pub const REPLACES: &str = "trimtab.dev/replaces";
