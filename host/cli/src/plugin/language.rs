//! The languages that `trimtab plugin` knows, and what tells their projects apart.

use std::path::Path;

use clap::ValueEnum;

use crate::failure::Failure;

/// Names the decision of a project in any language but Rust, whose source says it.
pub const PROJECT_FILE: &str = "trimtab.yaml";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Language {
    #[value(alias = "rs")]
    Rust,
    #[value(alias = "golang")]
    Go,
    #[value(name = "typescript", alias = "ts")]
    TypeScript,
    #[value(alias = "py")]
    Python,
}

impl Language {
    /// The language of the project in `folder`.
    pub fn of_project(folder: &Path) -> Result<Self, Failure> {
        let all = Self::value_variants();
        if let Some(language) = all.iter().find(|it| folder.join(it.marker()).is_file()) {
            return Ok(*language);
        }
        let markers: Vec<_> = all.iter().map(|language| language.marker()).collect();
        Err(Failure::bad_input(format!(
            "{} has no {}; `trimtab plugin new` makes a project",
            folder.display(),
            markers.join(", no ")
        )))
    }

    /// Its folder under `languages/`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Go => "go",
            Self::TypeScript => "typescript",
            Self::Python => "python",
        }
    }

    /// A file that each of its projects has. A `package.json` would not do, as projects in any language
    /// have one for their tools.
    pub fn marker(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Go => "go.mod",
            Self::TypeScript => "src/plugin.ts",
            Self::Python => "app.py",
        }
    }

    /// Where a project keeps its copy of the SDK and the contract.
    pub fn sdk_folder(self) -> &'static str {
        match self {
            // Go reserves `vendor` for what `go mod vendor` writes.
            Self::Go => "third_party/trimtab",
            _ => "vendor/trimtab",
        }
    }
}
