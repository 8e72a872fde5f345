//! A throwaway cluster with a host, for trying things by hand. `make playground` runs it.

use std::{fs, path::PathBuf};

use anyhow::Result;
use trimtab_harness::Setup;

use crate::stage::{Stage, say, show};

/// The file that points a shell at the cluster. It goes when the cluster does.
struct ShellFile(PathBuf);

impl Drop for ShellFile {
    fn drop(&mut self) {
        // It fails only if someone has removed the file already.
        let _ = fs::remove_file(&self.0);
    }
}

/// Runs until it is dropped.
pub async fn keep_open(shell_file: PathBuf) -> Result<()> {
    let stage =
        Stage::set_up(Setup { api_server: Setup::MUTATING_POLICIES, ..Setup::default() }).await?;
    let plane = &stage.plane;
    plane.apply_yaml(include_str!("../../../deploy/hold-policy.yaml"))?;
    plane.ensure_host_namespace().await?;
    plane.wait_for("/api/v1/namespaces/default/serviceaccounts", "default", |_| true).await?;

    // `trimtab explain` reads the journal from the default state folder when it finds no host pods.
    let (programs, state) = (plane.path("bin"), plane.path("state"));
    fs::create_dir(&programs)?;
    fs::create_dir(&state)?;
    std::os::unix::fs::symlink(plane.path(&stage.state_dir()?), state.join("trimtab"))?;
    fs::create_dir_all(state.join("trimtab/journal"))?;
    for program in [stage.binary().into(), plane.programs().join("kubectl")] {
        std::os::unix::fs::symlink(
            &program,
            programs.join(program.file_name().unwrap_or_default()),
        )?;
    }
    let kubeconfig = plane.path("kubeconfig");
    let exports = format!(
        "export KUBECONFIG={kubeconfig:?} XDG_STATE_HOME={state:?} PATH={programs:?}:\"$PATH\"\n"
    );
    let shell_file = ShellFile(shell_file);
    fs::write(&shell_file.0, exports)?;

    say("The playground is ready. In another terminal, this gives you its kubectl and trimtab:");
    show(&format!("source {}", shell_file.0.display()));
    say(
        "No containers run here. A pod is ready at once, unless its image has `broken` in its name.",
    );
    show("Press Ctrl-C to stop everything.");
    std::future::pending().await
}
