//! Lists that are repeated at each sync, and read only the objects that have changed since the last.

use std::collections::{BTreeMap, HashMap};

use kube::{
    Client, ResourceExt,
    api::{DynamicObject, ListParams, ObjectMeta},
    core::PartialObjectMeta,
};
use trimtab_plan::Cause;
use trimtab_runtime::{discovery::Served, watch::by_name};

/// Changed objects are read one by one, unless they are more than this and a quarter of their list.
const FEW: usize = 8;

/// What a sync kept of each object that it listed in one cluster.
pub struct ListCache<T>(HashMap<ListKey, CachedList<T>>);

/// An API version, a kind and a namespace.
pub type ListKey = (String, String, String);

struct CachedList<T> {
    by_name: ByName<T>,
    is_used: bool,
}

type ByName<T> = BTreeMap<String, (Version, T)>;

/// An object's UID and resourceVersion. Some aggregated APIs give none, and then nothing is assumed.
type Version = Option<(String, String)>;

fn version(object: &ObjectMeta) -> Version {
    object.uid.clone().zip(object.resource_version.clone())
}

/// One kind in one namespace of one cluster.
#[derive(Clone, Copy)]
pub struct List<'a> {
    pub client: &'a Client,
    pub served: &'a Served,
    pub namespace: &'a str,
}

impl<T> Default for ListCache<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> ListCache<T> {
    /// Visits, by name, what `keep` makes or has made of each object that `list` has now. An error
    /// means that some were not visited.
    pub async fn for_each(
        &mut self,
        list: List<'_>,
        keep: impl Fn(DynamicObject) -> T,
        mut visit: impl FnMut(&str, &T),
    ) -> Result<(), Cause> {
        let known = self.objects_of(list.key());
        let mut current = ByName::new();
        let result = list.refresh(known, &mut current, keep).await;
        for (name, (_, kept)) in &current {
            visit(name, kept);
        }
        // After an error, those that were not reached may well be unchanged next time.
        if result.is_ok() {
            known.clear();
        }
        known.append(&mut current);
        result
    }

    /// Takes in an object that has just been written, so that the next sync need not read it.
    pub fn remember(&mut self, key: ListKey, object: DynamicObject, keep: fn(DynamicObject) -> T) {
        self.objects_of(key).insert(object.name_any(), (version(&object.metadata), keep(object)));
    }

    /// Has each object that is `outdated` read again.
    pub fn forget(&mut self, outdated: impl Fn(&T) -> bool) {
        for list in self.0.values_mut() {
            list.by_name.retain(|_, (_, kept)| !outdated(kept));
        }
    }

    /// Forgets the lists that have not been made since the last call.
    pub fn drop_unused(&mut self) {
        self.0.retain(|_, list| std::mem::take(&mut list.is_used));
    }

    fn objects_of(&mut self, key: ListKey) -> &mut ByName<T> {
        let empty = CachedList { by_name: ByName::new(), is_used: true };
        let list = self.0.entry(key).or_insert(empty);
        list.is_used = true;
        &mut list.by_name
    }
}

impl List<'_> {
    /// One object as it is now. It is listed, because the host's roles need not allow `get`.
    pub async fn read(self, name: &str) -> Result<Option<DynamicObject>, Cause> {
        let params =
            ListParams { field_selector: by_name(name).field_selector, ..Default::default() };
        let mut found = None;
        let visit = |object: DynamicObject| {
            if object.name_any() == name {
                found = Some(object);
            }
        };
        self.served.for_each_selected(self.client, Some(self.namespace), params, visit).await?;
        Ok(found)
    }

    fn key(self) -> ListKey {
        let resource = &self.served.resource;
        (resource.api_version.clone(), resource.kind.clone(), self.namespace.into())
    }

    /// Fills `current`, with what is `known` as far as that is unchanged.
    async fn refresh<T>(
        self,
        known: &mut ByName<T>,
        current: &mut ByName<T>,
        keep: impl Fn(DynamicObject) -> T,
    ) -> Result<(), Cause> {
        let entry =
            |object: DynamicObject| (object.name_any(), (version(&object.metadata), keep(object)));
        if !known.is_empty() {
            let changed = self.find_changed(known, current).await?;
            if changed.len() <= FEW.max((current.len() + changed.len()) / 4) {
                for name in changed {
                    current.extend(self.read(&name).await?.map(entry));
                }
                return Ok(());
            }
            current.clear();
            known.clear();
        }
        let visit = |object| current.extend([entry(object)]);
        self.served.for_each_object(self.client, Some(self.namespace), visit).await
    }

    /// Lists metadata alone. Moves what is unchanged from `known` to `current`, and names the rest.
    async fn find_changed<T>(
        self,
        known: &mut ByName<T>,
        current: &mut ByName<T>,
    ) -> Result<Vec<String>, Cause> {
        let mut changed = Vec::new();
        let visit = |object: PartialObjectMeta<DynamicObject>| {
            let (name, now) = (object.name_any(), version(&object.metadata));
            match known.remove(&name) {
                Some(cached) if now.is_some() && cached.0 == now => {
                    current.insert(name, cached);
                }
                _ => changed.push(name),
            }
        };
        let all = ListParams::default();
        self.served.for_each_selected(self.client, Some(self.namespace), all, visit).await?;
        Ok(changed)
    }
}
