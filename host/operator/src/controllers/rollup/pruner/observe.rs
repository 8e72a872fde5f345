//! The reads of one pass of pruning. Each goes to the API server, because a watch may lag.

use std::collections::BTreeMap;

use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams, ObjectMeta},
};
use trimtab_api::{
    Reason, StatusRollup,
    rollup::{RelatedObject, RelatedStatus},
};
use trimtab_plan::{
    Cause,
    accounts::{self, Account},
    object::ObjectId,
    rollup::{
        ServedResource,
        prune::{
            self, ListedDependents, ListedElsewhere, PruningReads, Read, ResourceKey,
            SourceProgress, upgrade,
        },
    },
};
use trimtab_runtime::{
    discovery,
    error::{ReconcileError, failure},
    executor::Clusters,
    owners::Owners,
    parsed,
    watch::set::WatchSet,
};

use crate::{
    account_holders,
    controllers::rollup::{RollupContext, served_resource},
};

/// Makes the reads that the plan asks for, and gathers their results. Make a new one for each pass.
pub struct Observer<'a> {
    context: &'a RollupContext,
    rollup: &'a StatusRollup,
    watches: &'a mut WatchSet,
    /// The client for each kubeconfig Secret. A pass keeps to one, so that a delete goes to the cluster
    /// that was read even if the Secret changes in between.
    clients: BTreeMap<Option<String>, Client>,
    /// The lookups that failed, so that a cluster which does not answer is waited for only once.
    failed_lookups: BTreeMap<ResourceKey, Cause>,
    pub observed: PruningReads,
}

/// Whether `live` is the rollup that was `read`, with the same spec.
pub fn has_same_spec(live: &ObjectMeta, read: &StatusRollup) -> bool {
    live.uid == read.metadata.uid && live.generation == read.metadata.generation
}

impl<'a> Observer<'a> {
    pub(super) fn new(
        context: &'a RollupContext,
        rollup: &'a StatusRollup,
        watches: &'a mut WatchSet,
    ) -> Self {
        Self {
            context,
            rollup,
            watches,
            clients: BTreeMap::new(),
            failed_lookups: BTreeMap::new(),
            observed: PruningReads::default(),
        }
    }

    /// The UID of the object that has this name now, if there is one.
    pub async fn uid_of(&mut self, object: &RelatedObject) -> Result<Option<String>, Cause> {
        let Some(served) = self.resource_of(object).await? else { return Ok(None) };
        let client = self.client(object.kubeconfig_secret.as_deref()).await?;
        let api: Api<DynamicObject> = if served.is_namespaced {
            Api::namespaced_with(client, &object.namespace, &served.resource)
        } else {
            Api::all_with(client, &served.resource)
        };
        match api.get_metadata_opt(&object.name).await {
            Ok(found) => Ok(found.and_then(|found| found.uid())),
            Err(error) => Err(failure(&format!("read {}", prune::describe(object)), &error)),
        }
    }

    /// Reads every rollup. The pass is stale if its own has been edited or deleted.
    pub async fn read_rollups(&mut self) -> Result<(), ReconcileError> {
        let api = Api::<StatusRollup>::all(self.context.client.clone());
        let rollups = parsed::list_with_remains(&api, &ListParams::default()).await;
        let rollups = rollups.map_err(|error| failure("list StatusRollups", &error))?;
        if !rollups.iter().any(|live| has_same_spec(&live.metadata, self.rollup)) {
            return Err(ReconcileError::Stale);
        }
        self.observed.rollups = rollups;
        Ok(())
    }

    /// Makes a read that the plan for `entry` has asked for, and adds its result to what is observed.
    pub async fn read(&mut self, read: Read, entry: &RelatedStatus) -> Result<(), Cause> {
        let (context, rollup) = (self.context, self.rollup);
        let home = &context.client;
        match read {
            Read::Resource(key) => self.look_up(key).await?,
            Read::Policy => {
                self.observed.policy_stands = Some(policy_stands(context, rollup).await?);
            }
            Read::Sources => self.observed.sources = Some(source_progress(home, rollup).await?),
            Read::Bindings(bindings) => {
                self.observed.bound_accounts = Some(bound_accounts(home, &bindings).await?);
            }
            Read::Holders(accounts) => {
                self.observed.holders = Some(account_holders::list(home, &accounts).await?);
            }
            Read::Dependents { owner, candidates } => {
                let client = self.client(entry.object.kubeconfig_secret.as_deref()).await?;
                let found = self.first_dependent(&client, &owner, candidates).await?;
                self.observed.dependents = Some((entry.clone(), found));
            }
        }
        Ok(())
    }

