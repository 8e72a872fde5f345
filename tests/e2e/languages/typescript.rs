use std::fs;

use anyhow::Result;
use trimtab_decision::DecisionKind;
use trimtab_plan::config_map::MOST_BYTES;

use super::Project;
use crate::fixture::assert_mentions;

fn new(decision: &str) -> Result<Project> {
    Project::new("typescript", decision, &["node"])
}

#[tokio::test]
async fn a_typescript_plugin_goes_from_an_empty_folder_to_deciding_a_live_rollout() -> Result<()> {
    let project = new("batch")?;
    assert_mentions(&project.build_without_tools()?, "node is missing; install Node.js");
    assert_mentions(&project.run("trimtab plugin build")?.stderr, "is missing; run `npm install");

    let logs = "console.log(`asked about ${request.replicaz} pods`);\n  // The host";
    project.replace("src/plugin.ts", "// The host", logs)?;
    let mistyped = project.run("npm install; trimtab plugin build")?;
    assert_eq!(mistyped.status, Some(1));
    assert_mentions(&mistyped.stderr, "replicaz");

    project.replace("src/plugin.ts", "replicaz", "replicas")?;
    project.succeeds("trimtab plugin build")?;
    project.decides_a_live_rollout(&project.readme_block(1)?).await
}

#[test]
fn each_typescript_starter_passes_its_tests_and_linter_and_fits_in_a_config_map() -> Result<()> {
    for decision in DecisionKind::ALL {
        let project = new(decision.name())?;
        project.build_and_test()?;
        let size = fs::read(project.folder.join("plugin.wasm"))?.len();
        assert!(size <= MOST_BYTES, "{decision}: {size}");
    }
    Ok(())
}

#[test]
fn a_realistic_rule_fits_in_a_config_map_and_common_mistakes_are_named() -> Result<()> {
    let project = new("batch")?;
    project.take("typescript/tests/realistic/plugin.ts", "src/plugin.ts")?;
    project.succeeds("rm src/plugin.test.ts; npm install; npm run lint; trimtab plugin build")?;
    assert!(fs::read(project.folder.join("plugin.wasm"))?.len() <= MOST_BYTES);

    project.take("typescript/tests/mistakes/plugin.ts", "src/plugin.ts")?;
    project.take("typescript/tests/mistakes/cases.yaml", "cases.yaml")?;
    project.succeeds("npm pkg delete version description; npm run lint")?;
    project.passes_its_cases()
}
