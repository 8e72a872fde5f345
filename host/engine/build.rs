//! Compiles each crate under `plugins/` to Wasm, for the engine to embed.

mod wasm_build;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    wasm_build::embed_plugins(&[("plugins", wasm_build::BARE)])
}
