//! Applies a driver's manifests, skipping each that is as it was left.

use std::{collections::HashMap, sync::Arc};

use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;
use trimtab_api::{
    Reason, StorageDriver,
    driver::{Installed, Phase},
    rollup::RelatedObject,
};
use trimtab_engine::Digest;
use trimtab_plan::{
    Cause,
    accounts::{
        Account, self,
    },
    fingerprint,
    json::items,
};
use trimtab_runtime::{
    discovery::{
        Served, self,
    },
    error::{describe, failure, status_code},
    executor::write,
    watch::set::{Connection, WatchSet},
};

use super::{
    INSTALLED,
    manifests::{Manifest, Stage},
    replacement::{
        REPLACES, self,
    },
};

/// A manifest whose kind is served.
pub struct Located<'a> {
    pub manifest: &'a Manifest,
    pub entry: Installed,
    connection: Connection,
    served: Served,
}

/// By the Secret that leads to their cluster.
pub type Kinds = HashMap<Option<String>, discovery::Kinds>;

pub struct Installer<'a> {
    pub driver: &'a StorageDriver,
    pub others: &'a [Arc<StorageDriver>],
    pub watches: &'a mut WatchSet,
    pub kinds: &'a mut Kinds,
    /// The workloads that have left the manifests, as the value of [`REPLACES`].
    pub leaving: &'a str,
    /// The accounts that pods of an earlier version of the manifests may still run as.
    pub old_accounts: &'a [Account],
    pub has_written: bool,
}

pub fn is_installed_by_us(object: &DynamicObject) -> bool {
    object.annotations().contains_key(INSTALLED)
}

pub fn in_words(entry: &Installed) -> String {
    format!("{} {}", entry.kind, entry.object.path())
}

