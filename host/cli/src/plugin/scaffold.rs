//! `trimtab plugin new`: a crate that needs nothing of trimtab's from any registry.

use std::{
    fs,
    path::{Path, PathBuf},
};

use trimtab_decision::DecisionKind;

use crate::{failure::Failure, output};

static VENDORED: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/vendored.rs"));
const WORKSPACE: &str = include_str!("../../../../Cargo.toml");
/// trimtab's own lock file, so that a new crate starts with the versions that the SDK was tested
/// with. Cargo removes the entries that the crate does not need.
const LOCK: &str = include_str!("../../../../Cargo.lock");

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  trimtab plugin new canary --decision batch && cd canary && cargo test"
)]
pub struct Args {
    /// The folder to create. Its last part names the crate
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    #[arg(long, help = DecisionKind::choices())]
    decision: DecisionKind,
}

/// Returns the source and the case file of the decision's crate in `examples/starters`.
fn starter(decision: DecisionKind) -> [&'static str; 2] {
    macro_rules! starter_file {
        ($module:ident, $path:literal) => {
            include_str!(concat!(
                "../../../../examples/starters/",
                stringify!($module),
                "-starter/",
                $path
            ))
        };
    }
    macro_rules! choose_starter {
        ($($variant:ident => $module:ident::$decision:ident,)*) => {
            match decision {
                $(DecisionKind::$variant => {
                    [starter_file!($module, "src/lib.rs"), starter_file!($module, "cases.yaml")]
                })*
            }
        };
    }
    trimtab_decision::all_decisions!(choose_starter)
}

fn crate_name(folder: &Path) -> Result<String, Failure> {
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
        return Err(Failure::bad_input(format!(
            "{name:?} cannot name a crate: start with a letter, and use lower-case letters, digits, and inner - or _"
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
    if taken.contains(&name.replace('_', "-").as_str()) {
        return Err(Failure::bad_input(format!(
            "{name:?} is the name of a crate that the plugin uses"
        )));
    }
    Ok(name)
}

pub fn run(Args { folder, decision }: Args) -> Result<(), Failure> {
    let name = crate_name(&folder)?;
    if folder.exists() && !fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Failure::bad_input(format!(
            "{} exists, and is not an empty folder",
            folder.display()
        )));
    }
    let fill =
        |template: &str| template.replace("{name}", &name).replace("{decision}", decision.name());
    let [source, cases] = starter(decision);
    let own = [
        ("Cargo.toml", fill(include_str!("../../templates/manifest.toml"))),
        (
            "README.md",
            fill(include_str!("../../templates/readme.md"))
                .replace(&format!("apply {name}"), &format!("apply {}", name.replace('_', "-"))),
        ),
        ("Cargo.lock", LOCK.into()),
        (".gitignore", "/target\n/plugin.wasm\n".into()),
        ("src/lib.rs", source.into()),
        ("cases.yaml", cases.into()),
        ("vendor/trimtab/Cargo.toml", vendored_workspace()),
    ];
    let vendored = VENDORED.iter().map(|(path, text)| {
        let text =
            if path.ends_with("Cargo.toml") { before(text, "\n[dev-dependencies]") } else { text };
        (folder.join("vendor/trimtab").join(path), text.to_owned())
    });
    for (path, text) in
        own.map(|(path, text)| (folder.join(path), text)).into_iter().chain(vendored)
    {
        // A failure shows when the file is written.
        let _ = path.parent().map(fs::create_dir_all);
        output::file(&path, text.as_bytes())?;
    }
    output::note(
        "edit src/lib.rs; then run `cargo test`, `trimtab plugin build` and `trimtab test cases.yaml`",
    );
    output::result(&folder.display().to_string())
}

fn before<'a>(text: &'a str, end: &str) -> &'a str {
    text.split_once(end).map_or(text, |(start, _)| start)
}

/// What the two vendored crates inherit from trimtab's own workspace.
fn vendored_workspace() -> String {
    let is_inherited = |name: &str| {
        VENDORED.iter().any(|(path, text)| {
            path.ends_with("Cargo.toml")
                && text.lines().any(|line| line.split([' ', '.']).next() == Some(name))
        })
    };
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
