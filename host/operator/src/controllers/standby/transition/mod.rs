//! Activating and deactivating, with nothing but the standby cluster.
//!
//! Each step looks before it writes, so either can be interrupted and run again.

mod activate;
mod deactivate;

use std::{collections::HashMap, fmt};

use kube::{Api, Client, ResourceExt, api::DynamicObject};
use serde_json::json;
use trimtab_api::{Reason, standby::Claims};
use trimtab_decision::placement::Override;
use trimtab_plan::{Cause, object::ObjectId};
use trimtab_runtime::{
    discovery,
    error::{describe, status_code},
    executor::write,
};

use super::{
    DORMANT, OWNER, claims,
    inventory::{
        Entry, Identity, Inventory, Ledger, State, self,
    },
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
            Err(cause) if cause.reason == Reason::NotServed => {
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
                claims::protect(&self.client, &id_of(entry, &live)).await?;
            }
            match api.replace(&live.name_any(), &write::post_params(), &switched).await {
                Err(error) if status_code(&error) == Some(409) && tries.next().is_some() => {}
                written => return Ok(written.map(|_| done)?),
            }
        }
    }
}

fn id_of(entry: &Entry, live: &DynamicObject) -> ObjectId {
    ObjectId::new(&entry.api_version, &entry.identity.kind, &live.metadata)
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
            None => drop(trimtab_plan::json::remove(&mut object.data, &switch.path)),
        }
    }
    if to_dormant {
        object.annotations_mut().insert(DORMANT.into(), "true".into());
    } else {
        object.annotations_mut().remove(DORMANT);
    }
    Ok(object)
}
