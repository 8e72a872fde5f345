use anyhow::Result;
use trimtab_harness::registry::Registry;

use super::Project;
use crate::{cli, fixture::assert_mentions};

#[tokio::test]
async fn a_python_plugin_goes_from_an_empty_folder_to_deciding_a_live_rollout() -> Result<()> {
    let project = Project::new("python", "batch", &["python"])?;
    assert_mentions(
        &project.build_without_tools()?,
        "componentize-py is missing; run `python3 -m venv",
    );
    let logs = "print(f\"asked about {request.replicas} pods\")\n    # The host";
    project.replace("app.py", "# The host", logs)?;
    project.build_and_test()?;

    let registry = Registry::start(false).await?;
    let apply = project.readme_block(1)?.replace("registry.example", &registry.address);
    project.decides_a_live_rollout(&apply).await?;

    // These need the same tools, which take long to install.
    for file in ["app.py", "cases.yaml", "pyproject.toml"] {
        project.take(&format!("python/tests/mistakes/{file}"), file)?;
    }
    project
        .succeeds("rm test_app.py; .venv/bin/ruff check app.py; .venv/bin/mypy --strict app.py")?;
    project.passes_its_cases()
}

#[test]
fn a_decision_without_a_starter_is_refused_and_nothing_is_written() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let project = folder.path().join("rule");
    let new = ["plugin", "new", "--language", "python", "--decision", "driver"];
    let ran = cli::run(&[&new[..], &[&project.to_string_lossy()]].concat(), b"")?;
    assert_eq!(ran.status, Some(2));
    assert_mentions(&ran.stderr, "no starter for driver in python");
    assert!(!project.exists());
    Ok(())
}
