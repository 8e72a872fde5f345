//! Reads the source for one Standby, and keeps what it read for the next sync.

use std::collections::HashSet;

use kube::Client;
use trimtab_api::standby::Rewrite;
use trimtab_plan::{
    Cause,
    standby::{
        abridged::Abridger,
        forms::Wanted,
        inventory::{Address, Identity},
        source::{Collected, Collection},
    },
};
use trimtab_runtime::discovery::Kinds;

use super::{
    list_cache::{List, ListCache},
    observe,
};

#[derive(Default)]
pub struct SourceCache {
    objects: ListCache<Option<Collected>>,
    /// The rules under which objects were abridged.
    rewrite: Option<Rewrite>,
    kept_whole: HashSet<Identity>,
}

impl SourceCache {
    /// Lists everything in the Standby's namespaces, with large Secrets and ConfigMaps abridged.
    pub async fn collect(&mut self, source: &Source<'_>) -> Result<Collection, Cause> {
        let spec = &source.abridger.standby.spec;
        if self.rewrite != spec.rewrite {
            self.rewrite.clone_from(&spec.rewrite);
            self.objects.forget(|kept| kept.as_ref().is_some_and(Collected::is_abridged));
        }
        let keep = |collected: Collected| {
            if self.kept_whole.contains(&collected.identity) {
                return collected;
            }
            source.abridger.abridge(collected)
        };
        observe::collect(source.client, &spec.namespaces, &mut self.objects, keep).await
    }

    /// Abridges none of `objects` from now on. Returns whether they are all whole already.
    pub fn keep_whole(&mut self, objects: &[&Collected]) -> bool {
        self.kept_whole = objects.iter().map(|collected| collected.identity.clone()).collect();
        let must_be_read =
            |it: &Collected| it.is_abridged() && self.kept_whole.contains(&it.identity);
        self.objects.forget(|kept| kept.as_ref().is_some_and(must_be_read));
        !objects.iter().any(|collected| collected.is_abridged())
    }
}

/// The source cluster, during one sync.
pub struct Source<'a> {
    client: &'a Client,
    abridger: Abridger<'a>,
    kinds: Kinds,
}

impl<'a> Source<'a> {
    pub fn new(client: &'a Client, abridger: Abridger<'a>) -> Self {
        Self { client, abridger, kinds: Kinds::default() }
    }

    /// Reads the values of an abridged object, which is about to be written.
    pub async fn restore(&mut self, wanted: &Wanted) -> Result<Wanted, Cause> {
        let Address { api_version, kind, namespace, name } = &wanted.entry.address();
        let served = &self.kinds.require(self.client, api_version, kind).await?;
        let now = List { client: self.client, served, namespace }.read(name).await?;
        let now = now.and_then(|object| Collected::new(&served.resource, namespace, object));
        self.abridger.restore(wanted, now)
    }
}
