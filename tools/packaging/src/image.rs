//! An OCI image with no shell: the binary, the C libraries that it links, and certificate authorities.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{VERSION, in_repository, pack, stdout_of};

const BINARY: &str = "/usr/local/bin/trimtab";
const AUTHORITIES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

pub fn fill_root(binary: &Path, root: &Path) -> Result<()> {
    let authorities = AUTHORITIES
        .iter()
        .map(Path::new)
        .find(|path| path.exists())
        .context("install the package ca-certificates")?;
    let linked = stdout_of(Command::new("ldd").arg(binary))?;
    let libraries = linked
        .split_whitespace()
        .filter(|word| word.starts_with('/'))
        .map(|path| (PathBuf::from(path), path));
    let own = [
        (binary.into(), BINARY),
        (authorities.into(), AUTHORITIES[0]),
        (in_repository("LICENSE"), "/usr/share/doc/trimtab/LICENSE"),
    ];
    for (source, place) in libraries.chain(own) {
        let copy = root.join(place.trim_start_matches('/'));
        fs::create_dir_all(copy.parent().unwrap_or(root))?;
        fs::copy(&source, copy).with_context(|| format!("cannot copy {}", source.display()))?;
    }
    Ok(())
}

/// An archive in the OCI layout, which `docker load` reads too.
pub fn build(binary: &Path, folder: &Path) -> Result<PathBuf> {
    let stage = tempfile::tempdir()?;
    let [root, layer, blobs] =
        ["root", "layer.tar", "blobs/sha256"].map(|name| stage.path().join(name));
    fill_root(binary, &root)?;
    pack(&root, &["."], &layer)?;
    fs::create_dir_all(&blobs)?;
    let store = |kind: &str, bytes: &[u8]| -> Result<Value> {
        let hex: String = ring::digest::digest(&ring::digest::SHA256, bytes)
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        fs::write(blobs.join(&hex), bytes)?;
        Ok(
            json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": format!("sha256:{hex}"), "size": bytes.len()}),
        )
    };

    let layer = store("layer.v1.tar", &fs::read(layer)?)?;
    let config = json!({
        "architecture": std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"),
        "os": "linux",
        "config": {"User": "65532:65532", "Entrypoint": [BINARY], "Cmd": ["run"]},
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
    });
    let config = store("config.v1+json", config.to_string().as_bytes())?;
    let manifest = json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "config": config, "layers": [layer]});
    let mut manifest = store("manifest.v1+json", manifest.to_string().as_bytes())?;
    let name = format!("localhost/trimtab:{VERSION}");
    manifest["annotations"] =
        json!({"io.containerd.image.name": name, "org.opencontainers.image.ref.name": VERSION});

    let path_of = |blob: &Value| {
        blob["digest"].as_str().map(|digest| digest.replace("sha256:", "blobs/sha256/"))
    };
    let files = [
        ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
        ("index.json", json!({"schemaVersion": 2, "manifests": [manifest]})),
        (
            "manifest.json",
            json!([{"Config": path_of(&config), "RepoTags": [name], "Layers": [path_of(&layer)]}]),
        ),
    ];
    for (file, content) in files {
        fs::write(stage.path().join(file), content.to_string())?;
    }
    fs::create_dir_all(folder)?;
    let archive = folder.join(format!("trimtab-{VERSION}-image.tar"));
    pack(stage.path(), &["oci-layout", "index.json", "manifest.json", "blobs"], &archive)?;
    Ok(archive)
}
