//! Running a language's own tools.

use std::{
    io::{self, ErrorKind},
    path::Path,
    process::{Command, Stdio},
};

use crate::failure::Failure;

pub const INSTALL_RUST: &str = "install Rust with `curl -sSf https://sh.rustup.rs | sh`";
pub const INSTALL_GO: &str =
    "install Go 1.26 or later, as with `brew install go` or `conda install -c conda-forge go`";

/// A program that is about to be run in a project's folder.
pub struct Tool {
    pub command: Command,
    name: String,
    /// What to tell a user who does not have it.
    how_to_install: &'static str,
}

impl Tool {
    pub fn new(program: impl AsRef<Path>, folder: &Path, how_to_install: &'static str) -> Self {
        let program = program.as_ref();
        let mut command = Command::new(program);
        command.current_dir(folder).stdin(Stdio::null()).stderr(Stdio::inherit());
        let name = program.file_name().unwrap_or_default().display().to_string();
        Self { command, name, how_to_install }
    }

    /// Runs it. All that it prints goes to stderr, since stdout is for trimtab's own result.
    pub fn run(mut self) -> Result<(), Failure> {
        self.command.stdout(io::stderr());
        self.output().map(drop)
    }

    /// Runs it, and returns what it printed to stdout.
    pub fn output(mut self) -> Result<String, Failure> {
        let name = &self.name;
        let ran = self.command.output().map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                Failure::failed(format!("{name} is missing; {}", self.how_to_install))
            }
            _ => Failure::failed(format!("cannot run {name}: {error}")),
        })?;
        if !ran.status.success() {
            return Err(Failure::failed(format!("{name} failed")));
        }
        Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
    }
}
