//! What the architecture page promises about the crates.

use std::{collections::BTreeSet, fs, process::Command};

use anyhow::Result;

use crate::fixture::in_repository;

#[test]
fn the_plan_crate_depends_on_nothing_that_does_io() -> Result<()> {
    let tree = Command::new(env!("CARGO"))
        .args(["tree", "--locked", "--package=trimtab-plan", "--edges=normal", "--prefix=none"])
        .current_dir(in_repository(""))
        .output()?;
    let tree = String::from_utf8(tree.stdout)?;
    let crates: BTreeSet<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(crates.contains("kube-core"), "{tree}");
    for forbidden in [
        "tokio",
        "hyper",
        "kube-client",
        "prometheus-client",
        "tracing",
        "trimtab-engine",
        "trimtab-runtime",
    ] {
        assert!(!crates.contains(forbidden), "{forbidden}");
    }
    Ok(())
}

#[test]
fn each_file_that_the_guides_name_exists() -> Result<()> {
    let mut checked = 0;
    for page in ["docs/architecture.md", "CONTRIBUTING.md"] {
        let text = fs::read_to_string(in_repository(page))?;
        let quoted = text.split('`').skip(1).step_by(2);
        for path in quoted.filter(|path| path.contains("/src/") && path.ends_with(".rs")) {
            let from_host = path.strip_prefix("host/").unwrap_or(path);
            assert!(in_repository("host").join(from_host).exists(), "{page} names {path}");
            checked += 1;
        }
    }
    assert!(checked > 0);
    Ok(())
}

/// The public paths of the first release's operator crate. The build fails if one is gone.
#[expect(unused_imports, reason = "only their existence is checked")]
mod released_paths {
    use trimtab_operator::{
        Controller, MigrationOptions, Options, RunError,
        cluster::{
            LAST_APPLIED,
            config_map::{MOST_BYTES, PLUGIN_KEY, bytes_in, carrying, plugin_in},
            describe, is_transient, status_code,
            write::{
                FIELD_MANAGER, Object, apply, create_at_home, delete, delete_by_uid, holds_data,
                patch, patch_status, post_params, put_strictly, replace_status, set_finalizer,
            },
        },
        duration::parse,
        policy::{copy_name, limits::read},
        rollout::{
            pods::{Members, NAME_LABEL, Pod},
            workload::{Template, Workload},
        },
        run,
        standby::transition::{Outcome, Refusal, Transition},
        uninstall::{Fate, Step, run as uninstall, running_host},
    };
}
