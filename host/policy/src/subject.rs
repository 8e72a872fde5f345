//! What a decision is about.

use std::collections::BTreeMap;

use kube::{Resource, ResourceExt};
use trimtab_decision::DecisionKind;
use trimtab_engine::journal::About;
use trimtab_plan::policy::{routing::Selectable, variables::Variables};

/// What a decision is about, with the labels that selectors look at.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject {
    pub about: About,
    pub labels: BTreeMap<String, String>,
    pub namespace_labels: BTreeMap<String, String>,
    /// What the variables in references and queries stand for.
    pub variables: Variables,
}

impl Subject {
    /// One object. If it is in a namespace, the caller fills in the labels of that, and the variables.
    pub fn of<K: Resource<DynamicType = ()>>(object: &K) -> Self {
        let mut subject = Self { labels: object.labels().clone(), ..Self::every::<K>() };
        subject.about.namespace = object.namespace().unwrap_or_default();
        subject.about.name = object.name_any();
        subject.variables.name = object.name_any();
        subject
    }

    /// All objects of a kind, for a decision that is about them all at once.
    pub fn every<K: Resource<DynamicType = ()>>() -> Self {
        Self { about: About { kind: K::kind(&()).into(), ..About::default() }, ..Self::default() }
    }

    pub(crate) fn selectable(&self, decision: DecisionKind) -> Selectable<'_> {
        Selectable { decision, labels: &self.labels, namespace_labels: &self.namespace_labels }
    }
}
