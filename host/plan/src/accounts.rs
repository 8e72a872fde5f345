//! ServiceAccounts, as pods and role bindings name them.

use kube_core::DynamicObject;
use serde_json::Value;
use trimtab_api::rollup::RelatedObject;

use crate::json::{items, str_or_empty};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

impl Account {
    pub fn listed_as(object: &RelatedObject) -> Self {
        Self { namespace: object.namespace.clone(), name: object.name.clone() }
    }

    pub fn of_pods(namespace: &str, pod_spec: &Value) -> Self {
        let name = pod_spec["serviceAccountName"].as_str().unwrap_or("default");
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// None for a subject that is not made of accounts. For a namespace's group the name is empty.
    pub fn of_subject(binding: &DynamicObject, subject: &Value) -> Option<Self> {
        let written = str_or_empty(&subject["name"]);
        let (namespace, name) = match str_or_empty(&subject["kind"]) {
            "Group" => (written.strip_prefix("system:serviceaccounts:")?, ""),
            "User" => written.strip_prefix("system:serviceaccount:")?.split_once(':')?,
            // In a RoleBinding, the namespace may be left out.
            _ => {
                (subject["namespace"].as_str().or(binding.metadata.namespace.as_deref())?, written)
            }
        };
        Some(Self { namespace: namespace.into(), name: name.into() })
    }

    pub fn includes(&self, other: &Self) -> bool {
        self.namespace == other.namespace && (self.name.is_empty() || self.name == other.name)
    }
}

/// A pod that has not finished.
#[derive(Debug)]
pub struct Holder {
    /// As `namespace/name`.
    pub pod: String,
    pub account: Account,
    pub is_stopping: bool,
}

pub fn bound_by(binding: &DynamicObject) -> impl Iterator<Item = Account> {
    items(&binding.data["subjects"]).filter_map(|subject| Account::of_subject(binding, subject))
}

pub fn is_account(object: &RelatedObject) -> bool {
    object.group.is_empty() && object.resource == "serviceaccounts"
}

pub fn is_rbac(object: &RelatedObject) -> bool {
    ["rbac.authorization.k8s.io", "authorization.openshift.io"].contains(&object.group.as_str())
}

pub fn is_binding(object: &RelatedObject) -> bool {
    is_rbac(object) && object.resource.ends_with("rolebindings")
}

/// Whether pods may need it to reach the API server. An account's tokens end with it.
pub fn is_permission(object: &RelatedObject) -> bool {
    is_rbac(object) || is_account(object)
}
