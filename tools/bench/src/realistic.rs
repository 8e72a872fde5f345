//! Pods of the size that real ones have, and a kubelet that takes them through the real states.

use anyhow::Result;
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use trimtab_harness::{
    ControlPlane, Setup,
    stateful_set::{PODS, SETS, Set},
};

/// Only these run, as others would delete pods whose nodes and owners do not exist.
pub const FEW_CONTROLLERS: Setup = Setup {
    api_server: &[],
    controller_manager: &["--controllers=serviceaccount,statefulset"],
    release: None,
    stored: &[],
};

/// With the API server's defaults and `managedFields`, it is about 8 kB.
pub fn pod() -> Result<Value> {
    Ok(serde_json::from_str(include_str!("../pod.json"))?)
}

pub fn template(app: &str) -> Result<Value> {
    let mut pod = pod()?;
    let metadata = &mut pod["metadata"];
    metadata["labels"]["app"] = app.into();
    let metadata = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
    Ok(json!({"metadata": metadata, "spec": pod["spec"]}))
}

/// The status of a pod whose container is not running, for this reason.
pub fn waiting(reason: &str) -> Result<Value> {
    let mut status = pod()?["status"].take();
    status["conditions"][0]["status"] = "False".into();
    let container = &mut status["containerStatuses"][0];
    container["ready"] = false.into();
    container["state"] = json!({"waiting": {"reason": reason}});
    Ok(status)
}

pub async fn create_set(set: Set<'_>, replicas: u32) -> Result<()> {
    let mut manifest = set.manifest(replicas, "v1", json!({"podManagementPolicy": "Parallel"}));
    manifest["spec"]["template"] = template(set.name)?;
    set.plane.create(SETS, &manifest).await.map(drop)
}

pub async fn set_image(set: Set<'_>, image: &str) -> Result<()> {
    let mut template = template(set.name)?;
    template["spec"]["containers"][0]["image"] = image.into();
    set.edit(json!({"template": template})).await.map(drop)
}

pub async fn make_ready(plane: &ControlPlane, name: &str) -> Result<()> {
    plane
        .patch(PODS, &format!("{name}/status"), json!({"status": pod()?["status"]}))
        .await
        .map(drop)
}

/// What the played kubelet does.
#[derive(Clone, Copy, PartialEq)]
pub enum Duties {
    StartAndStop,
    /// It finishes deletions, and the caller says when a pod is ready.
    StopOnly,
}

/// Plays the kubelet for the pods of one set, until the result is dropped.
pub fn kubelet(set: Set<'_>, duties: Duties) -> JoinSet<Result<()>> {
    let mut task = JoinSet::new();
    task.spawn(tend(set.plane.client.clone(), format!("app={}", set.name), duties));
    task
}

async fn tend(client: Client, selector: String, duties: Duties) -> Result<()> {
    let api = Api::<Pod>::default_namespaced(client);
    let pods = watcher::watcher(api.clone(), watcher::Config::default().labels(&selector));
    let mut pods = std::pin::pin!(pods.default_backoff().applied_objects());
    loop {
        let Ok(Some(seen)) = pods.try_next().await else { continue };
        // A write fails if the pod has changed or gone, and then another event follows.
        if seen.metadata.deletion_timestamp.is_some() {
            let same = Preconditions { uid: seen.uid(), resource_version: None };
            let params = DeleteParams::default().grace_period(0).preconditions(same);
            let _ = api.delete(&seen.name_any(), &params).await;
            continue;
        }
        if duties == Duties::StopOnly {
            continue;
        }
        let status = match json!(seen.status)["containerStatuses"][0]["ready"].as_bool() {
            None => waiting("ContainerCreating")?,
            Some(false) => pod()?["status"].take(),
            Some(true) => continue,
        };
        let patch =
            json!({"metadata": {"resourceVersion": seen.resource_version()}, "status": status});
        let _ =
            api.patch_status(&seen.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await;
    }
}
