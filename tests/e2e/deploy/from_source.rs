//! What a newcomer builds from a clone. Each builds with cargo, so they run after the other tests and one at a time.

use std::{
    env, fs,
    process::{Child, Command, Stdio},
};

use anyhow::{Result, ensure};
use trimtab_harness::{
    ControlPlane, Setup, binaries::succeed, kubelet::Kubelet, stateful_set::Set, until,
    until_within,
};

use crate::{
    fixture::{Ran, assert_mentions, in_repository},
    policy::teams::Page,
};

/// A command in the clone, without the variables that cargo gives a test. Some build scripts watch those.
fn in_the_clone(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        let name = name.to_string_lossy();
        if name.starts_with("CARGO_PKG_")
            || name.starts_with("CARGO_MANIFEST_")
            || name == "OUT_DIR"
        {
            command.env_remove(&*name);
        }
    }
    command.current_dir(in_repository("")).env("KUBECONFIG", "/dev/null");
    command
}

/// The README's way from an empty cluster to a guarded rollout, as a script.
fn first_rollout() -> Result<String> {
    let page = Page::read("README.md")?;
    let blocks =
        ["take-over.sh", "guard.sh", "roll-out.sh", "finish.sh"].map(|name| page.file(name));
    Ok(blocks.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

async fn shell(mut bash: Command, script: String) -> Result<String> {
    bash.args(["-euo", "pipefail", "-c", &script]);
    let ran = Ran::try_from(tokio::task::spawn_blocking(move || bash.output()).await??)?;
    ensure!(ran.status == Some(0), "{}{}", ran.stdout, ran.stderr);
    Ok(ran.stdout)
}

#[test]
#[ignore = "builds with cargo; `make test-install` runs it"]
fn make_demo_plays_to_its_end_and_leaves_nothing() -> Result<()> {
    let temporary = tempfile::tempdir()?;
    let ran: Ran =
        in_the_clone("make").arg("demo").env("TMPDIR", temporary.path()).output()?.try_into()?;
    assert_eq!(ran.status, Some(0), "{}{}", ran.stdout, ran.stderr);
    for words in [
        "objects in etcd:  v2: 300",
        "RolledBack",
        "Frozen",
        "InUse",
        "nothing was restarted",
        "standby activate shop",
    ] {
        assert_mentions(&ran.stdout, words);
    }
    assert_eq!(fs::read_dir(&temporary)?.count(), 0);
    Ok(())
}

/// Dropping it interrupts make, which passes that on, as Ctrl-C would.
struct Playground(Child);

impl Drop for Playground {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = Command::new("sh").args(["-c", &format!("kill -TERM {}", self.0.id())]).status();
        let _ = self.0.wait();
    }
}

#[tokio::test]
#[ignore = "builds with cargo; `make test-install` runs it"]
async fn the_readme_leads_to_a_guarded_rollout_in_the_playground() -> Result<()> {
    let shell_file = in_repository("target/playground.env");
    ensure!(!shell_file.exists(), "stop your own playground first");
    let mut make = in_the_clone("make");
    let mut playground = Playground(make.arg("playground").stdin(Stdio::null()).spawn()?);
    until_within(std::time::Duration::from_secs(1800), "the playground", async || {
        ensure!(playground.0.try_wait()?.is_some() || shell_file.exists(), "it is not ready");
        Ok(())
    })
    .await?;
    let script = Page::read("README.md")?.file("enter.sh")?.to_owned() + &first_rollout()?;
    let output = shell(in_the_clone("bash"), script).await?;
    for words in ["CanaryUnchecked", "1/4 updated", "RolledOut"] {
        assert_mentions(&output, words);
    }
    // A rule with a mistake is refused whole, and `status` shows the mistake and what stays in force.
    let mistake = r#"{"spec": {"settings": {"rules": [{"when": "request.images.absent == \"\"", "then": "wait"}]}}}"#;
    let script = format!(
        "source target/playground.env
         kubectl patch decisionpolicy my-rule --type=merge --patch='{mistake}'
         kubectl wait --for=condition=Ready=False decisionpolicy/my-rule --timeout=2m
         trimtab status 2>&1"
    );
    let status = shell(in_the_clone("bash"), script).await?;
    assert_mentions(&status, r#"there is no key "absent""#);
    assert_mentions(&status, "stays active");
    assert!(!status.contains("hold policy"), "{status}");
    drop(playground);
    assert!(!shell_file.exists());
    Ok(())
}

#[tokio::test]
#[ignore = "builds with cargo; `make test-install` runs it"]
async fn the_installed_binary_needs_nothing_from_the_clone() -> Result<()> {
    let plane = ControlPlane::start(Setup::default()).await?;
    // Unoptimised, it shares the demo's build. `make test-dist` covers an optimised one.
    let mut cargo = in_the_clone("cargo");
    succeed(
        cargo
            .args(["install", "--locked", "--path", "host/cli", "--profile=demo", "--root"])
            .arg(plane.path("")),
    )?;
    let installed = plane.path("bin/trimtab");
    plane.install_crds(&installed).await?;
    let (host, _kubelet) = (plane.start_host(&installed, &[]).await?, Kubelet::start(&plane));
    until("the service account", async || plane.kubectl(&["get", "serviceaccount", "default"]))
        .await?;

    fs::create_dir(plane.path("examples"))?;
    fs::copy(
        in_repository("examples/first-rollout.yaml"),
        plane.path("examples/first-rollout.yaml"),
    )?;
    let mut bash = plane.command("/bin/bash".as_ref());
    bash.env("PATH", env::join_paths([&plane.path("bin"), plane.programs(), "/usr/bin".as_ref()])?)
        .env("XDG_STATE_HOME", plane.path("state"));
    fs::create_dir(plane.path("state"))?;
    std::os::unix::fs::symlink(host.state_dir(), plane.path("state/trimtab"))?;
    shell(bash, first_rollout()?).await?;
    assert_eq!(Set { plane: &plane, name: "web" }.images().await?, ["nginx:1.28"; 4].join(" "));

    plane.run(&installed, &["plugin", "new", "canary", "--decision", "batch"])?;
    let clone = in_repository("").canonicalize()?;
    let mut grep = Command::new("grep");
    assert_eq!(grep.arg("-rF").arg(clone).arg(plane.path("canary")).status()?.code(), Some(1));
    assert!(plane.path("canary/vendor/trimtab/plugins/sdk/src/lib.rs").is_file());
    Ok(())
}
