//! The permissions that the chart gives the host, for a host that runs outside the cluster.

use anyhow::Result;
use serde_json::{Value, json};

use crate::ControlPlane;

pub const HOST_USER: &str = "system:serviceaccount:trimtab-system:trimtab";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

impl ControlPlane {
    /// Installs the namespace and the roles of the plain manifests, and writes the kubeconfig `host`.
    pub fn install_roles(&self) -> Result<()> {
        self.install_roles_of(include_str!("../../../deploy/trimtab.yaml"))
    }

    /// As [`Self::install_roles`], for the plain manifests of another release.
    pub fn install_roles_of(&self, manifests: &str) -> Result<()> {
        let documents = manifests.split("\n---\n");
        let wanted = documents.filter(|text| {
            text.contains("templates/rbac.yaml") || text.contains("templates/namespace.yaml")
        });
        std::fs::write(self.path("roles.yaml"), wanted.collect::<Vec<_>>().join("\n---\n"))?;
        self.kubectl(&["apply", "--server-side", "-f", "roles.yaml"])?;
        self.write_host_kubeconfig()
    }

    /// Writes the kubeconfig `host`, which acts as the chart's service account.
    pub fn write_host_kubeconfig(&self) -> Result<()> {
        self.write_kubeconfig("host", |config| config["users"][0]["user"]["as"] = HOST_USER.into())
    }

    /// Lets the host use `verbs` on `resources`, each written `plural.group`. The role is bound
    /// directly, as the aggregated one would take some seconds to follow.
    pub async fn grant(&self, verbs: &str, resources: &str) -> Result<()> {
        let rule = |resource: &str| {
            let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
            json!({"apiGroups": [group], "resources": [plural], "verbs": verbs.split(' ').collect::<Vec<_>>()})
        };
        self.grant_rules(&resources.split(' ').map(rule).collect()).await
    }

    /// Gives the host a list of RBAC rules, as the chart's `rbac.extraRules` would.
    pub async fn grant_rules(&self, rules: &Value) -> Result<()> {
        let role = self
            .create(
                &format!("{RBAC}/clusterroles"),
                &json!({"metadata": {"generateName": "granted-"}, "rules": rules}),
            )
            .await?;
        let name = &role["metadata"]["name"];
        let binding = json!({"metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": HOST_USER}]});
        self.create(&format!("{RBAC}/clusterrolebindings"), &binding).await.map(drop)
    }
}
