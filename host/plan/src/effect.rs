//! The writes that a plan can ask for, and what can come of them.
//!
//! Each [`Change`] carries its guard against a stale read, so a plan has no way to ask for a blind
//! write or for a delete by name alone.

use std::fmt;

use kube_core::{ApiResource, DynamicObject, ObjectMeta, Resource, ResourceExt};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use trimtab_api::Reason;

use crate::Cause;

/// One write to one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    pub target: Target,
    pub change: Change,
    /// Who Kubernetes records as the writer. None is the host itself.
    pub field_manager: Option<String>,
}

/// Where an object is, or is to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// The kubeconfig Secret that leads to its cluster. None is the host's own cluster.
    pub cluster: Option<String>,
    pub resource: ApiResource,
    /// None for a cluster-scoped object.
    pub namespace: Option<String>,
    pub name: String,
}

/// What to do to the target. A write with a [`Version`] fails if the object has changed since.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Creates the object under the target's name. That name must follow from what calls for the
    /// object, so that a create which is repeated fails with [`EffectError::AlreadyExists`].
    Create { object: Value, unknown_fields: UnknownFields },
    /// Replaces the whole object, which also takes out fields that someone else added.
    Replace { object: Value, version: Version, unknown_fields: UnknownFields },
    /// Replaces the status with that of `object`.
    ReplaceStatus { object: Value, version: Version },
    /// A server-side apply. With `force` it takes over fields that another manager has set.
    Apply { object: Value, expect: Expect, force: bool },
    /// A merge patch.
    Patch { patch: Value, version: Version },
    /// A merge patch of the status, through its subresource.
    PatchStatus { status: Value, version: Version },
    /// Deletes the object with this UID, and never a later one of the same name.
    Delete { uid: String, dependents: Dependents },
    /// Asks the Eviction API to remove the pod with this UID, which it does only within its budget.
    Evict { uid: String },
    /// Detaches from the object every claim that would go if it were deleted or scaled down. It is
    /// refused if they cannot all be read.
    DetachData { uid: String },
}

/// The resourceVersion of an object as it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(String);

/// What the API server does with a field that the kind does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnknownFields {
    Drop,
    Refuse,
}

/// What must be under the target's name for an apply to go through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expect {
    /// Nothing, so the apply can only create.
    Absent,
    /// The object with this UID, however it has changed. That suits objects whose status is busy.
    Uid(String),
    /// The object exactly as it was read.
    Unchanged(Version),
}

/// How a delete treats what the object owns, which Kubernetes deletes along with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dependents {
    /// Data is detached first. If the host may not read enough to do that, the object is kept.
    DetachData,
    /// As `DetachData`, but if the host may not read enough, an object that no controller acts on is
    /// deleted alone and leaves what it owns behind.
    DetachDataOrOrphan {
        /// A read that was forbidden during the caller's own check of the dependents.
        forbidden: Option<Cause>,
    },
    /// Nothing is checked. This is only for a pod that its set makes again, whose claims are
    /// the set's, and for what the host made for itself: a hook's Job, its copy of a plugin, or a
    /// record that it keeps on a standby.
    NotChecked,
}

/// What the executor did. After [`Effect`]s that fail, a plan decides whether to go on.
pub type EffectResult = Result<Done, EffectError>;

/// What came of an effect that went through.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Done {
    /// The object as the API server returned it, unless it was deleted, evicted or detached from.
    pub written: Option<DynamicObject>,
    /// Whether a delete found the object gone already.
    pub was_gone: bool,
    /// What could not be checked about the object's dependents.
    pub warning: Option<Cause>,
}

/// Why an effect did not go through.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EffectError {
    /// The API server refused the request with this HTTP status, or gave no answer.
    #[error("{message}")]
    Api { code: Option<u16>, message: String },
    /// A create found the name taken.
    #[error("{message}")]
    AlreadyExists { message: String },
    /// The executor sent no such request: a guard held it back, or the cluster cannot be reached.
    #[error(transparent)]
    NotSent(Cause),
}

impl Effect {
    pub fn new(target: Target, change: Change) -> Self {
        Self { target, change, field_manager: None }
    }

    pub fn managed_by(self, field_manager: impl Into<String>) -> Self {
        Self { field_manager: Some(field_manager.into()), ..self }
    }

    /// The same effect in the cluster that a kubeconfig Secret leads to.
    pub fn in_cluster(mut self, secret: Option<&str>) -> Self {
        self.target.cluster = secret.map(Into::into);
        self
    }

    pub fn create<K: Resource<DynamicType = ()> + Serialize>(object: &K) -> Self {
        let change = Change::Create { object: json!(object), unknown_fields: UnknownFields::Drop };
        Self::new(Target::of(object), change)
    }

