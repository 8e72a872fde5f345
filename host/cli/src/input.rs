//! What people hand to a command: documents and plugins.

use std::{fs::File, io, path::Path, sync::Arc};

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::util::intstr::IntOrString};
use kube::Api;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use trimtab_api::policy;
use trimtab_decision::{
    DecisionKind, Json,
    document::{Document, DocumentError},
};
use trimtab_engine::{Engine, Limits, LoadError, Plugin, PluginRef, builtin, files, oci};
use trimtab_operator::policy::limits;
use trimtab_policy::parts::{self, ReadError};

use crate::{connection::Connection, failure::Failure};

#[derive(clap::Args)]
#[command(next_help_heading = "Limits of one call, as in a policy")]
pub struct LimitArgs {
    /// [default: 64Mi]
    #[arg(long, value_name = "BYTES")]
    memory: Option<String>,
    /// [default: 500 million, plus 2,000 per byte of the request]
    #[arg(long, value_parser = clap::value_parser!(i64).range(1..))]
    fuel: Option<i64>,
    /// [default: 2s]
    #[arg(long, value_name = "TIME")]
    timeout: Option<String>,
}

impl LimitArgs {
    pub fn read(&self) -> Result<Limits, Failure> {
        let spec = policy::Limits {
            memory: self.memory.clone().map(IntOrString::String),
            fuel: self.fuel,
            timeout: self.timeout.clone(),
        };
        limits::read(Some(&spec))
            .map_err(|why| Failure::bad_input(why.replacen("limits.", "--", 1)))
    }
}

/// Reads a text file, however it was saved, or standard input for `-`.
pub fn text(path: &Path) -> Result<Document, Failure> {
    let document = if path == Path::new("-") {
        Document::read(io::stdin())
    } else {
        File::open(path).map_err(DocumentError::from).and_then(Document::read)
    };
    document.map_err(blame(path))
}

/// What messages call the file at `path`.
pub fn file_name(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// For `map_err`: names the file that an error is in.
pub fn blame(path: &Path) -> impl FnOnce(DocumentError) -> Failure {
    move |error| Failure::bad_input(format!("{}: {error}", file_name(path)))
}

/// Reads an object in JSON or YAML.
pub fn document<T: DeserializeOwned + Send>(path: &Path) -> Result<T, Failure> {
    let document = text(path)?;
    // serde would read it as a struct's fields in order.
    if document.text().trim_start().starts_with('[') {
        return Err(blame(path)(DocumentError::Content(
            "it is a list, and must be an object".into(),
        )));
    }
    document.parse().map_err(blame(path))
}

/// Reads the value of `--settings`, which is the settings themselves or `@FILE`.
pub fn settings(text: &str) -> Result<Json, Failure> {
    if let Some(path) = text.strip_prefix('@') {
        return Ok(Value::Object(document::<Option<_>>(path.as_ref())?.unwrap_or_default()).into());
    }
    let parsed = Document::decode(text.as_bytes())
        .and_then(|document| document.parse::<Map<String, Value>>());
    let fields = parsed.map_err(|error| {
        Failure::bad_input(format!("--settings must be a JSON object: {error}"))
    })?;
    Ok(Value::Object(fields).into())
}

pub async fn plugin(
    reference: &PluginRef,
    connection: &Connection,
) -> Result<Arc<Plugin>, Failure> {
    load(reference, &plugin_bytes(reference, connection).await?)
}

pub fn load(reference: &PluginRef, bytes: &[u8]) -> Result<Arc<Plugin>, Failure> {
    Engine::new()?.load(bytes).map_err(|error| refusal(reference, &error))
}

/// The decision to use `plugin` for. It must be named if the plugin makes several.
pub fn decision_of(
    reference: &PluginRef,
    plugin: &Plugin,
    named: Option<DecisionKind>,
) -> Result<DecisionKind, Failure> {
    if let Some(decision) = named {
        plugin.makes(decision).map_err(|error| refusal(reference, &error))?;
        return Ok(decision);
    }
    let names: Vec<_> = plugin.decisions().iter().map(|decision| decision.name()).collect();
    if names.len() > 1 {
        let names = names.join(", ");
        return Err(Failure::bad_input(format!(
            "{reference} makes several decisions; choose one with --decision: {names}"
        )));
    }
    Ok(plugin.decision())
}

pub async fn plugin_bytes(
    reference: &PluginRef,
    connection: &Connection,
) -> Result<Vec<u8>, Failure> {
    Ok(match reference {
        PluginRef::Oci(artifact) => pull(artifact, None, connection).await?.bytes,
        PluginRef::Builtin(name) => builtin::bytes(name).map_err(Failure::bad_input)?.to_vec(),
        PluginRef::File(path) => files::read_anywhere(path).map_err(Failure::bad_input)?,
        PluginRef::ConfigMap { name, key } => {
            let (client, namespace) = connection.client()?;
            let place = format!("the ConfigMap {namespace}/{name}");
            let api = Api::<ConfigMap>::namespaced(client, &namespace);
            let cannot_read = || Failure::cannot(format!("read {place}"));
            let config_map = api.get(name).await.map_err(cannot_read())?;
            parts::read(&api, &config_map, key).await.map_err(|error| match error {
                ReadError::Damaged(why) => Failure::bad_input(format!("{place} {why}")),
                ReadError::Request(error) => cannot_read()(error),
            })?
        }
    })
}

pub async fn pull(
    artifact: &oci::Artifact,
    key: Option<&oci::PublicKey>,
    connection: &Connection,
) -> Result<oci::Pulled, Failure> {
    let pulled = oci::pull(artifact, &connection.access_to(artifact), key).await;
    pulled.map_err(|error| Failure::failed(format!("{artifact}: {error}")))
}

pub fn refusal(reference: &PluginRef, error: &LoadError) -> Failure {
    let message = format!("{reference}: {error}");
    match error {
        LoadError::Faulted(_) => Failure::failed(message),
        _ => Failure::bad_input(message),
    }
}

/// Takes `NAME`, or `KIND/NAME` as kubectl prints it.
pub fn object_name(text: &str) -> Result<String, &'static str> {
    let name = text.split_once('/').map_or(text, |(_, name)| name);
    let is_legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_legal) {
        return Err("a name has lower-case letters, digits, hyphens and dots");
    }
    Ok(name.into())
}
