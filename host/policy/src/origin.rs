//! Gets the bytes that a policy names, from wherever they are, and pins what a tag meant.

use crate::reasons;
use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use trimtab_api::{
    Reason,
    policy::{Pin, PolicySpec},
};
use trimtab_engine::{
    Digest, PluginRef,
    oci::{self, Access, Artifact, Login, OciError, PublicKey, Pulled},
};
use trimtab_plan::Cause;
use trimtab_runtime::{backoff::Backoff, error::failure};

use crate::{
    context::PolicyContext,
    fetched::Fetched,
    source::{Source, SourceChange, never},
};

/// Registries limit their clients' rates, so a pull is retried more slowly than other things.
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// Reads the plugin of one slot of one policy, again and again.
pub struct Origin {
    context: Arc<PolicyContext>,
    /// The latest reference and its source, which may have a watch running.
    opened: Option<(String, Source)>,
    /// What the reference meant when it was resolved, if it is to a registry.
    pub pin: Option<Pin>,
    /// The plugin that `pin` names.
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

    /// The plugin as it is now, and when it is worth asking again. It has met the policy's `verify`. A tag
    /// is resolved once for each `spec_hash`.
    pub async fn read(
        &mut self,
        policy: &PolicySpec,
        reference: &str,
        spec_hash: &str,
    ) -> (Result<Fetched, Cause>, SourceChange) {
        if self.pin.as_ref().is_none_or(|pin| pin.spec_hash != spec_hash) {
            self.pin = None;
            self.pulled = None;
        }
        self.opened.take_if(|(open, _)| open != reference);
        let source = match (reference.parse(), self.opened.take()) {
            (Ok(PluginRef::Oci(artifact)), _) => {
                return match self.pull(policy, &artifact, spec_hash).await {
                    Ok(fetched) => (Ok(fetched), never()),
                    Err(cause) => {
                        (Err(cause), tokio::time::sleep(self.backoff.next_delay()).boxed())
                    }
                };
            }
            (Ok(PluginRef::Builtin(name)), _) => Source::Builtin(name),
            (Err(error), _) => {
                return (Err(Cause::new(Reason::InvalidReference, error.to_string())), never());
            }
            _ if policy.verify.is_some() => {
                let message = format!(
                    "{reference}: verify is set, and only a plugin in a registry has a signature"
                );
                return (Err(Cause::new(Reason::SignatureInvalid, message)), never());
            }
            (_, Some((_, open))) => open,
            (Ok(PluginRef::File(path)), _) => {
                Source::File(self.context.plugin_folder.clone(), path)
            }
            (Ok(PluginRef::ConfigMap { name, key }), _) => {
                let PolicyContext { cluster, namespace, .. } = &*self.context;
                Source::config_map(cluster, namespace, &name, key)
            }
        };
        let (_, source) = self.opened.insert((reference.into(), source));
        match source.read().await {
            (Ok(bytes), changed) => (Ok(Fetched::new(bytes, None).await), changed),
            (Err(cause), changed) => (Err(cause), changed),
        }
    }

    /// Ends when the source no longer has the plugin with this digest, so that a slow compile of it can be
    /// given up. `changed` is what [`Self::read`] returned, and stays good for further changes.
    pub async fn replaced(&self, digest: &Digest, changed: &mut SourceChange) {
        let Some((_, source)) = &self.opened else { return std::future::pending().await };
        loop {
            changed.as_mut().await;
            // If the caller stops waiting during the read, it must still learn of this change.
            *changed = std::future::ready(()).boxed();
            let (Ok(bytes), next) = source.read().await else { return };
            if Fetched::new(bytes, None).await.digest != *digest {
                return;
            }
            *changed = next;
        }
    }

    /// What is pinned comes from memory or from the host's copy, and only then from the registry.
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
        let logins = self.logins(policy, artifact).await?;
        let pulled = self.pull_with_any(logins, &wanted, key.as_ref()).await;
        let pulled = pulled.map_err(|error| {
            Cause::new(reasons::of_pull(&error), format!("{artifact}: {error}"))
        })?;

        let manifest = pulled.manifest.to_string();
        let fetched = Fetched::new(pulled.bytes.into(), Some(manifest.clone())).await;
        self.pin =
            Some(Pin { manifest, digest: fetched.digest.to_string(), spec_hash: spec_hash.into() });
        self.backoff.reset();
        Ok(self.pulled.insert(fetched).clone())
    }

    /// Tries each login in turn, as the kubelet does. Some registries refuse one with 404.
    async fn pull_with_any(
        &self,
        logins: Vec<Login>,
        artifact: &Artifact,
        key: Option<&PublicKey>,
    ) -> Result<Pulled, OciError> {
        let mut logins = logins.into_iter().peekable();
        loop {
            let insecure = self.context.insecure_registries.clone();
            match oci::pull(artifact, &Access { login: logins.next(), insecure }, key).await {
                Err(OciError::Unauthorized | OciError::NotFound) if logins.peek().is_some() => {}
                pulled => return pulled,
            }
        }
    }

    async fn logins(&self, policy: &PolicySpec, artifact: &Artifact) -> Result<Vec<Login>, Cause> {
        let Some(name) = &policy.pull_secret else { return Ok(Vec::new()) };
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
            .or(data.get(".dockercfg"))
            .ok_or_else(|| unusable("it has no key .dockerconfigjson"))?;
        Login::from_pull_secret(&config.0, artifact).map_err(|why| unusable(&why))
    }
}
