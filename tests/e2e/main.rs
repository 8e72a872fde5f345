//! The `trimtab` binary as users meet it. Each test that needs a cluster starts its own.

mod cascade;
mod cli;
mod connections;
mod deploy;
mod driver;
mod faults;
mod fixture;
mod guarantees;
mod languages;
mod manual;
mod migration;
mod monitoring;
mod policy;
mod rollout;
mod rollup;
mod standby;
mod structure;
mod unreadable;
