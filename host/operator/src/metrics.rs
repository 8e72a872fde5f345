use std::sync::Arc;

use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};
use trimtab_decision::{DecisionKind, FaultReason};

type Labels<const N: usize> = [(&'static str, String); N];

/// Labels come from closed sets, never from names or error text.
#[derive(Clone)]
pub struct Metrics {
    registry: Arc<Registry>,
    decisions: Family<Labels<1>, Counter>,
    faults: Family<Labels<2>, Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        let (decisions, faults) = (Family::default(), Family::default());
        let mut registry = Registry::with_prefix("trimtab");
        registry.register("decisions", "Calls to plugins", decisions.clone());
        registry.register("faults", "Calls that gave no usable answer", faults.clone());
        Self { registry: Arc::new(registry), decisions, faults }
    }

    pub fn count_decision(&self, kind: DecisionKind, fault: Option<FaultReason>) {
        let decision = ("decision", kind.to_string());
        self.decisions.get_or_create(std::array::from_ref(&decision)).inc();
        if let Some(reason) = fault {
            self.faults.get_or_create(&[decision, ("reason", reason.to_string())]).inc();
        }
    }

    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
