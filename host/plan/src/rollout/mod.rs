//! BatchRollout: letting a template out batch by batch, by a partition or by evictions.
//!
//! ```text
//! ObservedRollout ──plan::begin──► request ──(the plugin)──► Planner::advance ──► RolloutPlan ──► Writes
//! ```
//!
//! A pass that needs no answer goes from [`plan::begin`] straight to its plan. A rollout that is being
//! deleted follows [`departure`] instead.

pub mod allowance;
pub mod approval;
pub mod batches;
pub mod budget;
pub mod checks;
pub mod config_maps;
pub mod daemon_set;
pub mod departure;
pub mod events;
pub mod history;
pub mod jobs;
pub mod members;
pub mod nodes;
pub mod observed;
pub mod plan;
pub mod pods;
pub mod progress;
pub mod request;
pub mod roster;
#[cfg(test)]
pub(crate) mod tests;
pub mod window;
pub mod workload;
pub mod writes;
