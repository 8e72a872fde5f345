//! Whether a DaemonSet belongs on a node.

use serde_json::{Value, from_value, json};

use crate::rollout::nodes::Node;

fn suits(pod: Value, taints: Value) -> bool {
    let metadata = json!({"name": "n", "labels": {"os": "linux", "cores": "8"}});
    let node: Node = from_value(json!({"metadata": metadata, "spec": {"taints": taints}})).unwrap();
    node.suits(&from_value(pod).unwrap())
}

#[test]
fn selectors_and_affinity_must_match() {
    assert!(suits(json!({"nodeSelector": {"os": "linux"}}), json!([])));
    assert!(!suits(json!({"nodeSelector": {"os": "windows"}}), json!([])));
    assert!(!suits(json!({"nodeName": "other"}), json!([])));
    let term = |key, operator, values| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let named =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]});
    for (terms, expected) in [
        (json!([term("type", "NotIn", ["fargate"])]), true),
        (json!([term("os", "NotIn", ["linux"])]), false),
        (json!([term("os", "In", ["windows"]), term("cores", "Gt", ["4"])]), true),
        (json!([term("cores", "Lt", ["8"])]), false),
        (json!([named]), true),
        (json!([{}]), false),
    ] {
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        let pod = json!({"affinity": {"nodeAffinity": required}});
        assert_eq!(suits(pod, json!([])), expected, "{terms}");
    }
}

#[test]
fn taints_must_be_tolerated() {
    let gpu = json!([{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]);
    for (tolerations, expected) in [
        (json!([]), false),
        (json!([{"operator": "Exists"}]), true),
        (json!([{"key": "gpu", "value": "yes"}]), true),
        (json!([{"key": "gpu", "value": "no"}]), false),
        (json!([{"operator": "Exists", "effect": "NoExecute"}]), false),
    ] {
        assert_eq!(
            suits(json!({"tolerations": tolerations}), gpu.clone()),
            expected,
            "{tolerations}"
        );
    }
    assert!(suits(json!({}), json!([{"key": "spot", "effect": "PreferNoSchedule"}])));
    let unwired =
        json!([{"key": "node.kubernetes.io/network-unavailable", "effect": "NoSchedule"}]);
    assert!(suits(json!({"hostNetwork": true}), unwired.clone()) && !suits(json!({}), unwired));
}
