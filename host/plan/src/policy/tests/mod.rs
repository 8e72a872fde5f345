//! Tests of the rules one at a time, and of whole histories of a policy.

mod properties;
mod rules;
mod stories;
mod world;
