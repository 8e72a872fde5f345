//! Loads, limits and calls plugins.
//!
//! ```text
//! PluginRef ──► bytes ──Engine::load──► Plugin ──decide──► Outcome
//!                       (once a digest)         (a fresh instance each call)
//! ```
//!
//! The host gives its engine a [`compiler::Compiler`], which compiles in child processes and within limits.
//!
//! Everything here but [`oci`] blocks. An async caller runs it off its workers.

mod backlog;
mod bindings;
mod budget;
pub mod builtin;
mod call;
mod cancellation;
pub mod compiler;
mod component;
mod digest;
mod engine;
pub mod files;
pub mod journal;
mod last_words;
mod limits;
mod log;
pub mod oci;
mod plugin;
mod process_memory;
mod reference;
mod slots;
mod wasi;

pub use backlog::{Backlog, Reservation};
pub use bindings::WasmDecision;
pub use call::Usage;
pub use cancellation::Cancellation;
pub use component::LoadError;
pub use digest::Digest;
pub use engine::{Engine, EngineError};
pub use limits::{Limits, MAX_PLUGIN_BYTES};
pub use plugin::{Interfaces, Outcome, Plugin};
pub use reference::{BadReference, PluginRef};
