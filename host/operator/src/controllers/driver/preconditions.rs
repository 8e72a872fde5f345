//! What a plugin's answer rests on, and the check that the API server still has all of it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use trimtab_decision::driver::DriverStart;
use trimtab_policy::{COPY_LABEL, Evaluation};
use trimtab_runtime::{
    error::{ReconcileError, failure},
    executor::Preconditions,
};

use super::{DriverContext, observe::ConfigMapVersions};

/// The policy behind an answer, and the ConfigMaps that the answer is carried out with.
///
/// The StorageDriver itself is confirmed just before these, in `install.rs` and `delete.rs`. It is
/// not among them because its version changes whenever the pass saves the inventory.
#[derive(Clone)]
pub struct AnswerPreconditions(Option<Arc<AnswerBasis>>);

struct AnswerBasis {
    context: Arc<DriverContext>,
    evaluation: Evaluation<DriverStart>,
    config_maps: ConfigMapVersions,
}

impl AnswerPreconditions {
    /// For a step that the spec calls for, which no plugin was asked about.
    pub fn none() -> Self {
        Self(None)
    }

    pub(super) fn new(
        context: Arc<DriverContext>,
        evaluation: Evaluation<DriverStart>,
        config_maps: ConfigMapVersions,
    ) -> Self {
        Self(Some(Arc::new(AnswerBasis { context, evaluation, config_maps })))
    }
}

impl Preconditions for AnswerPreconditions {
    async fn confirm(&mut self) -> Result<(), ReconcileError> {
        let Some(basis) = &self.0 else { return Ok(()) };
        let context = &basis.context;
        if !context.policies.still_stands(&basis.evaluation).await? {
            return Err(ReconcileError::Stale);
        }
        let api = Api::<ConfigMap>::namespaced(context.client.clone(), &context.namespace);
        for (name, version) in &basis.config_maps {
            let live = api.get_metadata_opt(name).await;
            let live =
                live.map_err(|error| failure(&format!("read the ConfigMap {name}"), &error))?;
            // The watch leaves out copies of plugins.
            let live = live.filter(|live| !live.labels().contains_key(COPY_LABEL));
            if live.and_then(|live| live.resource_version()) != *version {
                return Err(ReconcileError::Stale);
            }
        }
        Ok(())
    }
}
