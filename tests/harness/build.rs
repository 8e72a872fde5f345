//! Compiles the plugins that only tests use.

#[path = "../../host/engine/wasm_build.rs"]
mod wasm_build;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    wasm_build::embed_plugins("tests/plugins")
}
