//! The copy of the SDK and the contract that each project has, so that it needs nothing of trimtab's
//! from any registry.

use super::{
    carried::{self, Files},
    language::Language,
};

const WORKSPACE: &str = include_str!("../../../../Cargo.toml");

/// What belongs in [`Language::sdk_folder`].
pub fn files(language: Language) -> Files {
    let mut files = carried::starting_with(&["LICENSE", "wit/"]);
    match language {
        Language::Rust => files.extend(rust_crates()),
        _ => files.extend(carried::under(&format!("languages/{}/sdk", language.name()))),
    }
    files
}

fn rust_crates() -> Files {
    let mut files = carried::starting_with(&["plugins/sdk/", "host/decision/"]);
    let mut manifests = String::new();
    for (path, text) in &mut files {
        if path.ends_with("Cargo.toml") {
            manifests += text;
            *text = before(text, "\n[dev-dependencies]").into();
        }
    }
    files.insert("Cargo.toml".into(), workspace_for(&manifests));
    files
}

fn before<'a>(text: &'a str, end: &str) -> &'a str {
    text.split_once(end).map_or(text, |(start, _)| start)
}

/// What the crates with these `manifests` inherit from trimtab's own workspace.
fn workspace_for(manifests: &str) -> String {
    let is_inherited =
        |name: &str| manifests.lines().any(|line| line.split([' ', '.']).next() == Some(name));
    let mut section = "";
    let mut text = String::from(
        "[workspace]\nresolver = \"3\"\nmembers = [\"host/decision\", \"plugins/sdk\"]\n",
    );
    for line in before(WORKSPACE, "\n[profile.").lines() {
        if line.starts_with('[') {
            section = line;
        }
        let is_needed = match section {
            "[workspace]" => false,
            "[workspace.dependencies]" => line == section || is_inherited(before(line, " ")),
            _ => true,
        };
        if is_needed && !line.starts_with('#') {
            text.extend([line, "\n"]);
        }
    }
    text
}
