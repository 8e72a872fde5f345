//! Activating and deactivating, with nothing but the standby cluster.
//!
//! Each step looks before it writes, so either can be interrupted and run again.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt,
};

use k8s_openapi::{
    api::core::v1::{ConfigMap, PersistentVolumeClaim},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde_json::{Value, json};
use trimtab_api::standby::Claims;
use trimtab_decision::placement::Override;
use trimtab_engine::Digest;

use super::{
    DORMANT, OWNER, PART, claims,
    forms::STASHED_OBJECT,
    inventory::{self, Entry, Form, Identity, Inventory, Ledger, State},
    portable::{self, UNSTASHED},
};
use crate::{
    cluster::{describe, discovery, status_code, write},
    report::Cause,
};

/// For a write that loses a race with a controller's status update.
const TRIES: usize = 8;
const CLAIMS_NAMED: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Created,
    Updated,
    Resumed,
    Linked,
    Suspended,
    Removed,
    LeftRunning,
    Unchanged,
    /// The latest sync could not list it, so the standby's copy may be old or missing.
    Unsure,
    /// It was not done, for this reason.
    Conflict(String),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict(_) => f.pad("conflict"),
            Self::LeftRunning => f.pad("running"),
            other => f.pad(&format!("{other:?}").to_lowercase()),
        }
    }
}

/// Why one object, or the whole transition, was refused.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

impl From<Cause> for Refusal {
    fn from(cause: Cause) -> Self {
        Self(cause.message)
    }
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        Self(describe(&error))
    }
}

/// What the standby has under an entry's own name.
enum Place {
    Free(Api<DynamicObject>),
    Ours(Api<DynamicObject>, Box<DynamicObject>),
    Unusable(String),
}

pub struct Transition<'a> {
    pub client: Client,
    /// The host's.
    pub namespace: &'a str,
    pub standby: &'a str,
    pub dry_run: bool,
    /// Told of each object as it is dealt with.
    pub report: &'a mut dyn FnMut(&str, Outcome),
}

