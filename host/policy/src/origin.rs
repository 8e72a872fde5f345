//! Gets the bytes that a policy names, from wherever they are, and pins what a tag meant.

use std::{borrow::Cow, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde_json::json;
use trimtab_api::{
    Reason,
    policy::{LoadedRevision, Pin, PolicySpec},
};
use trimtab_engine::{
    Digest, PluginRef,
    oci::{
        Access, Artifact, Login, PublicKey, self,
    },
};
use trimtab_plan::Cause;
use trimtab_runtime::{backoff::Backoff, error::failure};

use crate::{
    PolicyContext,
    revision::blocking,
    signed::Signed,
    source::{Bytes, Source},
};

/// Registries limit their clients' rates.
const LONGEST_RETRY: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Fetched {
    pub bytes: Arc<Bytes>,
    pub digest: Digest,
    pub manifest: Option<String>,
}

impl Fetched {
    pub async fn new(bytes: Bytes, manifest: Option<String>) -> Self {
        blocking(move || Self { digest: Digest::of(&bytes), bytes: Arc::new(bytes), manifest })
            .await
    }
}

/// Differs when the spec does. Trying a candidate is no change to the active plugin's spec.
pub fn spec_hash(spec: &PolicySpec) -> String {
    hash(&PolicySpec { candidate: None, ..spec.clone() })
}

pub fn hash(value: &impl serde::Serialize) -> String {
    Digest::of(json!(value).to_string().as_bytes()).short(16).into()
}

pub struct Origin {
    context: Arc<PolicyContext>,
    opened: Option<(String, Source)>,
    pub pin: Option<Pin>,
    /// What `pin` names.
    pulled: Option<Fetched>,
    backoff: Backoff,
}

impl Origin {
    pub fn new(context: &Arc<PolicyContext>, pin: Option<Pin>) -> Self {
        Self {
            context: context.clone(),
            opened: None,
            pin,
            pulled: None,
            backoff: Backoff::up_to(LONGEST_RETRY),
        }
    }

    /// The plugin as it is now, and a future that ends when it is worth asking again. A tag is
    /// resolved once for each `spec_hash`.
    pub async fn read(
        &mut self,
        policy: &PolicySpec,
        reference: &str,
        spec_hash: &str,
    ) -> (Result<Fetched, Cause>, BoxFuture<'static, ()>) {
        if self.pin.as_ref().is_none_or(|pin| pin.spec_hash != spec_hash) {
            (self.pin, self.pulled) = (None, None);
        }
        self.opened.take_if(|(open, _)| open != reference);
        let never = std::future::pending().boxed();
        let source = match (reference.parse(), self.opened.take()) {
            (Ok(PluginRef::Oci(artifact)), _) => {
                return match self.pull(policy, &artifact, spec_hash).await {
                    Ok(fetched) => (Ok(fetched), never),
                    Err(cause) => {
                        (Err(cause), tokio::time::sleep(self.backoff.next_delay()).boxed())
                    }
                };
            }
            (Ok(PluginRef::Builtin(name)), _) => Source::Builtin(name),
            (Err(error), _) => {
                return (Err(Cause::new(Reason::InvalidReference, error.to_string())), never);
            }
            _ if policy.verify.is_some() => {
                let message = format!(
                    "{reference}: verify is set, and only a plugin in a registry has a signature"
                );
                return (Err(Cause::new(Reason::SignatureInvalid, message)), never);
            }
            (_, Some((_, open))) => open,
            (Ok(PluginRef::File(path)), _) => {
                Source::File(self.context.plugin_folder.clone(), path)
            }
            (Ok(PluginRef::ConfigMap { name, key }), _) => {
                Source::config_map(&self.context, &name, key)
            }
        };
        let (_, source) = self.opened.insert((reference.into(), source));
        match source.read().await {
            (Ok(bytes), changed) => (Ok(Fetched::new(bytes, None).await), changed),
            (Err(cause), changed) => (Err(cause), changed),
        }
    }

    async fn pull(
        &mut self,
        policy: &PolicySpec,
        artifact: &Artifact,
        spec_hash: &str,
    ) -> Result<Fetched, Cause> {
        if let (None, Some(pin)) = (&self.pulled, &self.pin)
            && let Ok(digest) = pin.digest.parse()
            && let Ok(Some(copy)) = self.context.archive.fetch(&digest).await
        {
            self.pulled = Some(Fetched::new(copy.into(), Some(pin.manifest.clone())).await);
        }
        if let Some(pulled) = &self.pulled {
            return Ok(pulled.clone());
        }

        let key =
            policy.verify.as_ref().map(|verify| verify.public_key.parse::<PublicKey>()).transpose();
        let key = key.map_err(|why| {
            Cause::new(Reason::InvalidPublicKey, format!("verify.publicKey: {why}"))
        })?;
        let pinned = self.pin.as_ref().and_then(|pin| pin.manifest.parse().ok());
        let wanted = pinned.map_or(artifact.clone(), |manifest| artifact.pinned_to(manifest));
        let access = Access {
            login: self.login(policy, artifact).await?,
            insecure: self.context.insecure_registries.clone(),
        };
        let pulled = oci::pull(&wanted, &access, key.as_ref()).await;
        let pulled =
            pulled.map_err(|error| Cause::new(error.reason().into(), format!("{artifact}: {error}")))?;

        let manifest = pulled.manifest.to_string();
        let fetched = Fetched::new(pulled.bytes.into(), Some(manifest.clone())).await;
        self.pin =
            Some(Pin { manifest, digest: fetched.digest.to_string(), spec_hash: spec_hash.into() });
        self.backoff.reset();
        Ok(self.pulled.insert(fetched).clone())
    }

    async fn login(
        &self,
        policy: &PolicySpec,
        artifact: &Artifact,
    ) -> Result<Option<Login>, Cause> {
        let Some(name) = &policy.pull_secret else { return Ok(None) };
        let place = format!("the pull secret {}/{name}", self.context.namespace);
        let unusable = |why: &str| Cause::new(Reason::PluginUnavailable, format!("{place}: {why}"));
        let secrets =
            Api::<Secret>::namespaced(self.context.cluster.client.clone(), &self.context.namespace);
        let secret = secrets
            .get_opt(name)
            .await
            .map_err(|error| failure(&format!("read {place}"), &error))?;
        let data = secret.ok_or_else(|| unusable("it does not exist"))?.data.unwrap_or_default();
        let config = data
            .get(".dockerconfigjson")
            .ok_or_else(|| unusable("it has no key .dockerconfigjson"))?;
        Login::from_config(&config.0, artifact.registry()).map_err(|why| unusable(&why))
    }

    /// The bytes of a revision that was once active: the host's copy, or else its source's. It must
    /// meet the policy's `verify`, which may be newer than it is.
    pub async fn recover(
        context: &Arc<PolicyContext>,
        policy: &PolicySpec,
        record: &LoadedRevision,
        signed: &Signed,
    ) -> Result<Fetched, Cause> {
        if !signed.meets(record, policy.verify.as_ref()) {
            return Self::verify_again(context, policy, record).await;
        }
        let lost = |message: String| Cause::new(Reason::PluginUnavailable, message);
        let digest: Digest = record.digest.parse().map_err(lost)?;
        let copy = context.archive.fetch(&digest).await;
        if let Some(bytes) = copy.map_err(|error| failure("read its copy", &error))? {
            return Ok(Fetched::new(Cow::Owned(bytes), record.manifest.clone()).await);
        }
        let pin = record.manifest.clone().map(|manifest| Pin {
            manifest,
            digest: record.digest.clone(),
            spec_hash: String::new(),
        });
        // These bytes are known to meet `verify`, and their digest is compared below.
        let policy = PolicySpec { verify: None, ..policy.clone() };
        let (fetched, _) = Self::new(context, pin).read(&policy, &record.spec.plugin, "").await;
        // A built-in is whatever this release ships under that name.
        fetched
            .ok()
            .filter(|fetched| is_builtin(record) || fetched.digest == digest)
            .ok_or_else(|| lost(format!("no copy of {digest} is left")))
    }

    /// Pulls the very artifact that a revision came from. The host's copy has no signature.
    async fn verify_again(
        context: &Arc<PolicyContext>,
        policy: &PolicySpec,
        record: &LoadedRevision,
    ) -> Result<Fetched, Cause> {
        let manifest = record.manifest.as_ref().and_then(|manifest| manifest.parse().ok());
        let reference = match (record.spec.plugin.parse(), manifest) {
            (Ok(PluginRef::Oci(artifact)), Some(manifest)) => {
                artifact.pinned_to(manifest).to_string()
            }
            _ => record.spec.plugin.clone(),
        };
        let fetched = Self::new(context, None).read(policy, &reference, "").await.0?;
        if fetched.digest.to_string() != record.digest {
            let message = format!("{reference} does not hold {}", record.digest);
            return Err(Cause::new(Reason::DigestMismatch, message));
        }
        Ok(fetched)
    }
}

pub fn is_builtin(record: &LoadedRevision) -> bool {
    matches!(record.spec.plugin.parse(), Ok(PluginRef::Builtin(_)))
}
