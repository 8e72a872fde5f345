//! Go, by its own compiler. That makes a module for WASI 0.1, which an adapter turns into a component.

use trimtab_engine::files;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding};

use super::Project;
use crate::{
    failure::Failure,
    plugin::tool::{INSTALL_GO, Tool},
};

pub fn build(project: &Project) -> Result<Vec<u8>, Failure> {
    let module = project.scratch_file("module.wasm");
    let mut go = Tool::new("go", &project.folder, INSTALL_GO);
    go.command
        .envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")])
        // With no paths and no commit in it, the same source gives the same digest.
        .args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false"])
        .args(["-ldflags=-checklinkname=0 -s -w", "-o"])
        .arg(&module)
        .arg(".");
    go.run()?;
    as_component(project, files::read_anywhere(&module)?).map_err(|error| {
        Failure::bad_input(format!(
            "the Go program does not implement {}, which trimtab.yaml names: {error:#}",
            project.world
        ))
    })
}

fn as_component(project: &Project, mut module: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    let mut contract = wit_parser::Resolve::new();
    let (package, _) = contract.push_dir(project.sdk.join("wit"))?;
    let world = contract.select_world(&[package], Some(&project.world))?;
    wit_component::embed_component_metadata(&mut module, &contract, world, StringEncoding::UTF8)?;
    ComponentEncoder::default()
        .module(&module)?
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
        .encode()
}
