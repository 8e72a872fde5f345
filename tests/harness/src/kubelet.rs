//! Plays the kubelet: writes the status of pods, and finishes their deletion. In the scheduler's stead
//! it binds the pods of DaemonSets to their nodes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{
    api::{core::v1::Pod, policy::v1::PodDisruptionBudget},
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{ControlPlane, daemon_set::node_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conduct {
    Ready,
    /// Running, but failing its readiness probe.
    Starting,
    Crashing {
        restarts: u32,
    },
    Completed,
    /// It has ended with an error.
    Failed,
    /// Nothing is done to it, as on a node that has died.
    Abandoned,
}

type Rules = Arc<Mutex<BTreeMap<(String, String), Conduct>>>;

/// A pod is ready at once, unless its image has `broken` in its name or a rule says otherwise.
pub struct Kubelet {
    rules: Rules,
    _task: JoinSet<()>,
}

impl Kubelet {
    pub fn start(plane: &ControlPlane) -> Self {
        let (client, rules, mut task) = (plane.client.clone(), Rules::default(), JoinSet::new());
        let followed = rules.clone();
        task.spawn(async move {
            loop {
                for pod in readable_pods(&client).await.into_iter().flatten() {
                    let api = Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
                    // A pod that changed or went meanwhile is seen again in the next round.
                    let _ = tend(&api, &pod, &followed).await;
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        });
        Self { rules, _task: task }
    }

    /// How the pod of this name, that on the node of this name, or any for `*`, behaves while it runs `image`.
    pub fn set(&self, pod: &str, image: &str, conduct: Conduct) {
        self.rules.lock().insert((pod.into(), image.into()), conduct);
    }
}

/// Some tests store a pod that cannot be parsed, which would fail a typed list.
async fn readable_pods(client: &Client) -> anyhow::Result<Vec<Pod>> {
    let list: Value = client.request(http::Request::get("/api/v1/pods").body(Vec::new())?).await?;
    let items = list["items"].as_array().into_iter().flatten();
    Ok(items.filter_map(|pod| serde_json::from_value(pod.clone()).ok()).collect())
}

/// Whether a budget has yet to see an evicted pod stop. It knows the pod by name alone, so if a
/// successor came first, it would count that one as down for two minutes. Real pods stop more slowly.
async fn is_awaited_by_budget(client: Client, pod: &Pod) -> kube::Result<bool> {
    let api = Api::<PodDisruptionBudget>::namespaced(client, &pod.namespace().unwrap_or_default());
    let budgets = api.list(&ListParams::default()).await?;
    let mut disrupted = budgets.into_iter().filter_map(|budget| budget.status?.disrupted_pods);
    Ok(disrupted.any(|pods| pods.contains_key(&pod.name_any())))
}

async fn tend(api: &Api<Pod>, pod: &Pod, rules: &Rules) -> kube::Result<()> {
    let (name, object) = (pod.name_any(), json!(pod));
    let container = &object["spec"]["containers"][0];
    let image = container["image"].as_str().unwrap_or_default();
    let rule = [name.as_str(), node_of(&object), "*"]
        .into_iter()
        .find_map(|pod| rules.lock().get(&(pod.into(), image.into())).copied());
    let conduct = rule.unwrap_or(if image.contains("broken") {
        Conduct::Crashing { restarts: 1 }
    } else {
        Conduct::Ready
    });
    if conduct == Conduct::Abandoned {
        return Ok(());
    }
    if pod.metadata.deletion_timestamp.is_some() {
        if is_awaited_by_budget(api.clone().into_client(), pod).await? {
            return Ok(());
        }
        let params = DeleteParams::default()
            .grace_period(0)
            .preconditions(Preconditions { uid: pod.uid(), resource_version: None });
        return api.delete(&name, &params).await.map(drop);
    }
    if object["spec"]["nodeName"].is_null() && !node_of(&object).is_empty() {
        let binding = json!({"metadata": {"name": name}, "target": {"name": node_of(&object)}});
        let params = PostParams::default();
        return api
            .create_subresource::<_, Value>("binding", &name, &params, &binding)
            .await
            .map(drop);
    }
    if object["status"]["message"] == format!("{conduct:?}") {
        return Ok(());
    }

    let (restarts, state) = match conduct {
        Conduct::Crashing { restarts } => {
            (restarts, json!({"waiting": {"reason": "CrashLoopBackOff"}}))
        }
        _ => (0, json!({"running": {}})),
    };
    let phase = match conduct {
        Conduct::Completed => "Succeeded",
        Conduct::Failed => "Failed",
        _ => "Running",
    };
    let ready = conduct == Conduct::Ready;
    let status: Value = json!({
        "phase": phase,
        "message": format!("{conduct:?}"),
        "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": Timestamp::now().to_string()}],
        "containerStatuses": [{"name": container["name"], "image": image, "imageID": "", "ready": ready, "restartCount": restarts, "state": state}],
    });
    let patch = json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status});
    api.patch_status(&name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
}
