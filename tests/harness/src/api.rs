//! Requests as the administrator. Objects are plain JSON, so tests see what users see.

use anyhow::{Result, anyhow, ensure};
use http::{Method, Request};
use serde_json::{Value, json};

use crate::{ControlPlane, until};

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const MIGRATIONS: &str = "/apis/trimtab.dev/v1alpha1/storagemigrations";
pub const ROLLUPS: &str = "/apis/trimtab.dev/v1alpha1/statusrollups";
pub const DRIVERS: &str = "/apis/trimtab.dev/v1alpha1/storagedrivers";
pub const STANDBYS: &str = "/apis/trimtab.dev/v1alpha1/standbys";
pub const POLICIES: &str = "/apis/trimtab.dev/v1alpha1/decisionpolicies";

/// The object's condition of this type, or null.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

impl ControlPlane {
    async fn send(
        &self,
        method: Method,
        path: String,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        let body = body.map(Value::to_string).unwrap_or_default().into_bytes();
        let request = Request::builder()
            .method(method)
            .uri(&path)
            .header("content-type", content_type)
            .body(body)?;
        self.client.request(request).await.map_err(|error| match error {
            kube::Error::Api(status) => anyhow!("{} from {path}: {}", status.code, status.message),
            other => other.into(),
        })
    }

    pub async fn get(&self, collection: &str, name: &str) -> Result<Value> {
        self.send(Method::GET, format!("{collection}/{name}"), "application/json", None).await
    }

    pub async fn list(&self, collection: &str) -> Result<Vec<Value>> {
        let mut list = self.send(Method::GET, collection.into(), "application/json", None).await?;
        Ok(serde_json::from_value::<Option<_>>(list["items"].take())?.unwrap_or_default())
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<Value> {
        self.send(
            Method::POST,
            format!("{collection}?fieldValidation=Strict"),
            "application/json",
            Some(object),
        )
        .await
    }

    /// Creates one of trimtab's own resources.
    pub async fn create_ours(
        &self,
        collection: &str,
        kind: &str,
        name: &str,
        spec: Value,
    ) -> Result<()> {
        let object = json!({"apiVersion": "trimtab.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.create(collection, &object).await.map(drop)
    }

    /// A server-side apply that does not force.
    pub async fn apply(&self, collection: &str, manager: &str, object: &Value) -> Result<Value> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let path = format!("{collection}/{name}?fieldManager={manager}");
        self.send(Method::PATCH, path, "application/apply-patch+yaml", Some(object)).await
    }

    /// A merge patch. `name` may end in `/status`.
    pub async fn patch(&self, collection: &str, name: &str, patch: Value) -> Result<Value> {
        let path = format!("{collection}/{name}?fieldValidation=Strict");
        self.send(Method::PATCH, path, "application/merge-patch+json", Some(&patch)).await
    }

    pub async fn delete(&self, collection: &str, name: &str) -> Result<()> {
        let options =
            json!({"preconditions": {"uid": self.get(collection, name).await?["metadata"]["uid"]}});
        self.send(
            Method::DELETE,
            format!("{collection}/{name}"),
            "application/json",
            Some(&options),
        )
        .await
        .map(drop)
    }

    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        self.create("/api/v1/namespaces", &json!({"metadata": {"name": name}})).await.map(drop)
    }

    /// Creates or replaces a kubeconfig Secret in the host's namespace, after `edit` has had its way.
    pub async fn link_to(
        &self,
        other: &Self,
        secret: &str,
        edit: impl FnOnce(&mut Value),
    ) -> Result<()> {
        let mut kubeconfig = serde_json::from_slice(&std::fs::read(other.path("kubeconfig"))?)?;
        edit(&mut kubeconfig);
        self.ensure_host_namespace().await?;
        let data = json!({"kubeconfig": kubeconfig.to_string()});
        let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "stringData": data});
        self.apply("/api/v1/namespaces/trimtab-system/secrets", "test", &object).await.map(drop)
    }

    pub async fn ensure_host_namespace(&self) -> Result<()> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "trimtab-system"}});
        self.apply("/api/v1/namespaces", "test", &namespace).await.map(drop)
    }

    /// Serves a namespaced kind in `example.test/v1` that keeps any field. Returns its collection.
    pub async fn define_kind(&self, kind: &str, with_status_subresource: bool) -> Result<String> {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let subresources =
            if with_status_subresource { json!({"status": {}}) } else { Value::Null };
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": subresources});
        let spec = json!({"group": "example.test", "scope": "Namespaced", "names": {"plural": plural, "kind": kind}, "versions": [version]});
        self.create(
            CRDS,
            &json!({"metadata": {"name": format!("{plural}.example.test")}, "spec": spec}),
        )
        .await?;
        let collection = format!("/apis/example.test/v1/namespaces/default/{plural}");
        until("the CRD to be served", async || self.list(&collection).await).await?;
        Ok(collection)
    }

    /// The object, once `holds` is true of it.
    #[track_caller]
    pub fn wait_for(
        &self,
        collection: &str,
        name: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> impl Future<Output = Result<Value>> {
        let what = format!("{name} at {}", std::panic::Location::caller());
        async move {
            until(&what, async || {
                let object = self.get(collection, name).await?;
                ensure!(holds(&object), "its status is {}", object["status"]);
                Ok(object)
            })
            .await
        }
    }

    /// The object, once its `Ready` condition has this reason and speaks of its latest spec.
    #[track_caller]
    pub fn wait_for_reason(
        &self,
        collection: &str,
        name: &str,
        reason: &str,
    ) -> impl Future<Output = Result<Value>> {
        self.wait_for(collection, name, move |object| {
            condition(object, "Ready")["reason"] == reason
                && object["status"]["observedGeneration"] == object["metadata"]["generation"]
        })
    }

    pub async fn wait_until_gone(&self, collection: &str, name: &str) -> Result<()> {
        until(&format!("{name} to go"), async || match self.get(collection, name).await {
            Ok(object) => Err(anyhow!("it is {object:#}")),
            Err(error) if error.to_string().starts_with("404 ") => Ok(()),
            Err(error) => Err(error),
        })
        .await
    }

    /// The sum of the API server's `metric` over the series that have all of `labels`.
    pub async fn metric(&self, metric: &str, labels: &[&str]) -> Result<f64> {
        let text = self.client.request_text(Request::get("/metrics").body(Vec::new())?).await?;
        let series = text
            .lines()
            .filter(|line| line.strip_prefix(metric).is_some_and(|rest| rest.starts_with('{')));
        let matching = series.filter(|line| labels.iter().all(|label| line.contains(label)));
        Ok(matching.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }
}
