//! Finds the login for a registry, in docker's configuration or in a pull secret. No error quotes either.

use std::{env, fs, path::PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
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
    /// What `docker login` or `oras login` stored for this user, with a helper or else in the file.
    pub fn of_this_user(registry: &str) -> Result<Option<Self>, String> {
        let named = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
        let folder = named.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".docker")));
        let file = folder.unwrap_or_default().join("config.json");
        let bytes = fs::read(&file).unwrap_or_default();
        if bytes.trim_ascii().is_empty() {
            return Ok(None);
        }
        let config = parse(&bytes).map_err(|why| format!("{}: {why}", file.display()))?;

        let from_helper = Self::from_helper(&config, docker_name(registry));
        if let Ok(Some(login)) = from_helper {
            return Ok(Some(login));
        }
        // docker reads any key as its host alone.
        let keys = config["auths"].as_object().into_iter().flat_map(Map::keys);
        let mut keys: Vec<_> = keys.filter(|key| keyring::is_for_registry(key, registry)).collect();
        keys.sort_by_key(|key| *key != docker_name(registry));
        match Self::from_entries(&config["auths"], &keys)?.into_iter().next() {
            Some(login) => Ok(Some(login)),
            None => from_helper,
        }
    }

    /// From a pull secret's `.dockerconfigjson`, by the registry alone. The credential helpers that it
    /// names never run.
    pub fn from_config(config: &[u8], registry: &str) -> Result<Option<Self>, String> {
        Ok(Self::for_repository(config, registry, "")?.into_iter().next())
    }

    /// The logins of a pull secret that the kubelet would try for `artifact`, in its order. `config` is
    /// a `.dockerconfigjson` or a `.dockercfg`.
    pub fn from_pull_secret(config: &[u8], artifact: &Artifact) -> Result<Vec<Self>, String> {
        Self::for_repository(config, artifact.registry(), &artifact.repository)
    }

    fn for_repository(
        config: &[u8],
        registry: &str,
        repository: &str,
    ) -> Result<Vec<Self>, String> {
        let config = parse(config)?;
        let auths = config.get("auths").unwrap_or(&config);
        let keys = || auths.as_object().into_iter().flat_map(Map::keys);
        let mut matching = keyring::matching(keys(), registry, repository);
        if matching.is_empty() {
            // Some tools write a URL with a path of their own, such as `https://host/artifactory`.
            matching.extend(
                keys().filter(|key| key.contains("://") && keyring::is_for_registry(key, registry)),
            );
        }
        Self::from_entries(auths, &matching)
    }

    fn from_entries(auths: &Value, keys: &[&String]) -> Result<Vec<Self>, String> {
        keys.iter().filter_map(|key| Self::from_entry(&auths[key]).transpose()).collect()
    }

    fn from_entry(entry: &Value) -> Result<Option<Self>, String> {
        // Many tools write every field, and an empty one must not hide the login beside it.
        let field =
            |name: &str| entry[name].as_str().filter(|text| !text.is_empty()).map(String::from);
        if let Some(token) = field("identitytoken") {
            return Ok(Some(Self(Secret::IdentityToken(token))));
        }
        if let Some(token) = field("registrytoken") {
            return Ok(Some(Self(Secret::RegistryToken(token))));
        }
        let login = match field("auth") {
            Some(auth) => Some(decode(&auth).ok_or("its `auth` is not USER:PASSWORD in base64")?),
            None => field("username").zip(field("password")),
        };
        Ok(login.map(|(user, password)| Self(Secret::Password { user, password })))
    }

    fn from_helper(config: &Value, server: &str) -> Result<Option<Self>, String> {
        let names = [&config["credHelpers"][server], &config["credsStore"]];
        let Some(name) = names.into_iter().filter_map(Value::as_str).find(|name| !name.is_empty())
        else {
            return Ok(None);
        };
        let only_the_helper = json!({"credsStore": name}).to_string();
        match docker_credential::get_credential_from_reader(only_the_helper.as_bytes(), server) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                Ok(Some(Self(Secret::Password { user, password })))
            }
            Ok(DockerCredential::IdentityToken(token)) => {
                Ok(Some(Self(Secret::IdentityToken(token))))
            }
            // This is how a helper says that it has nothing for a registry.
            Err(Error::HelperFailure { stdout, .. })
                if stdout.contains("credentials not found") =>
            {
                Ok(None)
            }
            Err(Error::HelperCommunicationError) => {
                Err(format!("docker-credential-{name} cannot be started"))
            }
            Err(_) => Err(format!("`docker-credential-{name} get` failed")),
        }
    }
}

/// The user and the password in an `auth`, which `base64` wraps and some tools do not pad.
fn decode(auth: &str) -> Option<(String, String)> {
    let auth = auth.replace(|c: char| c.is_whitespace() || c == '=', "");
    let login = String::from_utf8(BASE64_STANDARD_NO_PAD.decode(auth).ok()?).ok()?;
    login.split_once(':').map(|(user, password)| (user.into(), password.into()))
}

fn parse(config: &[u8]) -> Result<Value, &'static str> {
    let document = Document::decode(config).ok();
    document.and_then(|document| serde_json::from_str(document.text()).ok()).ok_or("it is not JSON")
}

fn docker_name(registry: &str) -> &str {
    if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry }
}
