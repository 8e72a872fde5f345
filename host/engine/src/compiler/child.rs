//! The child's side, and what passes between the two.
//!
//! The host sends the layout in one byte, the length of the Wasm in eight, and the Wasm. The child
//! writes the compiled code and exits with 0, or else writes a [`Refusal`] as JSON.

use std::{
    io::{self, Read, Write},
    process::{self, ExitCode},
    thread,
};

use serde::{Deserialize, Serialize};

use crate::{LoadError, MAX_PLUGIN_BYTES, component, engine::Layout};

/// Those of [`LoadError`]'s variants that compiling can give.
#[derive(Serialize, Deserialize)]
enum Refusal {
    Invalid(String),
    UnknownImport(String),
    Contract(String),
}

pub(super) fn encode_request(layout: Layout, wasm: &[u8]) -> Vec<u8> {
    let is_compact = u8::from(layout == Layout::Compact);
    [&[is_compact][..], &(wasm.len() as u64).to_le_bytes(), wasm].concat()
}

fn read_request(mut input: impl Read) -> io::Result<(Layout, Vec<u8>)> {
    let mut header = [0; 9];
    input.read_exact(&mut header)?;
    let [is_compact, length @ ..] = header;
    let mut wasm = vec![0; u64::from_le_bytes(length).min(MAX_PLUGIN_BYTES) as usize];
    input.read_exact(&mut wasm)?;
    Ok((if is_compact == 1 { Layout::Compact } else { Layout::Roomy }, wasm))
}

fn encode_refusal(error: LoadError) -> io::Result<Vec<u8>> {
    let refusal = match error {
        LoadError::UnknownImport(name) => Refusal::UnknownImport(name),
        LoadError::Contract(why) => Refusal::Contract(why),
        LoadError::Invalid(why) => Refusal::Invalid(why),
        other => Refusal::Invalid(other.to_string()),
    };
    Ok(serde_json::to_vec(&refusal)?)
}

pub(super) fn decode_refusal(output: &[u8]) -> Option<LoadError> {
    Some(match serde_json::from_slice(output).ok()? {
        Refusal::Invalid(why) => LoadError::Invalid(why),
        Refusal::UnknownImport(name) => LoadError::UnknownImport(name),
        Refusal::Contract(why) => LoadError::Contract(why),
    })
}

/// Compiles one plugin for the [`super::Compiler`] that started this process.
pub fn serve() -> io::Result<ExitCode> {
    let (layout, wasm) = read_request(io::stdin())?;
    // Only the host enforces the limits. So if it is gone, which closes this pipe, the work must stop.
    thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1);
    })?;

    let engine = wasmtime::Engine::new(&layout.config())
        .map_err(|error| io::Error::other(error.to_string()))?;
    let (output, status) =
        match component::compile(&engine, &wasm, wasmtime::Engine::precompile_component) {
            Ok(code) => (code, ExitCode::SUCCESS),
            Err(error) => (encode_refusal(error)?, ExitCode::FAILURE),
        };
    io::stdout().write_all(&output)?;
    io::stdout().flush()?;
    Ok(status)
}
