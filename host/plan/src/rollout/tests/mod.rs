//! Tests of the rollout's plan. `scene` sets up single moments, and `world` runs whole histories.

mod checks;
mod config_maps;
mod departure;
mod eviction;
mod history;
mod hooks;
mod moments;
mod oracle;
mod progress;
mod properties;
pub mod scene;
mod verified;
mod world;
mod writes;
