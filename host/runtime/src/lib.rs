//! What every controller runs on.
//!
//! ```text
//! watch ──wakes──► controller ──calls──► a Reconciler ──its plan's effects──► executor ──► fence
//! ```
//!
//! The controllers themselves are in `trimtab-operator`, and their rules are in `trimtab-plan`.

pub mod backoff;
pub mod client;
pub mod clock;
pub mod connection;
pub mod controller;
pub mod discovery;
pub mod error;
pub mod events;
pub mod executor;
#[cfg(test)]
mod fake_server;
pub mod fence;
pub mod leader;
pub mod listing;
pub mod metrics;
pub mod owners;
pub mod parsed;
pub mod primary;
pub mod remote;
pub mod sanitize;
pub mod watch;
