//! Pruning, against a model of a cluster.

mod oracle;
mod properties;
mod tables;
mod world;
