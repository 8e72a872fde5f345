//! One module for each controller. It observes, asks the plugin, and hands a plan to the executor.

pub mod driver;
pub mod migration;
pub mod rollout;
pub mod rollup;
pub mod standby;
