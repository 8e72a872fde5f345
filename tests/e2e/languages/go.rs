use std::fs;

use anyhow::Result;
use trimtab_decision::DecisionKind;

use super::Project;
use crate::fixture::assert_mentions;

const LINT: &str = r#"test -z "$(gofmt -l .)"; staticcheck ./..."#;

fn new(decision: &str) -> Result<Project> {
    Project::new("go", decision, &["go", "staticcheck"])
}

#[tokio::test]
async fn a_go_plugin_goes_from_an_empty_folder_to_deciding_a_live_rollout() -> Result<()> {
    let project = new("batch")?;
    assert_mentions(&project.build_without_tools()?, "go is missing; install Go");
    // The rule sleeps, and logs only if its clock shows exactly that.
    let sleeps = "start := time.Now()\n\ttime.Sleep(time.Hour)\n\t\
        if time.Since(start).Round(time.Millisecond) == time.Hour {\n\t\t\
        fmt.Println(\"asked about\", request.Replicas, \"pods\")\n\t}\n\t// The host";
    project.replace("main.go", "// The host", sleeps)?;
    project.replace("main.go", "\"fmt\"", "\"fmt\"\n\t\"time\"")?;
    project.succeeds("trimtab plugin build")?;
    project.decides_a_live_rollout(&project.readme_block(1)?).await
}

#[test]
fn each_go_starter_passes_its_tests_and_linters() -> Result<()> {
    for decision in DecisionKind::ALL {
        let project = new(decision.name())?;
        project.build_and_test()?;
        project.succeeds(LINT)?;
    }
    Ok(())
}

#[test]
fn the_go_sdk_passes_its_tests_and_linters() -> Result<()> {
    let checks = format!("go vet ./...; {LINT}");
    let script = format!(
        "cd third_party/trimtab; go test ./...; {checks}; export GOOS=wasip1 GOARCH=wasm; {checks}"
    );
    new("batch")?.succeeds(&script).map(drop)
}

/// The SDK reads and writes the contract's binary form itself.
#[test]
fn every_field_reaches_a_go_plugin_and_comes_back() -> Result<()> {
    for decision in DecisionKind::ALL {
        let project = new(decision.name())?;
        fs::remove_file(project.folder.join("main_test.go"))?;
        project.take("go/tests/echo/echo.go", "echo.go")?;
        for file in ["main.go", "cases.yaml"] {
            project.take(&format!("go/tests/echo/{decision}/{file}"), file)?;
        }
        project.succeeds(&format!("go vet .; {LINT}"))?;
        project.passes_its_cases()?;
    }
    Ok(())
}

#[test]
fn a_panic_at_load_shows_its_cause_and_another_decision_is_named() -> Result<()> {
    let project = new("batch")?;
    project.replace(
        "main.go",
        "func init() {",
        "func init() { panic(\"no table\") }\nfunc init() {",
    )?;
    let ran = project.run("trimtab plugin build")?;
    assert!(!project.folder.join("plugin.wasm").exists());
    assert!(ran.stderr.trim_end().ends_with("panic: no table"), "{}", ran.stderr);

    project.replace("trimtab.yaml", "batch", "driver")?;
    let ran = project.run("trimtab plugin build")?;
    assert_eq!(ran.status, Some(2));
    assert_mentions(&ran.stderr, "does not implement trimtab:driver/policy");
    Ok(())
}

#[test]
fn upgrade_reaches_the_copy_that_go_mod_vendor_made() -> Result<()> {
    let project = new("batch")?;
    project.succeeds("echo '// outdated' >>third_party/trimtab/sdk.go; go mod vendor")?;
    let vendored = || fs::read_to_string(project.folder.join("vendor/trimtab.dev/sdk/sdk.go"));
    assert!(vendored()?.contains("// outdated"));
    project.succeeds("trimtab plugin upgrade")?;
    assert!(!vendored()?.contains("// outdated"));
    Ok(())
}
