//! `trimtab plugin build`: the language's compiler, and then what makes its output a component.

mod go;
mod python;
mod rust;
mod typescript;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use tempfile::TempDir;
use trimtab_decision::DecisionKind;
use trimtab_engine::{Engine, Limits, LoadError, PluginRef, files};

use super::language::{Language, PROJECT_FILE};
use crate::{failure::Failure, input, output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trimtab test --plugin \"$(trimtab plugin build)\" cases.yaml")]
pub struct Args {
    /// The project's folder. Its files tell the language
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// For Rust. With wasm32-wasip2, printing and the clock work, and the plugin is larger
    /// [default: wasm32-unknown-unknown]
    #[arg(long, value_parser = [rust::DEFAULT_TARGET, "wasm32-wasip2"])]
    target: Option<String>,
    /// Where to write the component [default: plugin.wasm in the project's folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// A project whose tools must be told about the contract.
struct Project {
    /// It is absolute, like the other paths, because the tools run inside it.
    folder: PathBuf,
    /// Its copy of the SDK.
    sdk: PathBuf,
    /// The WIT world that it implements.
    world: String,
    /// For the files that pass from one tool to the next.
    scratch: TempDir,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProjectFile {
    decision: DecisionKind,
}

impl Project {
    fn open(folder: &Path, language: Language) -> Result<Self, Failure> {
        let file = folder.join(PROJECT_FILE);
        if !file.exists() {
            return Err(Failure::bad_input(format!(
                "{} is missing; it names the plugin's decision, as in `decision: batch`",
                file.display()
            )));
        }
        let ProjectFile { decision } = input::document(&file)?;
        let folder = std::path::absolute(folder)?;
        let sdk = folder.join(language.sdk_folder());
        if !sdk.join("wit").is_dir() {
            return Err(Failure::bad_input(format!(
                "{} lacks the SDK; run `trimtab plugin upgrade`",
                sdk.display()
            )));
        }
        let world = format!("trimtab:{decision}/policy@1.0.0");
        Ok(Self { folder, sdk, world, scratch: tempfile::tempdir()? })
    }

    fn scratch_file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }
}

pub fn run(Args { folder, target, output: destination }: Args) -> Result<(), Failure> {
    let language = Language::of_project(&folder)?;
    if target.is_some() && language != Language::Rust {
        return Err(Failure::bad_input("--target is only for Rust"));
    }
    let open = || Project::open(&folder, language);
    let built = match language {
        Language::Rust => {
            let target = target.as_deref().unwrap_or(rust::DEFAULT_TARGET);
            files::read_anywhere(&rust::build(&folder, target)?)?
        }
        Language::Go => go::build(&open()?)?,
        Language::TypeScript => typescript::build(&open()?)?,
        Language::Python => python::build(&open()?)?,
    };

    let destination = std::path::absolute(destination.unwrap_or(folder.join("plugin.wasm")))?;
    let component = checked_component(&Engine::new()?, &built, language)
        .map_err(|error| input::refusal(&PluginRef::File(folder), &error))?;
    // A host may be watching this very file.
    let partial = destination.with_added_extension("partial");
    output::file(&partial, &component)?;
    std::fs::rename(&partial, &destination).map_err(|error| {
        let _ = std::fs::remove_file(&partial);
        Failure::failed(format!("cannot write {}: {error}", destination.display()))
    })?;
    output::result(&destination.display().to_string())
}

fn checked_component(
    engine: &Engine,
    built: &[u8],
    language: Language,
) -> Result<Vec<u8>, LoadError> {
    let component = engine.as_component(built)?;
    let plugin = engine.load(&component)?;
    // Go is the one language here whose top-level code runs only when the plugin does.
    if language == Language::Go {
        plugin.describe(&Limits::default()).map_err(LoadError::Faulted)?;
    }
    Ok(component)
}
