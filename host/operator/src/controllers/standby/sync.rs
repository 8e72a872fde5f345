//! The writes of one sync, each only if something differs, and only while the standby is dormant.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ObjectMeta, PostParams},
};
use serde_json::Value;
use trimtab_api::Reason;
use trimtab_plan::{Cause, fingerprint, object::ObjectId};
use trimtab_runtime::{
    discovery::{
        Kinds, self,
    },
    error::{describe, failure, status_code},
    executor::write,
};

use super::{
    OWNER, claims,
    inventory::{Entry, Form, Identity, Ledger},
    portable,
};

const FIELD_MANAGER: &str = "trimtab-standby";

/// What is kept of an object on the standby.
#[derive(Clone)]
struct Seen {
    metadata: ObjectMeta,
    fingerprint: String,
}

/// A kind in a namespace, and its objects by name.
type Listing = Result<(Api<DynamicObject>, HashMap<String, Seen>), Cause>;

pub struct Writer<'a> {
    client: &'a Client,
    ledger: &'a Ledger,
    owner: &'a str,
    kinds: Kinds,
    /// By version, kind and namespace.
    listed: HashMap<(String, String, String), Listing>,
}

pub async fn ensure_namespace(client: &Client, metadata: ObjectMeta) -> Result<(), Cause> {
    let (api, ObjectMeta { name, labels, .. }) = (Api::<Namespace>::all(client.clone()), metadata);
    let failed = |error| failure("create a namespace on the standby", &error);
    if api.get_metadata_opt(name.as_deref().unwrap_or_default()).await.map_err(failed)?.is_none() {
        let namespace = Namespace {
            metadata: ObjectMeta { name, labels, ..ObjectMeta::default() },
            ..Namespace::default()
        };
        api.create(&write::post_params(), &namespace).await.map_err(failed)?;
    }
    Ok(())
}

/// Kubernetes makes it in every namespace, so ours is merged into it and it is never pruned.
fn is_default_account(identity: &Identity) -> bool {
    identity.is("", "ServiceAccount") && identity.name == "default"
}

/// Objects that the standby adds to, and that a replacement would break.
fn is_filled_in_by_kubernetes(body: &Value) -> bool {
    body["kind"] == "ServiceAccount"
        || body["kind"] == "Job"
        || body["type"] == "kubernetes.io/service-account-token"
}

fn conflict(what: &str) -> Cause {
    Cause::new(Reason::Conflict, format!("the standby has {what} that trimtab did not put there"))
}

impl<'a> Writer<'a> {
    pub fn new(client: &'a Client, ledger: &'a Ledger, owner: &'a str) -> Self {
        Self { client, ledger, owner, kinds: Kinds::default(), listed: HashMap::new() }
    }

    async fn list(&mut self, api_version: &str, kind: &str, namespace: &str) -> Listing {
        let served = self.kinds.require(self.client, api_version, kind).await.map_err(|cause| {
            Cause::new(cause.reason, format!("on the standby, {}", cause.message))
        })?;
        let mut all = HashMap::new();
        let keep = |object: DynamicObject| {
            let fingerprint = fingerprint::fingerprint(&object);
            all.insert(object.name_any(), Seen { fingerprint, metadata: object.metadata });
        };
        served.for_each_object(self.client, Some(namespace), keep).await?;
        Ok((served.api(self.client.clone(), Some(namespace)), all))
    }

