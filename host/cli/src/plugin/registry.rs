use std::path::PathBuf;

use trimtab_engine::{
    PluginRef,
    oci::{self, Artifact, PublicKey},
};

use crate::{connection::Connection, failure::Failure, input, output};

#[derive(clap::Args)]
#[command(
    after_help = "It uses what `docker login` stored.\n\nExample:\n  trimtab plugin push canary.wasm oci://registry.example/policies/canary:1.2"
)]
pub struct PushArgs {
    /// A file, or any other plugin reference
    #[arg(value_parser = PluginRef::from_argument)]
    plugin: PluginRef,
    #[arg(value_name = "oci://REGISTRY/REPO:TAG")]
    artifact: Artifact,
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  trimtab plugin pull oci://registry.example/policies/canary:1.2 -o canary.wasm --key cosign.pub"
)]
pub struct PullArgs {
    #[arg(value_name = "oci://REGISTRY/REPO:TAG")]
    artifact: Artifact,
    /// Where to write it
    #[arg(short, long, value_name = "FILE", default_value = "plugin.wasm")]
    output: PathBuf,
    /// Require a cosign signature by this public key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

pub async fn push(
    PushArgs { plugin, artifact }: PushArgs,
    connection: &Connection,
) -> Result<(), Failure> {
    if artifact.is_pinned() {
        return Err(Failure::bad_input("push to a tag; the digest follows from the content"));
    }
    let bytes = input::plugin_bytes(&plugin, connection).await?;
    let interfaces = input::load(&plugin, &bytes)?.interfaces();
    let pushed = oci::push(&artifact, &connection.access_to(&artifact), bytes, &interfaces).await;
    let manifest = pushed.map_err(|error| Failure::failed(format!("{artifact}: {error}")))?;
    output::result(&artifact.pinned_to(manifest).to_string())
}

pub async fn pull(
    PullArgs { artifact, output: path, key }: PullArgs,
    connection: &Connection,
) -> Result<(), Failure> {
    let read_key = |path: PathBuf| {
        input::text(&path)?
            .text()
            .parse::<PublicKey>()
            .map_err(|why| Failure::bad_input(format!("{}: {why}", path.display())))
    };
    let key = key.map(read_key).transpose()?;
    let pulled = input::pull(&artifact, key.as_ref(), connection).await?;
    output::file(&path, &pulled.bytes)?;
    output::note(&format!("pulled {}", artifact.pinned_to(pulled.manifest)));
    output::result(&path.display().to_string())
}
