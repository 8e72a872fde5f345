//! The inventory, which says what a standby holds and whether it is active.
//!
//! These types are stored as JSON on the standby, so their serialized form must not change. A new
//! field is left out while it is empty, and a release that does not know it must be able to ignore it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_api::standby::Claims;
use trimtab_decision::placement::{Override, Placement};

pub use super::identity::{Address, Identity, owner_label};
use super::loss::NamespaceRecord;
use crate::inventory;

/// The format of stashes, and of an inventory that is in one piece.
pub const FORMAT: u32 = 1;
/// How many digests of earlier stashes an entry keeps while the stash cannot be written.
const EARLIER_DIGESTS: usize = 8;

/// How an object waits on the standby. A sync writes the forms in this order.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// It is there as it is at the source.
    #[default]
    Copied,
    /// It is a volume claim, which is never updated and never deleted.
    Claim,
    /// It is there with its [`Switch`]es set to their dormant values, and without its DNS annotations.
    Suspended,
    /// It is in a ConfigMap, where no operator acts on it.
    Stashed,
}

/// A field that differs while the object is dormant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    pub path: String,
    pub dormant: Value,
    /// None if the source has no such field.
    pub awake: Option<Value>,
}

/// The inventory's record of one object of the source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub identity: Identity,
    pub api_version: String,
    pub form: Form,
    /// The UID of the [stand-in](Self::stand_in). It is None until that has been written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// Digests of what was applied and of the object it gave. While both match, nothing is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<String>,
    /// What the stash may hold: one digest, or more while it is being replaced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub digests: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub switches: Vec<Switch>,
    /// Annotations that the object has only while it is awake.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub withheld: BTreeMap<String, String>,
    /// For a StatefulSet, the prefix of each template's claims, and the set's ordinals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template_claims: Option<(Vec<String>, Range<i64>)>,
    /// For a claim, its owners without their UIDs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<OwnerReference>,
    /// For a stash, its `spec.replicas`. A suspended object has that in a switch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stashed_replicas: Option<i64>,
    /// For a workload that is scaled to 0 at the source, the count that it had before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_replicas: Option<i64>,
    /// For a stash, whether it is a DaemonSet that has had pods at the source, or a custom resource that
    /// has been Ready with pods. If so, it should come up after activation too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_ready: bool,
    /// Whether the object has changed at the source, and no write of that change is on record.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    /// Why a change that a sync saw could not be written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<String>,
    /// The digest of the recorded object that takes the place of the copy with [`Self::uid`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<String>,
    /// Whether the object has left the source. It is then activated only on request.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gone: bool,
    /// It is higher for an object that went later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gone_order: Option<u64>,
    /// Whether it is gone because it finished, is excluded or skipped, or has another form now. It is
    /// then never activated.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub left_out: bool,
    /// Whether this activation has created the object. One that has since finished or been deleted
    /// is not created again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unstashed: bool,
}

impl Entry {
    /// The workload's `spec.replicas` at the source.
    pub fn replicas(&self) -> Option<i64> {
        let switch = self.switches.iter().find(|switch| switch.path == "/spec/replicas");
        self.stashed_replicas.or_else(|| switch?.awake.as_ref()?.as_i64())
    }

    /// The placement that would give this entry again.
    pub(super) fn placement(&self) -> Placement {
        if self.form == Form::Stashed {
            return Placement::Stash;
        }
        let as_override = |switch: &Switch| Override {
            path: switch.path.clone(),
            value: switch.dormant.clone().into(),
        };
        Placement::Suspend(self.switches.iter().map(as_override).collect())
    }

    /// Where the object itself is on the standby, or will be once it is unstashed.
    pub fn address(&self) -> Address {
        let Identity { namespace, kind, name, .. } = self.identity.clone();
        Address { api_version: self.api_version.clone(), kind, namespace, name }
    }

    /// Where a sync writes what stands in for the object, which is its stash or else its copy.
    pub fn stand_in(&self) -> Address {
        if self.form != Form::Stashed {
            return self.address();
        }
        Address {
            api_version: "v1".into(),
            kind: "ConfigMap".into(),
            namespace: self.identity.namespace.clone(),
            name: self.identity.stash_name(),
        }
    }
}

/// An object and its stash are two things on the standby, and each has an entry of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryKey {
    identity: Identity,
    is_stash: bool,
}

impl inventory::Entry for Entry {
    type Key = EntryKey;

    fn key(&self) -> EntryKey {
        EntryKey { identity: self.identity.clone(), is_stash: self.form == Form::Stashed }
    }

    fn uid(&self) -> Option<&str> {
        self.uid.as_deref()
    }

    /// Until a stash has been written it may hold the old object or the new, so both digests count.
    fn inherit(&mut self, recorded: &Self) {
        self.uid.clone_from(&recorded.uid);
        self.applied.clone_from(&recorded.applied);
        self.stale.clone_from(&recorded.stale);
        self.replacement.clone_from(&recorded.replacement);
        self.was_ready |= recorded.was_ready;
        if self.replicas() == Some(0) {
            let running = recorded.replicas().filter(|count| *count > 0);
            self.earlier_replicas = running.or(recorded.earlier_replicas);
        }

        let mut digests = recorded.digests.clone();
        digests.retain(|digest| !self.digests.contains(digest));
        // While writes keep failing, the first is still the one in the stash.
        if digests.len() > EARLIER_DIGESTS {
            digests.remove(1);
        }
        digests.append(&mut self.digests);
        self.digests = digests;
    }

    fn is_never_deleted(&self) -> bool {
        self.form == Form::Claim || self.identity.is_default_account()
    }
}

/// Whether the application on the standby is asleep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StandbyState {
    /// This is the only state in which a source may write.
    #[default]
    Dormant,
    Active,
    /// A deactivation has begun, and has not yet dealt with every object.
    Deactivating,
}

/// All that a standby holds for one Standby.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Inventory {
    pub format: u32,
    pub state: StandbyState,
    /// The UID of the source's kube-system namespace.
    pub source: String,
    pub claims: Claims,
    /// What the latest sync could not list.
    pub gaps: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub namespaces: BTreeMap<String, NamespaceRecord>,
    /// The first few new objects that no entry could be made for, each with the reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub uncopied: BTreeMap<String, String>,
    /// The UIDs of the claims that an earlier activation may have written to.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub used_claims: BTreeSet<String>,
    pub entries: Vec<Entry>,
}

impl Inventory {
    /// The entries whose objects are still at the source.
    pub fn current_entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !entry.gone)
    }
}
