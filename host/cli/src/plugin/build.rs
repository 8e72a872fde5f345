//! `trimtab plugin build`: cargo, and then what makes its output a component.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;
use trimtab_engine::{Engine, PluginRef, files};

use crate::{failure::Failure, input, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trimtab test --plugin \"$(trimtab plugin build)\" cases.yaml")]
pub struct Args {
    /// The crate's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// With wasm32-wasip2, printing and the clock work, and the plugin is larger
    #[arg(long, default_value = "wasm32-unknown-unknown", value_parser = ["wasm32-unknown-unknown", "wasm32-wasip2"])]
    target: String,
    /// Where to write the component [default: plugin.wasm in the crate's folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(Args { folder, target, output: destination }: Args) -> Result<(), Failure> {
    if !folder.join("Cargo.toml").is_file() {
        return Err(Failure::bad_input(format!(
            "{} has no Cargo.toml; `trimtab plugin new` makes a crate",
            folder.display()
        )));
    }
    let libraries =
        stdout_of("rustc", &["--print", "target-libdir", "--target", &target], &folder)?;
    if !Path::new(libraries.trim()).is_dir() {
        return Err(Failure::failed(format!(
            "Rust's target for WebAssembly is missing; run `rustup target add {target}`"
        )));
    }
    let messages = stdout_of(
        "cargo",
        &[
            "build",
            "--release",
            "--lib",
            "--target",
            &target,
            "--message-format=json-render-diagnostics",
        ],
        &folder,
    )?;
    let built = messages.lines().rev().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        message["filenames"]
            .as_array()?
            .iter()
            .filter_map(Value::as_str)
            .find(|name| name.ends_with(".wasm"))
            .map(PathBuf::from)
    });
    let built = built.ok_or_else(|| {
        Failure::bad_input(
            "cargo made no Wasm; under [lib], Cargo.toml needs crate-type = [\"cdylib\"]",
        )
    })?;

    let engine = Engine::new()?;
    let component = engine
        .as_component(&files::read_anywhere(&built)?)
        .and_then(|bytes| engine.load(&bytes).map(|_| bytes));
    let component = component.map_err(|error| input::refusal(&PluginRef::File(built), &error))?;
    let destination = std::path::absolute(destination.unwrap_or(folder.join("plugin.wasm")))?;
    // A host may be watching this very file.
    let partial = destination.with_added_extension("partial");
    output::file(&partial, &component)?;
    std::fs::rename(partial, &destination).map_err(|error| {
        Failure::failed(format!("cannot write {}: {error}", destination.display()))
    })?;
    output::result(&destination.display().to_string())
}

fn stdout_of(program: &str, args: &[&str], folder: &Path) -> Result<String, Failure> {
    let ran =
        Command::new(program).args(args).current_dir(folder).stderr(Stdio::inherit()).output();
    let ran = ran.map_err(|error| {
        Failure::failed(format!(
            "cannot run {program}: {error}; install Rust from https://rustup.rs"
        ))
    })?;
    if !ran.status.success() {
        return Err(Failure::failed(format!("{program} failed")));
    }
    Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
}
