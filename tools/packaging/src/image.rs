//! One OCI image for several architectures. Each has a static binary, certificate authorities and the licence.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{LOCAL_IMAGE, VERSION, binary::Architecture, in_repository, pack, sha256};

const BINARY: &str = "/usr/local/bin/trimtab";

pub fn file_name() -> String {
    format!("trimtab-{VERSION}-image.tar")
}

/// The blobs of an OCI layout that is being put together.
struct Blobs(PathBuf);

impl Blobs {
    /// Returns the blob's descriptor.
    fn store(&self, kind: &str, bytes: &[u8]) -> Result<Value> {
        let hex = sha256(bytes);
        fs::write(self.0.join(&hex), bytes)?;
        Ok(
            json!({"mediaType": media_type(kind), "digest": format!("sha256:{hex}"), "size": bytes.len()}),
        )
    }

    /// Stores a manifest or an index, which repeats its own type.
    fn store_typed(&self, kind: &str, mut content: Value) -> Result<Value> {
        (content["schemaVersion"], content["mediaType"]) = (2.into(), media_type(kind).into());
        self.store(kind, content.to_string().as_bytes())
    }
}

fn media_type(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}")
}

/// An archive in the OCI layout. `docker load` reads it too, and takes the first architecture.
pub fn build(binaries: &[(Architecture, PathBuf)], folder: &Path) -> Result<PathBuf> {
    let stage = tempfile::tempdir()?;
    let blobs = Blobs(stage.path().join("blobs/sha256"));
    fs::create_dir_all(&blobs.0)?;
    let name = format!("{LOCAL_IMAGE}:{VERSION}");
    let path_of = |blob: &Value| {
        blob["digest"].as_str().map(|digest| digest.replace("sha256:", "blobs/sha256/"))
    };

    let (mut manifests, mut for_docker) = (Vec::new(), None);
    for (architecture, binary) in binaries {
        let (plain, compressed) = layer(binary)?;
        let layer = blobs.store("layer.v1.tar+gzip", &compressed)?;
        let config = json!({
            "architecture": architecture.image,
            "os": "linux",
            "config": {"User": "65532:65532", "Entrypoint": [BINARY], "Cmd": ["run"]},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&plain))]},
        });
        let config = blobs.store("config.v1+json", config.to_string().as_bytes())?;
        for_docker.get_or_insert(
            json!({"Config": path_of(&config), "RepoTags": [name], "Layers": [path_of(&layer)]}),
        );
        let mut manifest =
            blobs.store_typed("manifest.v1+json", json!({"config": config, "layers": [layer]}))?;
        manifest["platform"] = json!({"architecture": architecture.image, "os": "linux"});
        manifests.push(manifest);
    }
    let mut index = blobs.store_typed("index.v1+json", json!({"manifests": manifests}))?;
    index["annotations"] =
        json!({"io.containerd.image.name": name, "org.opencontainers.image.ref.name": VERSION});

    for (file, content) in [
        ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
        ("index.json", json!({"schemaVersion": 2, "manifests": [index]})),
        ("manifest.json", json!([for_docker.context("no architecture is named")?])),
    ] {
        fs::write(stage.path().join(file), content.to_string())?;
    }
    fs::create_dir_all(folder)?;
    let archive = folder.join(file_name());
    pack(stage.path(), &["oci-layout", "index.json", "manifest.json", "blobs"], &archive)?;
    Ok(archive)
}

/// The image's one layer: as it is, and compressed.
fn layer(binary: &Path) -> Result<(Vec<u8>, Vec<u8>)> {
    let stage = tempfile::tempdir()?;
    let root = stage.path().join("root");
    for (source, place) in [
        (binary.into(), BINARY),
        (trimtab_programs::public_authorities()?, "/etc/ssl/certs/ca-certificates.crt"),
        (in_repository("LICENSE"), "/usr/share/doc/trimtab/LICENSE"),
    ] {
        let copy = root.join(place.trim_start_matches('/'));
        fs::create_dir_all(copy.parent().unwrap_or(&root))?;
        fs::copy(&source, copy).with_context(|| format!("cannot copy {}", source.display()))?;
    }
    let packed = |name: &str| -> Result<Vec<u8>> {
        pack(&root, &["."], &stage.path().join(name))?;
        Ok(fs::read(stage.path().join(name))?)
    };
    Ok((packed("layer.tar")?, packed("layer.tar.gz")?))
}
