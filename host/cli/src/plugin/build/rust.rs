//! Rust, by cargo.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{
    failure::Failure,
    plugin::tool::{INSTALL_RUST, Tool},
};

pub const DEFAULT_TARGET: &str = "wasm32-unknown-unknown";

/// Returns the path of the module or the component that cargo made.
pub fn build(folder: &Path, target: &str) -> Result<PathBuf, Failure> {
    let mut rustc = Tool::new("rustc", folder, INSTALL_RUST);
    rustc.command.args(["--print", "target-libdir", "--target", target]);
    if !Path::new(rustc.output()?.trim()).is_dir() {
        return Err(Failure::failed(format!(
            "Rust's target for WebAssembly is missing; run `rustup target add {target}`"
        )));
    }

    let mut cargo = Tool::new("cargo", folder, INSTALL_RUST);
    cargo.command.args(["build", "--release", "--lib", "--target", target]);
    cargo.command.arg("--message-format=json-render-diagnostics");
    cargo.output()?.lines().rev().find_map(wasm_file_in).ok_or_else(|| {
        Failure::bad_input(
            "cargo made no Wasm; under [lib], Cargo.toml needs crate-type = [\"cdylib\"]",
        )
    })
}

fn wasm_file_in(message: &str) -> Option<PathBuf> {
    let message: Value = serde_json::from_str(message).ok()?;
    let mut names = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
    names.find(|name| name.ends_with(".wasm")).map(PathBuf::from)
}
