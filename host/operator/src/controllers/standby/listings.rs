//! What is on the standby under the names that a sync writes to.

use std::collections::HashMap;

use kube::{Client, api::DynamicObject};
use trimtab_plan::{
    Cause,
    standby::{
        inventory::Address,
        sync::{Occupant, Slot},
    },
};
use trimtab_runtime::discovery::{Kinds, Served};

use super::{
    list_cache::{List, ListCache, ListKey},
    observe::target,
};

/// The standby's objects as one sync sees them. Each kind is listed once in each namespace, when it
/// is first needed.
pub struct Listings<'a> {
    client: &'a Client,
    kinds: Kinds,
    cache: &'a mut ListCache<Occupant>,
    listed: HashMap<ListKey, Result<Listing, Cause>>,
}

struct Listing {
    served: Served,
    by_name: HashMap<String, Occupant>,
}

impl<'a> Listings<'a> {
    pub fn new(client: &'a Client, cache: &'a mut ListCache<Occupant>) -> Self {
        Self { client, cache, kinds: Kinds::default(), listed: HashMap::new() }
    }

    pub async fn slot(&mut self, address: &Address) -> Result<Slot, Cause> {
        let (key, Address { namespace, name, .. }) = (key_of(address), address);
        if !self.listed.contains_key(&key) {
            let listing = self.list(address).await;
            self.listed.insert(key.clone(), listing);
        }
        let Listing { served, by_name } = self.listed[&key].as_ref().map_err(Cause::clone)?;
        Ok(Slot { target: target(served, namespace, name), occupant: by_name.get(name).cloned() })
    }

    /// Reads what was left out of the `slot` at `address`, which is about to be written.
    pub async fn restore(&mut self, address: &Address, slot: &mut Slot) -> Result<(), Cause> {
        let served = &self.kinds.require(self.client, &address.api_version, &address.kind).await?;
        let list = List { client: self.client, served, namespace: &address.namespace };
        slot.restore(list.read(&address.name).await?);
        Ok(())
    }

    /// Spares the next sync the reading of an object that this one has `written`.
    pub fn remember(&mut self, address: &Address, written: Option<DynamicObject>) {
        if let Some(written) = written {
            self.cache.remember(key_of(address), written, Occupant::from);
        }
    }

    async fn list(&mut self, address: &Address) -> Result<Listing, Cause> {
        let served = self.kinds.require(self.client, &address.api_version, &address.kind).await;
        let served = served.map_err(|cause| {
            Cause::new(cause.reason, format!("on the standby, {}", cause.message))
        })?;
        let mut by_name = HashMap::new();
        let add = |name: &str, occupant: &Occupant| {
            by_name.insert(name.to_owned(), occupant.clone());
        };
        let list = List { client: self.client, served: &served, namespace: &address.namespace };
        self.cache.for_each(list, Occupant::from, add).await?;
        Ok(Listing { served, by_name })
    }
}

fn key_of(Address { api_version, kind, namespace, .. }: &Address) -> ListKey {
    (api_version.clone(), kind.clone(), namespace.clone())
}
