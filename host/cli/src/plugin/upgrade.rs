//! `trimtab plugin upgrade`: gives a project this release's SDK, and leaves its own files alone.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    carried::{self, Files},
    language::{Language, PROJECT_FILE},
    sdk,
    tool::{INSTALL_GO, INSTALL_RUST, Tool},
};
use crate::{failure::Failure, input, output};

/// Keeps each copy that was replaced, since someone may have edited it. Tools skip a hidden folder.
const BACKUPS: &str = ".trimtab-backup";
/// What the languages' tools write beside the SDK's source.
const BUILD_PRODUCTS: [&str; 3] = ["target", "Cargo.lock", "__pycache__"];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  trimtab plugin upgrade && cargo test")]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
}

pub fn run(Args { folder }: Args) -> Result<(), Failure> {
    let language = Language::of_project(&folder)?;
    let place = folder.join(language.sdk_folder());
    check_is_a_plugin(&folder, language)?;
    let wanted = sdk::files(language);
    let cannot =
        |error: io::Error| Failure::failed(format!("cannot replace {}: {error}", place.display()));

    let mut outcome = "is up to date";
    if !holds(&place, &wanted) {
        // It is written apart first, so that a full disk leaves the old copy in place.
        fs::create_dir_all(place.parent().unwrap_or(&folder)).map_err(cannot)?;
        let staging = tempfile::tempdir_in(&folder).map_err(cannot)?;
        carried::write(&staging.path().join("sdk"), &wanted)?;
        if place.exists() {
            let backup = back_up(&folder, &place).map_err(cannot)?;
            output::note(&format!("the copy that was there is now {}", backup.display()));
        }
        fs::rename(staging.path().join("sdk"), &place).map_err(cannot)?;
        outcome = "is upgraded";
    }
    if language == Language::Rust && folder.join("Cargo.lock").exists() {
        // This adds what the new SDK needs and changes no other version, so `--locked` keeps working.
        let mut cargo = Tool::new("cargo", &folder, INSTALL_RUST);
        cargo.command.args(["update", "--workspace", "--quiet"]);
        cargo.run().map_err(|failure| failure.within("Cargo.lock is not brought up to date"))?;
    }
    if language == Language::Go && folder.join("vendor/modules.txt").exists() {
        // Go builds from `vendor` if there is one, which has a second copy of the SDK.
        let mut go = Tool::new("go", &folder, INSTALL_GO);
        go.command.args(["mod", "vendor"]);
        go.run().map_err(|failure| failure.within("vendor is not brought up to date"))?;
    }
    output::result(&format!("{} {outcome}", place.display()))
}

/// Refuses a project that would not use the copy. One whose copy is missing gets it back.
fn check_is_a_plugin(folder: &Path, language: Language) -> Result<(), Failure> {
    let place = folder.join(language.sdk_folder());
    if place.is_symlink() {
        return Err(Failure::bad_input(format!(
            "{} is a link; upgrade the project that it leads to",
            place.display()
        )));
    }
    let is_a_plugin = match language {
        Language::Rust => {
            input::text(&folder.join("Cargo.toml"))?.text().contains("vendor/trimtab")
        }
        _ => folder.join(PROJECT_FILE).exists(),
    };
    if !is_a_plugin {
        return Err(Failure::bad_input(format!(
            "{} does not use a copy of the SDK in {}",
            folder.display(),
            language.sdk_folder()
        )));
    }
    Ok(())
}

/// Whether `folder` has these files and no others.
fn holds(folder: &Path, files: &Files) -> bool {
    // Git may have checked the files out with Windows' line ends.
    let is_same = |(path, text): (&String, &String)| {
        fs::read_to_string(folder.join(path)).is_ok_and(|read| read.lines().eq(text.lines()))
    };
    files.iter().all(is_same) && count_files(folder).is_ok_and(|count| count == files.len())
}

fn count_files(folder: &Path) -> io::Result<usize> {
    let mut count = 0;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if BUILD_PRODUCTS.iter().any(|name| entry.file_name() == *name) {
            continue;
        }
        count += if entry.file_type()?.is_dir() { count_files(&entry.path())? } else { 1 };
    }
    Ok(count)
}

/// Moves `place` to a new folder that Git ignores, and returns that.
fn back_up(folder: &Path, place: &Path) -> io::Result<PathBuf> {
    let backups = folder.join(BACKUPS);
    fs::create_dir_all(&backups)?;
    fs::write(backups.join(".gitignore"), "*\n")?;
    let mut number = 1;
    while backups.join(number.to_string()).exists() {
        number += 1;
    }
    let backup = backups.join(number.to_string());
    fs::rename(place, &backup)?;
    Ok(backup)
}
