//! BatchRollout: holding a StatefulSet by its partition, and lowering that batch by batch.

pub mod batches;
pub mod budget;
pub mod departure;
pub mod events;
pub mod plan;
pub mod pods;
pub mod request;
pub mod window;
pub mod workload;
