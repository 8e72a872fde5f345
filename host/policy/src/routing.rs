//! Which policy a subject falls under.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use kube::{Resource, ResourceExt};
use trimtab_api::{DecisionPolicy, Selector};
use trimtab_decision::DecisionKind;
use trimtab_engine::journal::About;
use trimtab_plan::Cause;
use trimtab_runtime::parsed::Unreadable;

/// What a decision is about, with the labels that selectors look at.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    pub about: About,
    pub labels: BTreeMap<String, String>,
    pub namespace_labels: BTreeMap<String, String>,
}

impl Subject {
    pub fn of<K: Resource<DynamicType = ()>>(object: &K) -> Self {
        let mut subject = Self { labels: object.labels().clone(), ..Self::every::<K>() };
        (subject.about.namespace, subject.about.name) =
            (object.namespace().unwrap_or_default(), object.name_any());
        subject
    }

    /// For a decision about all objects of a kind at once.
    pub fn every<K: Resource<DynamicType = ()>>() -> Self {
        Self { about: About { kind: K::kind(&()).into(), ..About::default() }, ..Self::default() }
    }
}

/// Of the policies that match, the highest priority wins, then the lowest name.
pub fn winner<'a>(
    policies: impl IntoIterator<Item = &'a DecisionPolicy>,
    kind: DecisionKind,
    subject: &Subject,
) -> Option<&'a DecisionPolicy> {
    policies
        .into_iter()
        .filter(|policy| matches(policy, kind, subject))
        .min_by_key(|policy| (Reverse(policy.spec.priority), &policy.metadata.name))
}

/// Why the subject holds, if a policy that cannot be read might be its own: it may be a freeze.
/// Leaving a faulty field out only widens a selector, and the priority may be the faulty field.
pub fn unreadable_match<'a>(
    unreadable: impl IntoIterator<Item = &'a Arc<Unreadable<DecisionPolicy>>>,
    kind: DecisionKind,
    subject: &Subject,
) -> Option<Cause> {
    let found = unreadable.into_iter().find(|policy| {
        policy.remains.as_ref().is_none_or(|remains| matches(remains, kind, subject))
    });
    found.map(|policy| policy.cause("DecisionPolicy"))
}

fn matches(policy: &DecisionPolicy, kind: DecisionKind, subject: &Subject) -> bool {
    let selects =
        |selector: &Option<Selector>, labels| selector.as_ref().is_none_or(|s| s.matches(labels));
    policy.spec.decision == kind.name()
        && selects(&policy.spec.selector, &subject.labels)
        && selects(&policy.spec.namespace_selector, &subject.namespace_labels)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn winner_of(
        specs: &[(&str, Value)],
        labels: Value,
        namespace_labels: Value,
    ) -> Option<String> {
        let policy = |(name, extra): &(&str, Value)| {
            let mut spec = json!({"decision": "batch", "plugin": "builtin:x"});
            spec.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
            DecisionPolicy::new(name, serde_json::from_value(spec).unwrap())
        };
        let policies: Vec<_> = specs.iter().map(policy).collect();
        let subject = Subject {
            about: About::default(),
            labels: serde_json::from_value(labels).unwrap(),
            namespace_labels: serde_json::from_value(namespace_labels).unwrap(),
        };
        winner(&policies, DecisionKind::Batch, &subject)?.metadata.name.clone()
    }

    #[test]
    fn priority_beats_name_and_other_decisions_do_not_count() {
        let specs = [
            ("a", json!({})),
            ("c", json!({"priority": 1})),
            ("b", json!({"priority": 1})),
            ("d", json!({"priority": 9, "decision": "driver"})),
        ];
        assert_eq!(winner_of(&specs, json!({}), json!({})).unwrap(), "b");
    }

    #[test]
    fn both_selectors_must_match() {
        let specs = [(
            "db",
            json!({
                "selector": {"matchLabels": {"tier": "db"}},
                "namespaceSelector": {"matchLabels": {"env": "prod"}},
            }),
        )];
        let (db, prod) = (json!({"tier": "db"}), json!({"env": "prod"}));
        assert!(winner_of(&specs, db.clone(), prod.clone()).is_some());
        assert!(winner_of(&specs, json!({"tier": "web"}), prod).is_none());
        assert!(winner_of(&specs, json!({"tier": "db", "env": "prod"}), db).is_none());
    }

    #[test]
    fn expressions_follow_kubernetes() {
        let subjects = [json!({"k": "v"}), json!({"k": "other"}), json!({})];
        for (operator, expected) in [
            ("In", [true, false, false]),
            ("NotIn", [false, true, true]),
            ("Exists", [true, true, false]),
            ("DoesNotExist", [false, false, true]),
        ] {
            let expression = json!({"key": "k", "operator": operator, "values": ["v"]});
            let specs = [("p", json!({"selector": {"matchExpressions": [expression]}}))];
            let matched =
                subjects.clone().map(|labels| winner_of(&specs, labels, json!({})).is_some());
            assert_eq!(matched, expected, "{operator}");
        }
    }
}