impl Transition<'_> {
    pub async fn activate(mut self) -> Result<(), Refusal> {
        let Inventory { entries: all, gaps, .. } =
            self.mark(State::Active, &HashMap::new()).await?;
        gaps.iter().for_each(|gap| (self.report)(gap, Outcome::Unsure));
        let mut entries: Vec<_> = all.iter().filter(|entry| !entry.gone).collect();
        // Traffic and autoscalers come last, once there is something for them.
        entries.sort_by_key(|entry| discovery::is_built_in(&entry.identity.group));
        let (custom, built_in) = entries.split_at(
            entries.partition_point(|entry| !discovery::is_built_in(&entry.identity.group)),
        );

        let mut uids = HashMap::new();
        for (group, form) in [
            (&entries[..], Form::Copied),
            (custom, Form::Stashed),
            (&entries, Form::Suspended),
            (built_in, Form::Stashed),
            (&entries, Form::Claim),
        ] {
            for entry in group.iter().filter(|entry| entry.form == form) {
                let outcome = match form {
                    Form::Stashed => self.unstash(entry, &mut uids).await,
                    Form::Claim => self.link(entry, &entries, &uids).await,
                    Form::Copied | Form::Suspended => self.switch(entry, false).await,
                };
                self.tell(&entry.identity, outcome);
            }
        }
        self.mark(State::Active, &uids).await?;
        self.name_strangers(&all).await
    }

    pub async fn deactivate(mut self, remove_unstashed: bool) -> Result<(), Refusal> {
        let entries = self.mark(State::Deactivating, &HashMap::new()).await?.entries;
        let mut is_complete = true;
        for form in [Form::Stashed, Form::Suspended] {
            for entry in entries.iter().filter(|entry| entry.form == form) {
                let outcome = match form {
                    Form::Stashed => self.restash(entry, remove_unstashed).await,
                    _ => self.switch(entry, true).await,
                };
                is_complete &= outcome.is_ok();
                self.tell(&entry.identity, outcome);
            }
        }
        if is_complete {
            self.mark(State::Dormant, &HashMap::new()).await.map(drop)
        } else {
            Ok(())
        }
    }

    fn tell(&mut self, identity: &Identity, outcome: Result<Outcome, Refusal>) {
        (self.report)(
            &identity.to_string(),
            outcome.unwrap_or_else(|refusal| Outcome::Conflict(refusal.0)),
        );
    }

    /// Sets the state, and returns the inventory that it was set on.
    async fn mark(
        &self,
        state: State,
        unstashed: &HashMap<Identity, String>,
    ) -> Result<Inventory, Refusal> {
        let mut tries = 1..TRIES;
        loop {
            let mut ledger = Ledger::open(&self.client, self.namespace, self.standby).await?;
            if !ledger.exists() {
                return Err(Refusal(format!(
                    "this cluster holds no standby {} in the namespace {}; is it the standby cluster?",
                    self.standby, self.namespace
                )));
            }
            let mut inventory = Inventory { state, ..ledger.get().clone() };
            for entry in &mut inventory.entries {
                entry.unstashed = state == State::Active
                    && (entry.unstashed || unstashed.contains_key(&entry.identity));
            }
            if state == State::Active && unstashed.is_empty() && inventory.claims == Claims::Wait {
                let entries: Vec<_> =
                    inventory.entries.iter().filter(|entry| !entry.gone).cloned().collect();
                let missing = claims::missing(&self.client, &entries).await?;
                if !missing.is_empty() {
                    let names =
                        Vec::from_iter(missing.iter().take(CLAIMS_NAMED).cloned()).join(", ");
                    return Err(Refusal(format!(
                        "nothing was started, because {} claims are missing: {names}. Restore them, and run this again",
                        missing.len()
                    )));
                }
            }
            if self.dry_run {
                return Ok(inventory);
            }
            match ledger.save(inventory.clone()).await {
                Err(error) if status_code(&error) == Some(409) && tries.next().is_some() => {}
                saved => return Ok(saved.map(|()| inventory)?),
            }
        }
    }

    async fn look(&self, entry: &Entry) -> Result<Place, Refusal> {
        let Identity { kind, namespace, name, .. } = &entry.identity;
        let api = match discovery::require_kind(&self.client, &entry.api_version, kind).await {
            Err(cause) if cause.reason == discovery::NOT_SERVED => {
                return Ok(Place::Unusable(cause.message));
            }
            served => served?.api(self.client.clone(), Some(namespace)),
        };
        let is_ours = |live: &DynamicObject| {
            live.labels().get(OWNER) == Some(&inventory::owner_label(self.standby))
                || live.uid() == entry.uid
        };
        Ok(match api.get_opt(name).await? {
            None => Place::Free(api),
            // A claim must never be linked to it.
            Some(live) if live.metadata.deletion_timestamp.is_some() => {
                Place::Unusable("it is still being deleted".into())
            }
            Some(live) if is_ours(&live) => Place::Ours(api, Box::new(live)),
            Some(_) => Place::Unusable(
                "the standby has an object of this name that trimtab did not put there".into(),
            ),
        })
    }

    async fn unstash(
        &self,
        entry: &Entry,
        uids: &mut HashMap<Identity, String>,
    ) -> Result<Outcome, Refusal> {
        let (api, live) = match self.look(entry).await? {
            Place::Free(_) if entry.unstashed => return Ok(Outcome::Unchanged),
            Place::Free(api) => (api, None),
            Place::Ours(api, live) => (api, Some(*live)),
            Place::Unusable(why) => return Err(Refusal(why)),
        };
        let is_current = |live: &&DynamicObject| {
            entry.unstashed
                || live
                    .annotations()
                    .get(UNSTASHED)
                    .is_some_and(|digest| entry.digests.contains(digest))
        };
        if let Some(uid) = live.as_ref().filter(is_current).and_then(ResourceExt::uid) {
            uids.insert(entry.identity.clone(), uid);
            return Ok(Outcome::Unchanged);
        }

        // Tenants can write ConfigMaps. The digest covers the kind, namespace and name as well.
        let name = entry.identity.stash_name();
        let stash = Api::<ConfigMap>::namespaced(self.client.clone(), &entry.identity.namespace)
            .get_opt(&name)
            .await?;
        let text = stash
            .ok_or(Refusal(format!("its stash {name} is missing")))?
            .data
            .and_then(|mut data| data.remove(STASHED_OBJECT))
            .unwrap_or_default();
        let digest = Digest::of(text.as_bytes()).to_string();
        let object =
            serde_json::from_str::<Value>(&text).ok().filter(|_| entry.digests.contains(&digest));
        let mut object = object.ok_or(Refusal(format!(
            "its stash {name} is refused: it is not what the source wrote"
        )))?;
        object["metadata"]["annotations"][UNSTASHED] = digest.into();

        // One that is there was left by an earlier activation, and has changed at the source since.
        let (object, done) = match live {
            Some(live) => (portable::replacing(&object, &live.metadata), Outcome::Updated),
            None => (object, Outcome::Created),
        };
        let written = write::put_strictly(&api, &object, self.dry_run).await?;
        uids.extend(written.uid().map(|uid| (entry.identity.clone(), uid)));
        Ok(done)
    }

    async fn restash(&self, entry: &Entry, remove: bool) -> Result<Outcome, Refusal> {
        let Place::Ours(api, live) = self.look(entry).await? else { return Ok(Outcome::Unchanged) };
        if !remove {
            return Ok(Outcome::LeftRunning);
        }
        if !self.dry_run {
            claims::detach(&self.client, &entry.identity.namespace, &reference_to(entry, &live))
                .await?;
            write::delete(&api, &*live).await?;
        }
        Ok(Outcome::Removed)
    }

    /// Sets every switch, and the mark that says so, in one write.
    async fn switch(&self, entry: &Entry, to_dormant: bool) -> Result<Outcome, Refusal> {
        let mut tries = 1..TRIES;
        loop {
            let (api, live) = match self.look(entry).await? {
                Place::Ours(api, live) => (api, live),
                _ if to_dormant => return Ok(Outcome::Unchanged),
                Place::Free(_) => return Err(Refusal("it is missing from the standby".into())),
                Place::Unusable(why) => return Err(Refusal(why)),
            };
            // Once woken it is the user's, and running this again must not undo their changes.
            if !to_dormant && !live.annotations().contains_key(DORMANT) {
                return Ok(Outcome::Unchanged);
            }
            let switched = switched(entry, &live, to_dormant)?;
            if json!(switched) == json!(live) {
                return Ok(Outcome::Unchanged);
            }
            let done = if to_dormant { Outcome::Suspended } else { Outcome::Resumed };
            if self.dry_run {
                return Ok(done);
            }
            if to_dormant && entry.template_claims.is_some() {
                claims::detach(
                    &self.client,
                    &entry.identity.namespace,
                    &reference_to(entry, &live),
                )
                .await?;
            }
            match api.replace(&live.name_any(), &write::post_params(), &switched).await {
                Err(error) if status_code(&error) == Some(409) && tries.next().is_some() => {}
                written => return Ok(written.map(|_| done)?),
            }
        }
    }

    /// Points a claim at its owners' new UIDs. Kubernetes does so itself for a StatefulSet's.
    async fn link(
        &self,
        claim: &Entry,
        entries: &[&Entry],
        uids: &HashMap<Identity, String>,
    ) -> Result<Outcome, Refusal> {
        let Identity { namespace, name, .. } = &claim.identity;
        let api = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), namespace);
        let mut outcome = Outcome::Unchanged;
        for owner in claim.owners.iter().filter(|owner| owner.api_version != "apps/v1") {
            let group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
            let identity = Identity {
                namespace: namespace.clone(),
                group: group.into(),
                kind: owner.kind.clone(),
                name: owner.name.clone(),
            };
            let entry = entries.iter().find(|entry| entry.identity == identity);
            let uid = match entry {
                Some(entry) if entry.form != Form::Stashed => match self.look(entry).await? {
                    Place::Ours(_, live) => live.uid(),
                    _ => None,
                },
                _ => uids.get(&identity).cloned(),
            };
            // A reference to an object that does not exist would have the claim deleted.
            let Some(uid) = uid else { continue };
            let (owner, mut tries) = (OwnerReference { uid, ..owner.clone() }, 1..TRIES);
            loop {
                let live = api.get(name).await?;
                let references = claims::with_owner(&live, &owner).map_err(Refusal)?;
                if references == live.owner_references() {
                    break;
                }
                outcome = Outcome::Linked;
                if self.dry_run {
                    break;
                }
                match write::patch(
                    &api,
                    &live,
                    json!({"metadata": {"ownerReferences": references}}),
                )
                .await
                {
                    Err(error) if status_code(&error) == Some(409) && tries.next().is_some() => {}
                    written => break written.map(drop)?,
                }
            }
        }
        Ok(outcome)
    }

    /// Reports ConfigMaps that pose as stashes of this standby.
    async fn name_strangers(&mut self, entries: &[Entry]) -> Result<(), Refusal> {
        let selector = ListParams::default()
            .labels(&format!("{PART}=stash,{OWNER}={}", inventory::owner_label(self.standby)));
        let known: HashSet<_> = entries
            .iter()
            .map(|entry| (entry.identity.namespace.clone(), entry.identity.stash_name()))
            .collect();
        for namespace in BTreeSet::from_iter(entries.iter().map(|entry| &entry.identity.namespace))
        {
            for stash in Api::<ConfigMap>::namespaced(self.client.clone(), namespace)
                .list_metadata(&selector)
                .await?
            {
                if !known.contains(&(namespace.clone(), stash.name_any())) {
                    let refused = Outcome::Conflict(
                        "this stash is refused: it is not in the inventory".into(),
                    );
                    (self.report)(&format!("ConfigMap {namespace}/{}", stash.name_any()), refused);
                }
            }
        }
        Ok(())
    }
}

fn reference_to(entry: &Entry, live: &DynamicObject) -> OwnerReference {
    let (api_version, kind) = (entry.api_version.clone(), entry.identity.kind.clone());
    OwnerReference {
        api_version,
        kind,
        name: live.name_any(),
        uid: live.uid().unwrap_or_default(),
        ..OwnerReference::default()
    }
}

fn switched(
    entry: &Entry,
    live: &DynamicObject,
    to_dormant: bool,
) -> Result<DynamicObject, Refusal> {
    let mut object = live.clone();
    for switch in &entry.switches {
        match if to_dormant { Some(&switch.dormant) } else { switch.awake.as_ref() } {
            Some(value) => Override { path: switch.path.clone(), value: value.clone().into() }
                .apply(&mut object.data)
                .map_err(|violation| Refusal(violation.detail))?,
            None => drop(crate::json::remove(&mut object.data, &switch.path)),
        }
    }
    if to_dormant {
        object.annotations_mut().insert(DORMANT.into(), "true".into());
    } else {
        object.annotations_mut().remove(DORMANT);
    }
    Ok(object)
}
