//! Tests of whole syncs and transitions, against a standby cluster that is kept in memory.

mod abridging;
mod adopting;
mod cluster;
mod commands;
mod formats;
mod losing;
mod placing;
mod properties;
mod reporting;
mod rewriting;
mod scale;
mod serving;
mod staleness;
mod syncing;
mod transitions;
mod world;
