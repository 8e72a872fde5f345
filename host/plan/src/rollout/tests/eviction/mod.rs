//! Tests of the method Evict. `fleet` is a model of the cluster, which the real planner runs against.

mod fleet;
mod going_back;
mod nodes;
mod pacing;
mod properties;
mod suiting;
mod verifying;