    async fn first_dependent(
        &mut self,
        client: &Client,
        owner: &ObjectId,
        candidates: Vec<ListedElsewhere>,
    ) -> Result<ListedDependents, Cause> {
        let mut owners = Owners::new(client);
        for ListedElsewhere { entry, listed_by } in candidates {
            let Some(served) = self.resource_of(&entry.object).await? else { continue };
            let id = prune::object_id(&entry, &served);
            if owners.descends_from(&id, owner).await? {
                return Ok(ListedDependents::Found { id, listed_by });
            }
        }
        Ok(ListedDependents::NoneFound { forbidden: owners.forbidden })
    }

    /// The resource of a related object, or None if there can be no such object.
    async fn resource_of(
        &mut self,
        object: &RelatedObject,
    ) -> Result<Option<ServedResource>, Cause> {
        self.look_up(ResourceKey::of(object)).await?;
        Ok(self.observed.resource_of(object).unwrap_or_default().cloned())
    }

    /// Adds a resource to what is observed, unless it is there already.
    async fn look_up(&mut self, key: ResourceKey) -> Result<(), Cause> {
        if self.observed.resources.contains_key(&key) {
            return Ok(());
        }
        if let Some(cause) = self.failed_lookups.get(&key) {
            return Err(cause.clone());
        }
        match self.discover(&key).await {
            Ok(served) => {
                self.observed.resources.insert(key, served);
                Ok(())
            }
            Err(cause) => {
                self.failed_lookups.insert(key, cause.clone());
                Err(cause)
            }
        }
    }

    async fn discover(&mut self, key: &ResourceKey) -> Result<Option<ServedResource>, Cause> {
        let client = self.client(key.secret.as_deref()).await?;
        match discovery::find_plural(&client, &key.group, &key.plural).await {
            Ok(served) => Ok(served.map(served_resource)),
            Err(error) => Err(failure(&format!("look up {}", key.plural), &error)),
        }
    }

    async fn client(&mut self, secret: Option<&str>) -> Result<Client, Cause> {
        let key = secret.map(String::from);
        if let Some(client) = self.clients.get(&key) {
            return Ok(client.clone());
        }
        let client = self.watches.connect(secret).await?.cluster.client;
        self.clients.insert(key, client.clone());
        Ok(client)
    }
}

impl Clusters for &mut Observer<'_> {
    async fn client_for(&mut self, secret: Option<&str>) -> Result<Client, Cause> {
        self.client(secret).await
    }
}

/// Whether the API server still has the policy and references under which the rollup is Ready.
async fn policy_stands(context: &RollupContext, rollup: &StatusRollup) -> Result<bool, Cause> {
    let uid = rollup.uid().unwrap_or_default();
    let evaluation = context.ready_evaluations.lock().get(&uid).cloned();
    match evaluation {
        Some(evaluation) => context.policies.still_stands(&evaluation).await,
        None => Ok(false),
    }
}

/// Lists the objects of each source, until one shows that an upgrade is under way.
async fn source_progress(client: &Client, rollup: &StatusRollup) -> Result<SourceProgress, Cause> {
    for source in &rollup.spec.sources {
        let served = match discovery::require_kind(client, &source.api_version, &source.kind).await
        {
            Err(cause) if cause.reason == Reason::NotServed => continue,
            served => served?,
        };
        let mut awaited = None;
        let visit = |object: DynamicObject| {
            if awaited.is_none() {
                awaited = upgrade::awaited_of_source(rollup, source, &object);
            }
        };
        served.for_each_object(client, source.namespace.as_deref(), visit).await?;
        if let Some(awaited) = awaited {
            return Ok(SourceProgress::Unfinished(awaited));
        }
    }
    Ok(SourceProgress::Finished)
}

/// The accounts among the subjects of those `bindings` that exist.
async fn bound_accounts(
    client: &Client,
    bindings: &[RelatedObject],
) -> Result<Vec<Account>, Cause> {
    let mut bound = Vec::new();
    for object in bindings {
        let failed = |error| failure(&format!("read the binding {}", object.path()), &error);
        let served = discovery::find_plural(client, &object.group, &object.resource).await;
        let Some(served) = served.map_err(failed)? else { continue };
        let api = served.api(client.clone(), Some(&object.namespace));
        if let Some(binding) = parsed::get_opt(&api, &object.name).await.map_err(failed)? {
            bound.extend(accounts::bound_by(&binding));
        }
    }
    Ok(bound)
}