    /// `edited` is an object as it was read, with changes.
    pub fn replace<K: Resource<DynamicType = ()> + Serialize>(edited: &K) -> Self {
        let (object, version) = (json!(edited), Version::of(edited.meta()));
        let change = Change::Replace { object, version, unknown_fields: UnknownFields::Drop };
        Self::new(Target::of(edited), change)
    }

    /// `edited` is an object as it was read, with a new status.
    pub fn replace_status<K: Resource<DynamicType = ()> + Serialize>(edited: &K) -> Self {
        let (object, version) = (json!(edited), Version::of(edited.meta()));
        Self::new(Target::of(edited), Change::ReplaceStatus { object, version })
    }

    pub fn patch<K: Resource<DynamicType = ()>>(read: &K, patch: Value) -> Self {
        Self::new(Target::of(read), Change::Patch { patch, version: Version::of(read.meta()) })
    }

    pub fn delete<K: Resource<DynamicType = ()>>(read: &K, dependents: Dependents) -> Self {
        // An empty UID matches no object.
        let uid = read.uid().unwrap_or_default();
        Self::new(Target::of(read), Change::Delete { uid, dependents })
    }

    pub fn evict<K: Resource<DynamicType = ()>>(pod: &K) -> Self {
        Self::new(Target::of(pod), Change::Evict { uid: pod.uid().unwrap_or_default() })
    }

    /// Adds or removes a finalizer. None if the object is as it should be.
    pub fn set_finalizer(
        target: Target,
        read: &ObjectMeta,
        name: &str,
        present: bool,
    ) -> Option<Self> {
        let mut finalizers = read.finalizers.clone().unwrap_or_default();
        if finalizers.iter().any(|other| other == name) == present {
            return None;
        }
        if present {
            finalizers.push(name.into());
        } else {
            finalizers.retain(|other| other != name);
        }
        let patch = json!({"metadata": {"finalizers": finalizers}});
        Some(Self::new(target, Change::Patch { patch, version: Version::of(read) }))
    }

    pub fn is_delete(&self) -> bool {
        matches!(self.change, Change::Delete { .. } | Change::Evict { .. })
    }
}

impl Target {
    /// An object in the host's own cluster.
    pub fn new(resource: &ApiResource, namespace: Option<&str>, name: &str) -> Self {
        Self {
            cluster: None,
            resource: resource.clone(),
            namespace: namespace.map(Into::into),
            name: name.into(),
        }
    }

    /// The place of an object whose kind the compiler knows.
    pub fn of<K: Resource<DynamicType = ()>>(object: &K) -> Self {
        let namespace = object.meta().namespace.as_deref();
        Self::new(&ApiResource::erase::<K>(&()), namespace, &object.name_any())
    }
}

/// Such as `Deployment shop/web`.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.resource.kind, self.name),
            None => write!(f, "{} {}", self.resource.kind, self.name),
        }
    }
}

impl Version {
    /// An object that was never read has no version, and a write that is guarded by it fails. To the
    /// API server an empty version would mean any version.
    pub fn of(read: &ObjectMeta) -> Self {
        match read.resource_version.as_deref() {
            None | Some("" | "0") => Self::of_no_object(),
            Some(version) => Self(version.into()),
        }
    }

    /// etcd's first revision is that of an empty store, so no object has it.
    pub fn of_no_object() -> Self {
        Self("1".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Done {
    /// The object that was written, as its own type.
    pub fn parse<K: DeserializeOwned>(&self) -> Result<K, Cause> {
        serde_json::from_value(json!(self.written)).map_err(|error| {
            Cause::new(Reason::ApiError, format!("the API server's reply cannot be read: {error}"))
        })
    }
}

impl EffectError {
    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Api { code, .. } => *code,
            Self::AlreadyExists { .. } => Some(409),
            Self::NotSent(_) => None,
        }
    }

    /// Whether the object has changed, come or gone since it was read.
    pub fn is_stale(&self) -> bool {
        matches!(self.code(), Some(404 | 409))
    }

    /// Whether the API server is away or busy, and not refusing.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Api { code: None | Some(429 | 500..), .. })
    }

    /// What a status says of it. `doing` completes the sentence "cannot …".
    pub fn cause(&self, doing: &str) -> Cause {
        if let Self::NotSent(cause) = self {
            return cause.clone();
        }
        let reason = if self.code() == Some(403) { Reason::Forbidden } else { Reason::ApiError };
        Cause::new(reason, format!("cannot {doing}: {self}"))
    }
}
