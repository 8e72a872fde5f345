//! Follows owner references upwards, to tell what Kubernetes would delete along with an object.

use std::collections::{HashMap, HashSet};

use kube::{
    Api, Client,
    api::{DynamicObject, ListParams, ObjectMeta},
};
use trimtab_api::Reason;
use trimtab_plan::{Cause, object::ObjectId};

use crate::{discovery::Kinds, error::failure, parsed};

/// Reads owners from the API server, each once. Make a new one for each check.
pub struct Owners<'a> {
    client: &'a Client,
    kinds: Kinds,
    /// By UID: each object that was read, and its owners.
    read: HashMap<String, (ObjectId, Vec<ObjectId>)>,
    /// The first read that the host was not allowed to make. What lies beyond it is unchecked.
    pub forbidden: Option<Cause>,
}

impl<'a> Owners<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client, kinds: Kinds::default(), read: HashMap::new(), forbidden: None }
    }

    /// Passes a result on, but notes a Forbidden in [`Self::forbidden`] and turns it into None.
    pub fn unless_forbidden<T>(&mut self, result: Result<T, Cause>) -> Result<Option<T>, Cause> {
        match result {
            Err(cause) if cause.reason == Reason::Forbidden => {
                self.forbidden.get_or_insert(cause);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// The API through which to read an object, or None if there can be no such object.
    pub async fn api_for(&mut self, id: &ObjectId) -> Result<Option<Api<DynamicObject>>, Cause> {
        if !id.can_exist() {
            return Ok(None);
        }
        let served = match self.kinds.require(self.client, &id.api_version, &id.kind).await {
            Err(cause) if cause.reason == Reason::NotServed => return Ok(None),
            served => served?,
        };
        let can_be_read = served.verbs.iter().any(|verb| verb == "get");
        if !can_be_read || (served.namespaced && id.namespace.is_none()) {
            return Ok(None);
        }
        Ok(Some(served.api(self.client.clone(), id.namespace.as_deref())))
    }

    /// The metadata of each object of a kind that has an owner and is not being deleted already.
    /// None if the host may not list the kind.
    pub async fn list_owned(
        &mut self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Option<Vec<ObjectMeta>>, Cause> {
        let served = self.kinds.require(self.client, api_version, kind).await?;
        let mut owned = Vec::new();
        if namespace.is_some() && !served.namespaced {
            // Nothing in a namespace can own a cluster-scoped object.
            return Ok(Some(owned));
        }
        let api = served.api(self.client.clone(), namespace);
        let mut params = ListParams::default().limit(500);
        loop {
            let page = api.list_metadata(&params).await;
            let page =
                page.map_err(|error| failure(&format!("list {}", served.resource.plural), &error));
            let Some(page) = self.unless_forbidden(page)? else { return Ok(None) };
            for metadata in page.items.into_iter().map(|item| item.metadata) {
                if metadata.owner_references.is_some() && metadata.deletion_timestamp.is_none() {
                    owned.push(ObjectMeta { annotations: None, labels: None, ..metadata });
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(Some(owned));
            }
        }
    }

    /// Takes note of an object that the caller has read, which saves reading it again.
    pub fn remember(&mut self, id: ObjectId, metadata: &ObjectMeta) {
        let references = metadata.owner_references.iter().flatten();
        let owners = references.map(|owner| ObjectId::of_owner(owner, id.namespace.as_deref()));
        let owners = owners.collect();
        self.read.insert(id.uid.clone(), (id, owners));
    }

    /// Every object that has been read or remembered.
    pub fn known(&self) -> impl Iterator<Item = &ObjectId> {
        self.read.values().map(|(id, _)| id)
    }

    /// Whether `object` is `ancestor`, or is owned by it through any chain of owners.
    pub async fn descends_from(
        &mut self,
        object: &ObjectId,
        ancestor: &ObjectId,
    ) -> Result<bool, Cause> {
        // Owner references can form a loop.
        let (mut pending, mut visited) = (vec![object.clone()], HashSet::new());
        while let Some(next) = pending.pop() {
            if next.uid == ancestor.uid {
                return Ok(true);
            }
            if visited.insert(next.uid.clone()) {
                pending.extend(self.owners_of(next).await?);
            }
        }
        Ok(false)
    }

    async fn owners_of(&mut self, id: ObjectId) -> Result<Vec<ObjectId>, Cause> {
        let uid = id.uid.clone();
        if !self.read.contains_key(&uid) {
            // Not remembered: another reference to the same UID may be well formed.
            let Some(api) = self.api_for(&id).await? else { return Ok(Vec::new()) };
            let found = parsed::get_opt(&api, &id.name).await;
            let found = found.map_err(|error| failure(&format!("read the owner {id}"), &error));
            match self.unless_forbidden(found)?.flatten() {
                Some(live) if live.metadata.uid.as_ref() == Some(&uid) => {
                    self.remember(id, &live.metadata);
                }
                _ => return Ok(Vec::new()),
            }
        }
        Ok(self.read.get(&uid).map(|(_, owners)| owners.clone()).unwrap_or_default())
    }
}
