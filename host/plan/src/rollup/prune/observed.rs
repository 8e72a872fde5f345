//! What a pass of pruning has read, and how its plan asks for more.
//!
//! All of it comes from the API server. A watch may lag, and a delete cannot be undone.

use std::collections::BTreeMap;

use trimtab_api::{
    StatusRollup,
    rollup::{RelatedObject, RelatedStatus},
};

use super::{ResourceKey, upgrade::Awaited};
use crate::{
    Cause,
    accounts::{Account, Holder},
    object::ObjectId,
    rollup::ServedResource,
};

/// What one pass has read so far. Each [`Read`] fills in one field, and None means not yet read.
#[derive(Default)]
pub struct PruningReads {
    /// Every rollup, this one included. They are read before anything is planned.
    pub rollups: Vec<StatusRollup>,
    /// Each resource that was looked up, with None for one that is not served.
    pub resources: BTreeMap<ResourceKey, Option<ServedResource>>,
    /// Whether the policy under which the rollup became Ready is still its policy.
    pub policy_stands: Option<bool>,
    pub sources: Option<SourceProgress>,
    /// The accounts that the bindings which have left the list give permissions to.
    pub bound_accounts: Option<Vec<Account>>,
    /// The pods that run as any account that stands to lose permissions.
    pub holders: Option<Vec<Holder>>,
    /// The entry whose dependents were last read, and what was found.
    pub dependents: Option<(RelatedStatus, ListedDependents)>,
}

/// A read that the plan needs before it can go on.
#[derive(Clone, Debug)]
pub enum Read {
    /// For [`PruningReads::resources`].
    Resource(ResourceKey),
    /// For [`PruningReads::policy_stands`].
    Policy,
    /// For [`PruningReads::sources`].
    Sources,
    /// For [`PruningReads::bound_accounts`], from these bindings.
    Bindings(Vec<RelatedObject>),
    /// For [`PruningReads::holders`], of these accounts.
    Holders(Vec<Account>),
    /// For [`PruningReads::dependents`]: the first of `candidates` that `owner` owns, through any chain of
    /// owners.
    Dependents { owner: Box<ObjectId>, candidates: Vec<ListedElsewhere> },
}

/// Whether the rollup's sources show that an upgrade is over.
#[derive(Clone, Debug, PartialEq)]
pub enum SourceProgress {
    Finished,
    /// The first thing that [`super::upgrade::awaited_of_source`] found.
    Unfinished(Awaited),
}

/// An object that another rollup lists.
#[derive(Clone, Debug)]
pub struct ListedElsewhere {
    pub entry: RelatedStatus,
    /// The name of that rollup.
    pub listed_by: String,
}

/// Whether Kubernetes would delete an object that another rollup lists along with its owner.
#[derive(Clone, Debug)]
pub enum ListedDependents {
    Found {
        id: ObjectId,
        listed_by: String,
    },
    NoneFound {
        /// A read of an owner that the host was not allowed, beyond which it could not look.
        forbidden: Option<Cause>,
    },
}

impl PruningReads {
    /// The resource of a related object, or None if there can be no such object: the resource is not
    /// served, or it is namespaced and the entry names no namespace.
    pub fn resource_of(&self, object: &RelatedObject) -> Result<Option<&ServedResource>, Read> {
        let key = ResourceKey::of(object);
        match self.resources.get(&key) {
            None => Err(Read::Resource(key)),
            Some(Some(served)) if served.is_namespaced && object.namespace.is_empty() => Ok(None),
            Some(served) => Ok(served.as_ref()),
        }
    }
}
