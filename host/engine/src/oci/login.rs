//! Finds the login for a registry, in docker's configuration or in a pull secret. No error quotes either.

use std::{env, fs, path::PathBuf};

use docker_credential::{CredentialRetrievalError as Error, DockerCredential};
use serde_json::{Map, Value, json};
use trimtab_decision::document::Document;

use super::{Artifact, keyring};

#[derive(Clone, PartialEq, Eq)]
pub struct Login(pub(super) Secret);

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Secret {
    Password {
        user: String,
        password: String,
    },
    /// An OAuth refresh token, which the token service exchanges. Azure's logins leave one.
    IdentityToken(String),
    /// A token that the registry takes as it is.
    RegistryToken(String),
}

impl Login {
    /// What `docker login` or `oras login` stored for this user, in a file or with a helper.
    pub fn of_this_user(registry: &str) -> Result<Option<Self>, String> {
        let named = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
        let folder = named.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".docker")));
        let file = folder.and_then(|folder| fs::read(folder.join("config.json")).ok());
        match file.map(|bytes| parse(&bytes)) {
            Some(Ok(config)) => Self::find(config, registry),
            // The registry may well be public.
            Some(Err(_)) | None => Ok(None),
        }
    }

    /// From a pull secret's `.dockerconfigjson`, by the registry alone. The credential helpers that it
    /// names never run.
    pub fn from_config(config: &[u8], registry: &str) -> Result<Option<Self>, String> {
        Self::find(json!({"auths": parse(config)?["auths"]}), registry)
    }

    /// The logins of a pull secret that the kubelet would try for `artifact`, in its order. `config` is
    /// a `.dockerconfigjson` or a `.dockercfg`.
    pub fn from_pull_secret(config: &[u8], artifact: &Artifact) -> Result<Vec<Self>, String> {
        let config = parse(config)?;
        let auths = config.get("auths").unwrap_or(&config);
        let keys = auths.as_object().into_iter().flat_map(Map::keys);
        let registry = artifact.registry();
        let mut logins = Vec::new();
        for key in keyring::matching(keys, artifact) {
            let mut entry = auths[key].clone();
            // To the kubelet, `auth` overrides the other two.
            if let Some(entry) = entry.as_object_mut()
                && entry.get("auth").is_some_and(|auth| auth != "")
            {
                entry.remove("username");
                entry.remove("password");
            }
            logins.extend(Self::find(json!({"auths": {docker_name(registry): entry}}), registry)?);
        }
        if logins.is_empty() {
            // docker reads `https://host/anything` as the host alone.
            logins.extend(Self::find(json!({"auths": auths}), registry)?);
        }
        Ok(logins)
    }

    fn find(mut config: Value, registry: &str) -> Result<Option<Self>, String> {
        let name = docker_name(registry);
        // Many tools write every field, and an empty one would hide the login beside it.
        let entries = config.get_mut("auths").and_then(Value::as_object_mut);
        for entry in entries.into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut)
        {
            entry.retain(|_, value| value != "");
        }
        if let Some(config) = config.as_object_mut() {
            config.retain(|_, value| value != "");
        }
        if let Some(token) = config["auths"][name]["registrytoken"].as_str() {
            return Ok(Some(Self(Secret::RegistryToken(token.into()))));
        }
        match docker_credential::get_credential_from_reader(config.to_string().as_bytes(), name) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                Ok(Some(Self(Secret::Password { user, password })))
            }
            Ok(DockerCredential::IdentityToken(token)) => {
                Ok(Some(Self(Secret::IdentityToken(token))))
            }
            // A helper fails when it has nothing for a registry, which may well be public.
            Err(
                Error::NoCredentialConfigured
                | Error::ConfigReadError
                | Error::HelperFailure { .. },
            ) => Ok(None),
            Err(error) => Err(error.to_string()),
        }
    }
}

fn parse(config: &[u8]) -> Result<Value, &'static str> {
    let document = Document::decode(config).ok();
    document.and_then(|document| serde_json::from_str(document.text()).ok()).ok_or("it is not JSON")
}

fn docker_name(registry: &str) -> &str {
    if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry }
}