impl<'a> Installer<'a> {
    pub async fn locate<'m>(
        &mut self,
        manifest: &'m Manifest,
        inventory: &[Installed],
    ) -> Result<Located<'m>, Cause> {
        let connection = self.watches.connect(manifest.secret.as_deref()).await?;
        let (api_version, kind) = (manifest.api_version(), manifest.kind());
        let kinds = self.kinds.entry(manifest.secret.clone()).or_default();
        let served = kinds.require(&connection.cluster.client, api_version, kind).await?;
        let object = RelatedObject {
            group: manifest.group().into(),
            resource: served.resource.plural.clone(),
            namespace: if served.namespaced { manifest.namespace().into() } else { String::new() },
            name: manifest.name().into(),
            kubeconfig_secret: manifest.secret.clone(),
        };
        let known =
            inventory.iter().find(|entry| entry.object == object).cloned().unwrap_or_default();
        Ok(Located {
            manifest,
            connection,
            served,
            entry: Installed {
                object,
                api_version: api_version.into(),
                kind: kind.into(),
                ..known
            },
        })
    }

    fn recipe(&self, located: &Located<'_>) -> fingerprint::Recipe {
        let yields = self.is_outranked_on(&located.entry.object);
        let (uid, adopt) = (&self.driver.metadata.uid, self.driver.spec.adopt);
        let mut recipe = format!("{uid:?} {adopt} {yields} {}", located.manifest.object);
        if accounts::is_binding(&located.entry.object) && !self.old_accounts.is_empty() {
            recipe += &format!("{:?}", self.old_accounts);
        }
        fingerprint::Recipe::of(&recipe)
    }

    /// After a rename or a move to another namespace, the pods that still serve run as the old
    /// account. It stays in its bindings until they are gone.
    fn keep_old_subjects(&self, binding: &mut Value, live: &DynamicObject) {
        let account = |subject: &Value| Account::of_subject(live, subject);
        let mut subjects: Vec<Value> = items(&binding["subjects"]).cloned().collect();
        for subject in items(&live.data["subjects"]) {
            if account(subject).is_some_and(|old| self.old_accounts.contains(&old))
                && !subjects.iter().any(|new| account(new) == account(subject))
            {
                subjects.push(subject.clone());
                binding["subjects"] = subjects.clone().into();
            }
        }
    }

    /// None unless its watch shows the object as it was left. Then the same as [`Self::apply`].
    pub fn skip_if_current(&mut self, located: &Located<'_>) -> Option<bool> {
        let Located { manifest, entry, connection, served } = located;
        let namespace = served.namespaced.then(|| manifest.namespace());
        let watch =
            self.watches.watch(connection, manifest.api_version(), manifest.kind(), namespace);
        let watched = watch.store().get(&entry.object.namespace, manifest.name()).cloned()?;
        let mark = self.recipe(located).mark(fingerprint::kept_fingerprint(&watched)?);
        (mark == entry.applied).then(|| is_usable(manifest, &watched))
    }

    /// Ok(false) while it is a CRD that is not established yet.
    pub async fn apply(&mut self, located: &mut Located<'_>) -> Result<bool, Cause> {
        let recipe = self.recipe(located);
        let Located { manifest, entry, connection, served } = located;
        let namespace = served.namespaced.then(|| manifest.namespace());
        let yields = self.is_outranked_on(&entry.object);

        // A successful apply proves nothing about who owned the object, so it is read first.
        let (api, what) =
            (served.api(connection.cluster.client.clone(), namespace), in_words(entry));
        let live = api
            .get_opt(manifest.name())
            .await
            .map_err(|error| failure(&format!("read {what}"), &error))?;
        if let Some(live) = live
            .as_ref()
            .filter(|live| recipe.mark(&fingerprint::fingerprint(live)) == entry.applied)
        {
            return Ok(is_usable(manifest, live));
        }
        let was_ours = |live: &DynamicObject| {
            is_installed_by_us(live) || (live.uid() == entry.uid && !entry.foreign)
        };
        let is_foreign =
            !self.driver.spec.adopt && live.as_ref().is_some_and(|live| !was_ours(live));
        if is_foreign && manifest.stage() == Stage::Registration {
            return Err(Cause::new(
                Reason::ForeignDriver,
                format!("{what} belongs to another installer"),
            ));
        }

        let mut object = manifest.object.clone();
        if !served.namespaced {
            trimtab_plan::json::remove(&mut object, "/metadata/namespace");
        }
        if !is_foreign {
            object["metadata"]["annotations"][INSTALLED] = "true".into();
        }
        if let Some(live) = live.as_ref().filter(|_| accounts::is_binding(&entry.object)) {
            self.keep_old_subjects(&mut object, live);
        }
        let replaces = match &live {
            Some(live) => live.annotations().get(REPLACES).map_or("", String::as_str),
            None if entry.uid.is_none() && replacement::is_workload(entry) => self.leaving,
            None => "",
        };
        if !replaces.is_empty() && object["metadata"]["annotations"][REPLACES].is_null() {
            object["metadata"]["annotations"][REPLACES] = replaces.into();
        }
        object["metadata"]["uid"] = live.as_ref().and_then(ResourceExt::uid).into();
        let manager = format!(
            "{}-driver-{}",
            write::FIELD_MANAGER,
            Digest::of(self.driver.name_any().as_bytes()).short(12)
        );
        self.has_written = true;
        let applied = match (write::apply(&api, &manager, &object, !yields).await, live) {
            (Ok(applied), _) => applied,
            (Err(error), Some(live)) if yields && status_code(&error) == Some(409) => live,
            (Err(error), _) => {
                // The kind may be gone.
                self.kinds.clear();
                return Err(refusal(manifest, &what, &error));
            }
        };
        (entry.uid, entry.foreign, entry.applied) =
            (applied.uid(), is_foreign, recipe.mark(&fingerprint::fingerprint(&applied)));
        Ok(is_usable(manifest, &applied))
    }

    /// Where two drivers disagree about a shared object the lower name has its way, or each would
    /// repair the other's work for ever.
    fn is_outranked_on(&self, object: &RelatedObject) -> bool {
        let earlier = self.others.iter().filter(|other| other.name_any() < self.driver.name_any());
        let mut applying = earlier
            .filter_map(|other| other.status.as_ref())
            .filter(|status| matches!(status.phase, Some(Phase::Installing | Phase::Running)));
        applying.any(|status| status.related_objects.iter().any(|entry| entry.object == *object))
    }
}

fn is_usable(manifest: &Manifest, live: &DynamicObject) -> bool {
    let mut conditions = items(&live.data["status"]["conditions"]);
    manifest.kind() != "CustomResourceDefinition"
        || conditions
            .any(|condition| condition["type"] == "Established" && condition["status"] == "True")
}

fn refusal(manifest: &Manifest, what: &str, error: &kube::Error) -> Cause {
    let cause = failure(&format!("apply {what} ({})", manifest.origin), error);
    let says = |words: &&str| describe(error).contains(*words);
    if status_code(error) == Some(422)
        && ["immutable", "cannot change", "are forbidden"].iter().any(says)
    {
        return Cause::new(
            Reason::ImmutableField,
            format!("{}. Delete the object, and it is created anew", cause.message),
        );
    }
    cause
}
