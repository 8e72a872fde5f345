//! Python, by componentize-py, which puts the source into a whole interpreter.

use std::path::PathBuf;

use trimtab_engine::files;

use super::Project;
use crate::{failure::Failure, plugin::tool::Tool};

const COMPONENTIZE: &str = "componentize-py";
const INSTALL: &str = "run `python3 -m venv .venv && .venv/bin/pip install -r requirements.txt` in the project's folder";

pub fn build(project: &Project) -> Result<Vec<u8>, Failure> {
    let mut program = PathBuf::from(COMPONENTIZE);
    let own_environment = project.folder.join(".venv");
    let has_own_environment = own_environment.join("bin").join(COMPONENTIZE).exists();
    if has_own_environment {
        program = own_environment.join("bin").join(COMPONENTIZE);
    }
    let mut componentize = Tool::new(program, &project.folder, INSTALL);
    if has_own_environment {
        // This is how it finds the packages that the plugin imports.
        componentize.command.env("VIRTUAL_ENV", own_environment);
    }

    let component = project.scratch_file("plugin.wasm");
    componentize
        .command
        .arg("--wit-path")
        .arg(project.sdk.join("wit"))
        .args(["--world", &project.world, "componentize", "app", "-p", ".", "-p"])
        .arg(&project.sdk)
        .arg("-o")
        .arg(&component);
    componentize.output()?;
    Ok(files::read_anywhere(&component)?)
}
