//! Reads the DaemonSet of one rollout. Its pods have no label in common with those of other
//! DaemonSets, so each rollout has watches of its own.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::{Api, ResourceExt, runtime::watcher};
use tokio_util::task::AbortOnDropHandle;
use trimtab_plan::rollout::{
    daemon_set::{self, DaemonSet},
    pods::Pod,
    workload::Workload,
};
use trimtab_runtime::{
    client::Object,
    controller::{Trigger, Wakeup},
    error::{ReconcileError, failure},
    parsed,
    watch::{Watch, by_name},
};

use super::RolloutContext;

pub(super) struct DaemonSetReader {
    context: Arc<RolloutContext>,
    namespace: String,
    name: String,
    wakeup: Wakeup,
    set: Waking<DaemonSet>,
    /// The label selector, and the pods that it selects.
    pods: Option<(Option<String>, Waking<Pod>)>,
    /// The set's UID and generation, and the revision of that template.
    revision: Option<(Identity, String)>,
}

type Identity = (Option<String>, Option<i64>);

/// A watch that wakes the rollout at each change.
struct Waking<K> {
    watch: Watch<K>,
    _task: AbortOnDropHandle<()>,
}

impl<K: Object<DynamicType = ()>> Waking<K> {
    fn start(what: String, api: Api<K>, config: watcher::Config, wakeup: Wakeup) -> Self {
        let watch = Watch::start(what, api, config);
        let followed = watch.clone();
        let task = tokio::spawn(async move {
            followed.for_each_change(|_| wakeup.wake(Trigger::related(&K::kind(&())))).await;
        });
        Self { watch, _task: AbortOnDropHandle::new(task) }
    }
}

impl DaemonSetReader {
    pub fn start(
        context: Arc<RolloutContext>,
        namespace: String,
        name: String,
        wakeup: Wakeup,
    ) -> Self {
        let api = Api::namespaced(context.watch_client.clone(), &namespace);
        let what = format!("DaemonSet {namespace}/{name}");
        let set = Waking::start(what, api, by_name(&name), wakeup.clone());
        Self { context, namespace, name, wakeup, set, pods: None, revision: None }
    }

    /// The set as the watch has it.
    pub async fn watched(&mut self) -> Result<Option<Arc<Workload>>, ReconcileError> {
        self.set.watch.listed().await?;
        if let Some(unreadable) = self.set.watch.store().unreadable().next() {
            return Err(unreadable.cause("DaemonSet").into());
        }
        let Some(set) = self.set.watch.store().all().next().cloned() else { return Ok(None) };
        self.with_revision(&set).await.map(Some)
    }

    /// The set as it is now.
    pub async fn live(&mut self) -> Result<Option<Arc<Workload>>, ReconcileError> {
        let Some(set) = self.get().await? else { return Ok(None) };
        self.with_revision(&set).await.map(Some)
    }

    /// The watch of the set's pods. It starts anew if the set was made again with another selector.
    pub fn pods(&mut self, set: &Workload) -> Watch<Pod> {
        let selector = set.selecting_pods().label_selector;
        self.pods.take_if(|(watched, _)| *watched != selector);
        let (_, pods) = self.pods.get_or_insert_with(|| {
            let api = Api::namespaced(self.context.watch_client.clone(), &self.namespace);
            let config = watcher::Config { label_selector: selector.clone(), ..Default::default() };
            let what = format!("pods of the DaemonSet {}/{}", self.namespace, self.name);
            (selector, Waking::start(what, api, config, self.wakeup.clone()))
        });
        pods.watch.clone()
    }

    /// The generation that the watch has, if it has the set.
    pub fn watched_generation(&self) -> Option<i64> {
        self.set.watch.store().all().next()?.metadata.generation
    }

    async fn get(&self) -> Result<Option<DaemonSet>, ReconcileError> {
        let found = parsed::get_opt(&self.api(), &self.name).await;
        Ok(found.map_err(|error| failure("read the DaemonSet", &error))?)
    }

    async fn with_revision(&mut self, set: &DaemonSet) -> Result<Arc<Workload>, ReconcileError> {
        let identity = |set: &DaemonSet| (set.uid(), set.metadata.generation);
        self.revision.take_if(|(of, _)| *of != identity(set));
        if self.revision.is_none() && set.is_observed() {
            let workload = Workload::of_daemon_set(set, None);
            let api = self.api::<ControllerRevision>();
            let listed = parsed::list_with_remains(&api, &workload.selecting_pods()).await;
            let listed =
                listed.map_err(|error| failure("list the DaemonSet's revisions", &error))?;
            // The newest of them could be that of a later template.
            if self.get().await?.as_ref().map(identity) != Some(identity(set)) {
                return Err(ReconcileError::Stale);
            }
            let revision = daemon_set::update_revision(&workload, &listed);
            self.revision = Some((identity(set), revision.ok_or(ReconcileError::Stale)?));
        }
        let revision = self.revision.as_ref().map(|(_, revision)| revision.clone());
        Ok(Arc::new(Workload::of_daemon_set(set, revision)))
    }

    fn api<K>(&self) -> Api<K>
    where
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        Api::namespaced(self.context.client.clone(), &self.namespace)
    }
}
