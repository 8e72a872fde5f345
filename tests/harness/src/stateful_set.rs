//! A StatefulSet and its BatchRollout, of the same name, in the default namespace.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{ControlPlane, until};

pub const SETS: &str = "/apis/apps/v1/namespaces/default/statefulsets";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const ROLLOUTS: &str = "/apis/trimtab.dev/v1alpha1/namespaces/default/batchrollouts";

#[derive(Clone, Copy)]
pub struct Set<'a> {
    pub plane: &'a ControlPlane,
    pub name: &'a str,
}

pub fn image_of(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["image"].as_str().unwrap_or_default()
}

impl Set<'_> {
    /// With `spec` besides its replicas, selector and template.
    pub fn manifest(&self, replicas: u32, image: &str, mut spec: Value) -> Value {
        let labels = json!({"app": self.name});
        (spec["replicas"], spec["selector"]) = (replicas.into(), json!({"matchLabels": labels}));
        spec["template"]["metadata"] = json!({"labels": labels});
        spec["template"]["spec"]["containers"] = json!([{"name": "main", "image": image}]);
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": self.name}, "spec": spec})
    }

    pub async fn create(&self, replicas: u32, image: &str, spec: Value) -> Result<()> {
        self.plane
            .wait_for("/api/v1/namespaces/default/serviceaccounts", "default", |_| true)
            .await?;
        self.plane.create(SETS, &self.manifest(replicas, image, spec)).await.map(drop)
    }

    pub async fn create_rollout(&self, mut plan: Value) -> Result<()> {
        plan["statefulSet"] = self.name.into();
        self.plane.create_ours(ROLLOUTS, "BatchRollout", self.name, plan).await
    }

    /// Creates both, with the image `v1`, and waits for the hold.
    pub async fn govern(self, replicas: u32, spec: Value, plan: Value) -> Result<Self> {
        self.create(replicas, "v1", spec).await?;
        self.create_rollout(plan).await?;
        self.reaches("Holding").await?;
        Ok(self)
    }

    pub async fn edit(&self, spec: Value) -> Result<Value> {
        self.plane.patch(SETS, self.name, json!({"spec": spec})).await
    }

    pub async fn edit_plan(&self, spec: Value) -> Result<()> {
        self.plane.patch(ROLLOUTS, self.name, json!({"spec": spec})).await.map(drop)
    }

    pub async fn set_image(&self, image: &str) -> Result<Value> {
        self.edit(json!({"template": {"spec": {"containers": [{"name": "main", "image": image}]}}}))
            .await
    }

    pub async fn partition(&self) -> Result<Value> {
        Ok(self.plane.get(SETS, self.name).await?["spec"]["updateStrategy"]["rollingUpdate"]["partition"].take())
    }

    /// The rollout, once it has this reason for the latest spec of both objects.
    #[track_caller]
    pub fn reaches(&self, reason: &str) -> impl Future<Output = Result<Value>> {
        reaches(self.plane, SETS, self.name, reason)
    }

    /// Each pod's image, by ordinal, such as `v1 v1 v2`.
    pub async fn images(&self) -> Result<String> {
        let mut pods = self.plane.list(&format!("{PODS}?labelSelector=app={}", self.name)).await?;
        pods.sort_by_key(|pod| {
            pod["metadata"]["name"].as_str().map(|name| (name.len(), name.to_owned()))
        });
        Ok(pods.iter().map(image_of).collect::<Vec<_>>().join(" "))
    }

    #[track_caller]
    pub fn runs(&self, wanted: &str) -> impl Future<Output = Result<()>> {
        let what = format!("the images {wanted} at {}", std::panic::Location::caller());
        async move {
            until(&what, async || {
                let images = self.images().await?;
                ensure!(images == wanted, "they are {images}");
                Ok(())
            })
            .await
        }
    }
}

/// As [`Set::reaches`], for a workload in the collection `sets`.
#[track_caller]
pub(crate) fn reaches(
    plane: &ControlPlane,
    sets: &str,
    name: &str,
    reason: &str,
) -> impl Future<Output = Result<Value>> {
    let what = format!("{name} to be {reason} at {}", std::panic::Location::caller());
    async move {
        until(&what, async || {
            let generation =
                plane.get(sets, name).await.map(|mut set| set["metadata"]["generation"].take());
            let rollout = plane.get(ROLLOUTS, name).await?;
            let status = &rollout["status"];
            ensure!(
                crate::condition(&rollout, "Ready")["reason"] == reason
                    && status["observedGeneration"] == rollout["metadata"]["generation"]
                    && status["observedWorkloadGeneration"] == generation.unwrap_or_default(),
                "its status is {status}"
            );
            Ok(rollout)
        })
        .await
    }
}
