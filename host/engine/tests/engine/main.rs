//! Real plugins in wasmtime.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod cases;
mod files;
mod frozen;
mod journal;
mod limits;
mod loading;
mod wasi;
