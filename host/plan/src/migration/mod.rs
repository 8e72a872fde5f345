//! StorageMigration: rewriting every object of a resource, then trimming `storedVersions`.
//!
//! | Who | Its rules |
//! |---|---|
//! | the creator of automatic migrations | [`auto`] |
//! | the promoter, which starts pending ones | [`queue`], [`promotion`], [`upstream`] |
//! | the worker of a running one | [`directive`], [`progress`], [`field_loss`], [`managed_fields`], [`renames`] |
//! | `trimtab migrate --check` | [`upgrade`] |
//! | any of them | [`state`] for a migration's status, and [`definition`] for its CRD |

pub mod auto;
pub mod definition;
pub mod directive;
pub mod field_loss;
pub mod managed_fields;
pub mod progress;
pub mod promotion;
pub mod queue;
pub mod renames;
pub mod state;
#[cfg(test)]
mod tests;
pub mod upgrade;
pub mod upstream;