    async fn find(
        &mut self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<(Api<DynamicObject>, Option<Seen>), Cause> {
        let key = (api_version.to_owned(), kind.to_owned(), namespace.to_owned());
        if !self.listed.contains_key(&key) {
            let listing = self.list(api_version, kind, namespace).await;
            self.listed.insert(key.clone(), listing);
        }
        let (api, all) = self.listed[&key].as_ref().map_err(Cause::clone)?;
        Ok((api.clone(), all.get(name).cloned()))
    }

    fn is_labelled(&self, seen: &Seen) -> bool {
        seen.metadata
            .labels
            .as_ref()
            .and_then(|labels| labels.get(OWNER))
            .is_some_and(|owner| owner == self.owner)
    }

    /// Asked after an object is read and before it is written. Activation marks the inventory
    /// first, so either the mark is seen here or the object's resourceVersion has moved.
    async fn may_write(&self) -> Result<(), Cause> {
        match self.ledger.is_current().await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Cause::new(
                Reason::InventoryChanged,
                "something else wrote the standby's inventory during the sync",
            )),
            Err(error) => Err(Cause::new(
                Reason::InventoryChanged,
                failure("read the standby's inventory", &error).message,
            )),
        }
    }

    /// Makes the standby hold `body`, and notes in `entry` that it does.
    pub async fn put(&mut self, entry: &mut Entry, body: &Value) -> Result<(), Cause> {
        let (api_version, kind, name) = entry.body();
        let (api, seen) = self.find(api_version, kind, &entry.identity.namespace, &name).await?;
        let recipe = fingerprint::Recipe::of(&format!("{} {body}", self.ledger.get().source));
        if let Some(seen) = &seen {
            if entry.form == Form::Claim || recipe.mark(&seen.fingerprint) == entry.applied {
                return Ok(());
            }
            if !self.is_labelled(seen)
                && seen.metadata.uid != entry.uid
                && !is_default_account(&entry.identity)
            {
                return Err(conflict(&format!("a {kind} {name}")));
            }
        }

        self.may_write().await?;
        let applied = match seen.map(|seen| seen.metadata) {
            // Unlike an apply, this also takes out fields that someone added.
            Some(live) if !is_filled_in_by_kubernetes(body) => {
                let params =
                    PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
                match serde_json::from_value(portable::replacing(body, &live)) {
                    Ok(object) => api.replace(&name, &params, &object).await,
                    Err(error) => Err(kube::Error::SerdeError(error)),
                }
            }
            live => {
                let mut guarded = body.clone();
                // No object has the first resourceVersion, so with that an apply can only create.
                guarded["metadata"]["resourceVersion"] =
                    live.and_then(|live| live.resource_version).unwrap_or("1".into()).into();
                write::apply(&api, FIELD_MANAGER, &guarded, true).await
            }
        };
        let applied = applied.map_err(|error| {
            let reason = if status_code(&error) == Some(403) { Reason::Forbidden } else { Reason::WriteFailed };
            Cause::new(reason, portable::scrub(&entry.identity, body, &describe(&error)))
        })?;
        (entry.uid, entry.applied) =
            (applied.uid(), recipe.mark(&fingerprint::fingerprint(&applied)));
        Ok(())
    }

    /// Whether the standby would take a stashed object, so that a flaw shows now and not in the
    /// disaster. Without `fully`, only whether its kind is served and its name is free.
    pub async fn validate(
        &mut self,
        entry: &Entry,
        object: &Value,
        fully: bool,
    ) -> Result<(), Cause> {
        let Identity { kind, namespace, name, .. } = &entry.identity;
        let (api, seen) = self.find(&entry.api_version, kind, namespace, name).await?;
        let object = match seen {
            Some(seen) if !self.is_labelled(&seen) => {
                return Err(conflict("an object of this name"));
            }
            // An earlier activation left it. A Pod or a Job cannot be changed, only made again.
            Some(_) if trimtab_plan::object::is_built_in(&entry.identity.group) => return Ok(()),
            Some(seen) => &portable::replacing(object, &seen.metadata),
            None => object,
        };
        let tried =
            if fully { write::put_strictly(&api, object, true).await.map(drop) } else { Ok(()) };
        tried.map_err(|error| {
            Cause::new(
                Reason::Invalid,
                format!("it is stashed, but the standby would refuse it: {}", describe(&error)),
            )
        })
    }

    /// Whether an activation has made the object of a stash, and it is still there.
    pub async fn is_unstashed(&mut self, entry: &Entry) -> bool {
        let Identity { kind, namespace, name, .. } = &entry.identity;
        entry.form == Form::Stashed
            && match self.find(&entry.api_version, kind, namespace, name).await {
                Ok((_, seen)) => seen.is_some_and(|seen| {
                    seen.metadata
                        .annotations
                        .is_some_and(|all| all.contains_key(portable::UNSTASHED))
                }),
                Err(cause) => cause.reason != Reason::NotServed,
            }
    }

    /// Deletes what stands for the entry, if it is still the object that we wrote.
    pub async fn prune(&mut self, entry: &Entry) -> Result<(), Cause> {
        if entry.form == Form::Claim || is_default_account(&entry.identity) {
            return Ok(());
        }
        let ((api_version, kind, name), namespace) = (entry.body(), &entry.identity.namespace);
        let (api, seen) = match self.find(api_version, kind, namespace, &name).await {
            Err(cause) if cause.reason == Reason::NotServed => return Ok(()),
            found => found?,
        };
        let is_ours = |seen: &Seen| {
            if entry.uid.is_some() {
                seen.metadata.uid == entry.uid
            } else {
                self.is_labelled(seen)
            }
        };
        let Some(uid) = seen.filter(is_ours).and_then(|seen| seen.metadata.uid) else {
            return Ok(());
        };

        self.may_write().await?;
        let id = ObjectId {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: Some(namespace.clone()),
            name: name.clone(),
            uid: uid.clone(),
        };
        claims::protect(self.client, &id).await?;
        self.may_write().await?;
        write::delete_by_uid(&api, &name, Some(uid))
            .await
            .map(drop)
            .map_err(|error| failure("prune it", &error))
    }
}
