//! What `make dist` wrote. A binary for another architecture runs under QEMU.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use trimtab_harness::{
    binaries::{stdout_of, succeed, tool},
    registry::Registry,
};
use trimtab_packaging::{VERSION, archive, binary::Architecture, release};

use crate::fixture::{assert_mentions, in_repository};

pub fn folder() -> Result<PathBuf> {
    Ok(env::var_os("TRIMTAB_DIST").context("the Makefile sets TRIMTAB_DIST")?.into())
}

fn architectures() -> Result<Vec<Architecture>> {
    let names = env::var("TRIMTAB_ARCHITECTURES")?;
    ensure!(!names.trim().is_empty(), "no architecture is named");
    names.split_whitespace().map(str::parse).collect()
}

/// Unpacks an archive, and returns the path of its binary.
fn unpack(architecture: Architecture, place: &Path) -> Result<PathBuf> {
    let archive = folder()?.join(archive::file_name(architecture));
    succeed(
        Command::new("tar").args(["--strip-components=1", "-xf"]).arg(archive).current_dir(place),
    )?;
    Ok(place.join("trimtab"))
}

#[test]
#[ignore = "needs the files of `make dist`; `make test-dist` runs it"]
fn each_binary_is_static_lists_its_crates_and_runs_the_released_plugins() -> Result<()> {
    let sums = stdout_of(
        Command::new("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(folder()?),
    )?;
    assert_eq!(sums.lines().count(), 2 + architectures()?.len(), "{sums}");
    for architecture in architectures()? {
        let place = tempfile::tempdir()?;
        let binary = unpack(architecture, place.path())?;
        let headers = stdout_of(
            Command::new("readelf")
                .args(["--program-headers", "--dynamic", "--sections"])
                .arg(&binary),
        )?;
        assert!(
            headers.contains("LOAD") && !headers.contains("INTERP") && !headers.contains("NEEDED"),
            "{headers}"
        );

        assert!(!headers.contains(".symtab"), "it is not stripped");

        let mut syft = Command::new(tool("syft")?);
        syft.env_clear().env("HOME", place.path()).env("SYFT_CHECK_FOR_APP_UPDATE", "false");
        let crates = stdout_of(
            syft.args(["scan", "--output=purls"]).arg(format!("file:{}", binary.display())),
        )?;
        for name in ["wasmtime", "kube-client", "rustls", "mimalloc"] {
            assert_mentions(&crates, &format!("pkg:cargo/{name}@"));
        }

        for decision in ["batch", "conditions", "driver", "placement", "promotion"] {
            let mut command = Command::new(&binary);
            if architecture.machine != env::consts::ARCH {
                command = Command::new(tool(&format!("qemu-{}-static", architecture.machine))?);
                command.arg(&binary);
            }
            command.args([
                "test",
                "--plugin",
                &format!("{decision}.wasm"),
                &format!("{decision}.yaml"),
            ]);
            let report = stdout_of(command.env_clear().current_dir(in_repository("tests/frozen")))?;
            assert_mentions(&report, " passed, 0 failed");
        }
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the files of `make dist`; `make test-dist` runs it"]
async fn the_published_image_has_each_binary_and_no_library_and_the_chart_is_beside_it()
-> Result<()> {
    let registry = Registry::start(false).await?;
    release::publish(&folder()?, &format!("{}/team/trimtab", registry.address))?;
    for architecture in architectures()? {
        let fetch = format!(
            "--plain-http --platform linux/{} REGISTRY/team/trimtab:{VERSION}",
            architecture.image
        );
        let manifest: Value =
            serde_json::from_str(&registry.run(&format!("oras manifest fetch {fetch}"))?)?;
        let layer =
            registry.blob_file(manifest["layers"][0]["digest"].as_str().context("no layer")?);
        let place = tempfile::tempdir()?;
        let listing = stdout_of(Command::new("tar").arg("-xzvf").arg(layer).current_dir(&place))?;
        let files: Vec<_> = listing.lines().filter(|path| !path.ends_with('/')).collect();
        assert_eq!(
            files,
            [
                "./etc/ssl/certs/ca-certificates.crt",
                "./usr/local/bin/trimtab",
                "./usr/share/doc/trimtab/LICENSE"
            ]
        );
        assert!(
            fs::read(place.path().join(files[1]))?
                == fs::read(unpack(architecture, place.path())?)?
        );
    }
    let chart = format!("oci://REGISTRY/team/trimtab/charts/trimtab --version {VERSION}");
    let rendered =
        registry.run(&format!("helm template --plain-http --kubeconfig=/dev/null {chart}"))?;
    let image = env::var("TRIMTAB_IMAGE")?;
    assert_mentions(&rendered, &format!("image: \"{image}:{VERSION}\""));
    Ok(())
}
