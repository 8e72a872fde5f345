//! Which plugin decides for a subject, and keeping each policy's last good revision loaded.
//!
//! ```text
//! DecisionPolicy ──► controller ──publishes──► serving ◄──asks── Decider ◄── another kind's reconciler
//!                    (fetches, loads, swaps)      └─────wakes────►┘
//! ```
//!
//! Other controllers ask through a [`Decider`], and never see a plugin. The rules for routing and
//! swapping are in `trimtab_plan::policy`, and this crate does the I/O around them.

mod archive;
mod ask;
mod blocking;
mod comparison;
pub mod config_map;
mod context;
mod controller;
mod decider;
mod evaluation;
mod fetched;
mod first_requests;
mod input_follower;
mod inputs;
mod journal;
pub mod limits;
mod origin;
pub mod parts;
mod policies;
mod question;
mod reasons;
mod respondent;
mod restore;
mod revision;
mod route;
mod sampling;
mod serving;
mod source;
mod subject;

#[cfg(test)]
mod tests;

pub use self::{
    archive::{LABEL as COPY_LABEL, copy_name, read_copy},
    context::PolicyOptions,
    controller::run,
    decider::Decider,
    evaluation::{Evaluation, FAULT_RETRY, PolicySnapshot},
    policies::Policies,
    sampling::{FreshSample, Subscription},
    subject::Subject,
};
