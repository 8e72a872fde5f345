//! TypeScript: its types are checked, it is bundled, and the bundle is put into QuickJS.

use trimtab_engine::files;

use super::Project;
use crate::{
    failure::Failure,
    output,
    plugin::{language::Language, tool::Tool},
};

const INSTALL_NODE: &str = "install Node.js 22.12 or later, as with `brew install node` or \
    `conda install -c conda-forge nodejs`, and then run `npm install`";

pub fn build(project: &Project) -> Result<Vec<u8>, Failure> {
    let mut node = Tool::new("node", &project.folder, INSTALL_NODE);
    node.command.arg("--version");
    node.output()?;

    // The bundler drops types without looking at them.
    let mut tsc = from_npm(project, "tsc");
    tsc.command.arg("--noEmit");
    tsc.run()?;

    let bundle = project.scratch_file("rule.js");
    let mut esbuild = from_npm(project, "esbuild");
    esbuild
        .command
        .args([Language::TypeScript.marker(), "--bundle", "--format=esm", "--target=es2022"])
        .args(["--platform=neutral", "--main-fields=module,main", "--log-level=warning"])
        // The SDK reads fields of package.json that may be missing.
        .args(["--minify", "--log-override:import-is-undefined=silent"])
        .args(["--external:trimtab:*", "--external:wasi:*"])
        .arg(format!("--outfile={}", bundle.display()));
    esbuild.run()?;
    // The entry module's text stays in the snapshot of the interpreter, and an imported one's does not.
    let entry = project.scratch_file("plugin.js");
    output::file(&entry, br#"export * from "./rule.js";"#)?;

    let component = project.scratch_file("plugin.wasm");
    let mut componentize = from_npm(project, "componentize-qjs");
    componentize
        .command
        // Without --sync the component is async. The next flag makes it fit in one ConfigMap.
        .args(["--sync", "--opt-size", "--world", &project.world])
        .arg("--wit")
        .arg(project.sdk.join("wit"))
        .arg("--js")
        .arg(&entry)
        .arg("--module-root")
        .arg(project.scratch.path())
        .arg("--output")
        .arg(&component);
    componentize.output()?;
    Ok(files::read_anywhere(&component)?)
}

/// A program that `npm install` has put in the project or, as workspaces have it, in a folder above.
fn from_npm(project: &Project, program: &str) -> Tool {
    let path = format!("node_modules/.bin/{program}");
    let mut places = project.folder.ancestors().map(|folder| folder.join(&path));
    let path = places.find(|place| place.exists()).unwrap_or(project.folder.join(&path));
    Tool::new(path, &project.folder, "run `npm install --include=dev` in the project's folder")
}
