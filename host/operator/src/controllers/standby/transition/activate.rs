//! Waking the application: stashes become objects, and claims get their owners back.

use std::collections::{BTreeSet, HashMap, HashSet};

use k8s_openapi::{
    api::core::v1::{ConfigMap, PersistentVolumeClaim},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde_json::{Value, json};
use trimtab_engine::Digest;
use trimtab_runtime::{
    error::status_code,
    executor::write,
};
use trimtab_plan::object::group_of;

use super::{Outcome, Place, Refusal, TRIES, Transition};
use crate::controllers::standby::{
    OWNER, PART, claims,
    forms::STASHED_OBJECT,
    inventory::{
        Entry, Form, Identity, Inventory, State, self,
    },
    portable::{
        UNSTASHED, self,
    },
};

impl Transition<'_> {
    pub async fn activate(mut self) -> Result<(), Refusal> {
        let Inventory { entries: all, gaps, .. } =
            self.mark(State::Active, &HashMap::new()).await?;
        gaps.iter().for_each(|gap| (self.report)(gap, Outcome::Unsure));
        let mut entries: Vec<_> = all.iter().filter(|entry| !entry.gone).collect();
        // Traffic and autoscalers come last, once there is something for them.
        entries.sort_by_key(|entry| trimtab_plan::object::is_built_in(&entry.identity.group));
        let (custom, built_in) = entries
            .split_at(entries.partition_point(|entry| {
                !trimtab_plan::object::is_built_in(&entry.identity.group)
            }));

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
            let group = group_of(&owner.api_version);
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
