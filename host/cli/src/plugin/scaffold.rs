//! `trimtab plugin new`: a project with a working plugin.

use std::{
    fs,
    path::{Path, PathBuf},
};

use trimtab_decision::DecisionKind;

use super::{
    carried::{self, Files},
    language::{Language, PROJECT_FILE},
    sdk,
};
use crate::{failure::Failure, output};

/// trimtab's own lock file, so that a new crate starts with the versions that the SDK was tested
/// with. Cargo removes the entries that the crate does not need.
const LOCK: &str = include_str!("../../../../Cargo.lock");
/// These have other names in this repository, where Git and cargo would obey them.
const RENAMED: [(&str, &str); 2] = [("gitignore", ".gitignore"), ("manifest.toml", "Cargo.toml")];

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  trimtab plugin new canary --decision batch && cd canary && cargo test\n  \
    trimtab plugin new canary --decision batch --language go"
)]
pub struct Args {
    /// The folder to create. Its last part names the plugin
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    #[arg(long, help = DecisionKind::choices())]
    decision: DecisionKind,
    /// Python has a starter only for batch
    #[arg(long, value_enum, default_value = "rust", ignore_case = true)]
    language: Language,
}

pub fn run(Args { folder, decision, language }: Args) -> Result<(), Failure> {
    let name = project_name(&folder, language)?;
    if folder.exists() && !fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Failure::bad_input(format!(
            "{} exists, and is not an empty folder",
            folder.display()
        )));
    }
    let mut files = carried::under(&format!("languages/{}/project", language.name()));
    files.extend(starter(language, decision)?);
    for (stored, real) in RENAMED {
        if let Some(text) = files.remove(stored) {
            files.insert(real.into(), text);
        }
    }
    for text in files.values_mut() {
        *text = text
            .replace("{name}", &name)
            .replace("{policy}", &name.replace('_', "-"))
            .replace("{decision}", decision.name());
    }
    carried::write(&folder, &files)?;
    carried::write(&folder.join(language.sdk_folder()), &sdk::files(language))?;

    let (source, first_step) = match language {
        Language::Rust => ("src/lib.rs", "`cargo test`"),
        Language::Go => ("main.go", "`go test ./...`"),
        Language::TypeScript => ("src/plugin.ts", "`npm install`, `npm test`"),
        Language::Python => ("app.py", "the first lines of README.md"),
    };
    output::note(&format!(
        "edit {source}; then run {first_step}, `trimtab plugin build` and `trimtab test cases.yaml`"
    ));
    output::result(&folder.display().to_string())
}

/// The files that are particular to the decision. Its starters have one rule in every language, so
/// they share the cases of the one in Rust.
fn starter(language: Language, decision: DecisionKind) -> Result<Files, Failure> {
    let mut in_rust = carried::under(&format!("examples/starters/{decision}-starter"));
    if language == Language::Rust {
        in_rust.remove("Cargo.toml");
        in_rust.insert("Cargo.lock".into(), LOCK.into());
        return Ok(in_rust);
    }
    let mut files = carried::under(&format!("languages/{}/starters/{decision}", language.name()));
    if files.is_empty() {
        return Err(Failure::bad_input(format!(
            "there is no starter for {decision} in {}; choose another --language",
            language.name()
        )));
    }
    files.extend(in_rust.remove_entry("cases.yaml"));
    files.insert(PROJECT_FILE.into(), format!("decision: {decision}\n"));
    Ok(files)
}

fn project_name(folder: &Path, language: Language) -> Result<String, Failure> {
    let name = std::path::absolute(folder)
        .ok()
        .and_then(|path| Some(path.file_name()?.to_str()?.to_owned()))
        .unwrap_or_default();
    let is_legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
    if !name.starts_with(|c: char| c.is_ascii_lowercase())
        || !name.chars().all(is_legal)
        || name.ends_with(['-', '_'])
        || name.len() > 64
    {
        let project = if language == Language::Rust { "crate" } else { "project" };
        return Err(Failure::bad_input(format!(
            "{name:?} cannot name a {project}: start with a letter, and use lower-case letters, digits, and inner - or _"
        )));
    }
    let taken = [
        "serde",
        "schemars",
        "trimtab-sdk",
        "trimtab-decision",
        "std",
        "core",
        "alloc",
        "test",
        "self",
        "crate",
        "super",
    ];
    if language == Language::Rust && taken.contains(&name.replace('_', "-").as_str()) {
        return Err(Failure::bad_input(format!(
            "{name:?} is the name of a crate that the plugin uses"
        )));
    }
    Ok(name)
}
