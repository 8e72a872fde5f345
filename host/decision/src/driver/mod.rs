//! Whether a storage driver should run on this cluster.

#[cfg(feature = "generate")]
mod generate;
mod wire;

use serde::{Deserialize, Serialize};

#[doc(hidden)]
pub use crate::mirror_driver as mirror_types;
use crate::{Context, Decision, Explanation, Meta, Pairs, Violation, check::require};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Driver {
    /// The name is the CSI driver's name.
    pub meta: Meta,
    /// Empty means every platform.
    pub platforms: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required_gate: Option<String>,
    /// Do not begin an install while any of these facts holds.
    pub skip_when: Pairs,
}

/// Nodes whose labels are equal, the hostname aside.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeGroup {
    pub labels: Pairs,
    pub count: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Cluster {
    /// None if it cannot be told, or the nodes disagree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    pub kubernetes_version: String,
    /// Such as `azureCloudName` and `controlPlaneTopology`.
    pub facts: Pairs,
    /// Every known gate and whether it is enabled.
    pub gates: Pairs<bool>,
    pub nodes: Vec<NodeGroup>,
}

/// Who owns the CSIDriver object of this name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Registration {
    #[default]
    Absent,
    Ours,
    Foreign,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Request {
    pub context: Context,
    pub driver: Driver,
    pub cluster: Cluster,
    pub registration: Registration,
    pub installed: bool,
    /// Whether any volume uses the driver.
    pub in_use: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Refused by the host while the registration is foreign.
    Run,
    Skip,
    /// Leave things as they are.
    #[default]
    Hold,
    /// It should run, and something that only a person can resolve is in the way.
    Conflict,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Answer {
    pub verdict: Verdict,
    pub why: Explanation,
}

#[derive(Clone, Copy, Debug)]
pub struct DriverStart;

impl Decision for DriverStart {
    crate::decision_basics!(Driver);

    const DEFAULT_PLUGIN: &'static str = "platform-gate";
    const SUBJECT_KIND: &'static str = "StorageDriver";
    const SUBJECT_SHORT_NAME: &'static str = "driver";

    fn check(request: &Request, answer: &Answer) -> Result<(), Violation> {
        require!(
            answer.verdict != Verdict::Run || request.registration != Registration::Foreign,
            "never-run-foreign",
            "the CSIDriver {:?} belongs to another installer",
            request.driver.meta.name
        );
        Ok(())
    }
}
