//! Compiles the plugins that only tests use.

#[path = "../../host/engine/wasm_build.rs"]
mod wasm_build;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const WASI: &str = "wasm32-wasip2";
    if std::env::var_os("CARGO_FEATURE_PLUGINS").is_none() {
        println!("cargo::rerun-if-changed=build.rs");
        return Ok(());
    }
    wasm_build::embed_plugins(&[
        ("tests/plugins", wasm_build::BARE),
        ("examples/starters", wasm_build::BARE),
        ("tests/wasi", WASI),
        ("examples/wasi", WASI),
    ])
}
