//! Tests of whole passes, which run against the small cluster in [`world`].

mod installing;
mod jobs;
mod lifecycle;
mod properties;
mod pruning;
mod removing;
mod replacement;
mod world;
