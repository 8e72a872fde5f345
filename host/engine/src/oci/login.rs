use docker_credential::{CredentialRetrievalError as Error, DockerCredential};
use serde_json::{Value, json};

#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    pub(super) user: String,
    pub(super) password: String,
}

impl Login {
    /// What `docker login` or `oras login` stored for this user, in a file or with a helper.
    pub fn of_this_user(registry: &str) -> Result<Option<Self>, String> {
        Self::found(docker_credential::get_credential(docker_name(registry)))
    }

    /// From a pull secret's `.dockerconfigjson`. The credential helpers that it names never run.
    pub fn from_config(config: &[u8], registry: &str) -> Result<Option<Self>, String> {
        let config: Value = serde_json::from_slice(config).map_err(|_| "it is not JSON")?;
        let auths = json!({"auths": config["auths"]}).to_string();
        Self::found(docker_credential::get_credential_from_reader(
            auths.as_bytes(),
            docker_name(registry),
        ))
    }

    fn found(credential: Result<DockerCredential, Error>) -> Result<Option<Self>, String> {
        match credential {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                Ok(Some(Self { user, password }))
            }
            Ok(DockerCredential::IdentityToken(_)) => {
                Err("it holds an identity token; log in with a user and a password".into())
            }
            // A helper fails when it has nothing for a registry, which may well be public.
            Err(
                Error::NoCredentialConfigured
                | Error::ConfigNotFound
                | Error::ConfigReadError
                | Error::HelperFailure { .. },
            ) => Ok(None),
            Err(error) => Err(error.to_string()),
        }
    }
}

fn docker_name(registry: &str) -> &str {
    if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry }
}
