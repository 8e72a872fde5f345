//! The writes to a mirror, and what the rollup's status says of them.

use kube_core::{ApiResource, GroupVersionKind};
use serde_json::from_value;
use trimtab_api::find_condition;

use super::*;

const SINCE: &str = "2026-01-01T00:00:00Z";
const PLANE: &str = "ControlPlane a in shop through management as Network";

fn condition(type_: &str, status: &str) -> Value {
    json!({"type": type_, "status": status, "reason": "Up", "message": "", "lastTransitionTime": SINCE})
}

fn control_plane() -> Value {
    json!({"kubeconfigSecret": "management", "apiVersion": "example.test/v1", "kind": "ControlPlane", "namespace": "shop", "name": "a", "typePrefix": "Network"})
}

/// An Available rollup at version 2, which once wrote `NetworkDropped` to [`control_plane`].
fn rollup_with(mirror: &Value) -> StatusRollup {
    let status = json!({
        "version": "2",
        "conditions": [condition("Available", "True"), condition("Ready", "True")],
        "relatedObjects": [
            {"resource": "namespaces", "name": "here", "uid": "1"},
            {"resource": "namespaces", "name": "there", "kubeconfigSecret": "management"},
        ],
        "mirrors": [{"target": PLANE, "synced": true, "types": ["NetworkDropped"]}],
    });
    let metadata = json!({"name": "r", "creationTimestamp": SINCE});
    from_value(json!({"metadata": metadata, "spec": {"mirrors": [mirror]}, "status": status}))
        .unwrap()
}

fn sync_of(rollup: &StatusRollup) -> MirrorSync<'_> {
    MirrorSync::new(&rollup.spec.mirrors[0], rollup.status.as_ref().unwrap())
}

fn object_with(status: &Value) -> DynamicObject {
    from_value(json!({"metadata": {"name": "a", "resourceVersion": "7"}, "status": status}))
        .unwrap()
}

fn served(is_namespaced: bool, has_status_subresource: bool) -> ServedResource {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.test", "v1", "Mirror"));
    ServedResource { resource, is_namespaced, has_status_subresource }
}

#[test]
fn our_conditions_are_put_right_and_those_of_others_are_left_alone() {
    let rollup = rollup_with(&control_plane());
    let ours = condition("NetworkAvailable", "True");
    let theirs = json!({"type": "EtcdAvailable", "status": "True", "extra": 7});
    let without_time = json!({"type": "NetworkAvailable", "status": "True", "reason": "Up"});
    for (found, expected) in [
        (json!(null), Some(json!([ours]))),
        (json!("no list"), Some(json!([ours]))),
        (json!([theirs, 7]), Some(json!([theirs, 7, ours]))),
        (json!([condition("NetworkAvailable", "False"), theirs]), Some(json!([ours, theirs]))),
        (json!([condition("NetworkDropped", "True"), ours]), Some(json!([ours]))),
        (json!([condition("NetworkNeverOurs", "True"), ours]), None),
        (json!([without_time]), None),
    ] {
        let patch = sync_of(&rollup).status_patch(&object_with(&json!({"conditions": found})));
        assert_eq!(patch, expected.map(|list| json!({"conditions": list})), "{found}");
        if let Some(patched) = patch {
            assert_eq!(sync_of(&rollup).after_patch(&object_with(&patched)), SyncState::Synced);
        }
    }
}

#[test]
fn the_prefix_goes_after_a_type_s_domain() {
    let mut rollup = rollup_with(&control_plane());
    rollup.status.as_mut().unwrap().conditions[0].type_ = "example.test/Fast".into();
    let update = report(&rollup, vec![SyncState::Synced], Timestamp(0));
    assert_eq!(update.status.mirrors[0].types, ["example.test/NetworkFast"]);
}

#[test]
fn a_cluster_operator_gets_the_version_and_the_objects_of_its_own_cluster() {
    let operand = json!({"name": "operand", "version": "9"});
    let found = object_with(&json!({"versions": [{"name": "operator", "version": "1"}, operand]}));
    for (secret, name) in [(None, "here"), (Some("management"), "there")] {
        let rollup = rollup_with(&json!({"clusterOperator": "a", "kubeconfigSecret": secret}));
        let expected = json!({
            "conditions": [condition("Available", "True")],
            "versions": [{"name": "operator", "version": "2"}, operand],
            "relatedObjects": [{"group": "", "resource": "namespaces", "name": name}],
        });
        assert_eq!(sync_of(&rollup).status_patch(&found), Some(expected));
    }
}

#[test]
fn a_patch_is_guarded_and_uses_the_status_subresource_if_there_is_one() {
    let rollup = rollup_with(&control_plane());
    let object = object_with(&Value::Null);
    let status = json!({"conditions": [condition("NetworkAvailable", "True")]});
    let version = Version::of(&object.metadata);
    for (has_subresource, expected) in [
        (true, Change::PatchStatus { status: status.clone(), version: version.clone() }),
        (false, Change::Patch { patch: json!({"status": status}), version }),
    ] {
        let effect = sync_of(&rollup).patch(&served(true, has_subresource), &object).unwrap();
        assert_eq!(effect.change, expected);
        assert_eq!(effect.target.to_string(), "Mirror shop/a");
        assert_eq!(effect.target.cluster.as_deref(), Some("management"));
    }
    let refused = Cause::new(Reason::NotWritable, "its schema does not keep these conditions");
    assert_eq!(sync_of(&rollup).after_patch(&object), SyncState::Failed(refused));
}

#[test]
fn only_a_cluster_operator_is_created() {
    let operator = json!({"clusterOperator": "a"});
    for (mirror, is_namespaced, expected) in [
        (&operator, false, Ok("Mirror a".to_owned())),
        (&operator, true, Err(Reason::NotFound)),
        (&control_plane(), true, Err(Reason::NotWritable)),
    ] {
        let planned = sync_of(&rollup_with(mirror)).create(&served(is_namespaced, true));
        let planned = planned.map(|effect| effect.target.to_string()).map_err(|cause| cause.reason);
        assert_eq!(planned, expected, "{mirror}");
    }
}

#[test]
fn of_two_rollups_with_one_mirror_the_older_writes() {
    let ours = rollup_with(&control_plane());
    for (name, created, mirror, is_taken) in [
        ("z", "2025-01-01T00:00:00Z", control_plane(), true),
        ("a", "2027-01-01T00:00:00Z", control_plane(), false),
        ("a", SINCE, control_plane(), true),
        ("z", SINCE, control_plane(), false),
        ("a", SINCE, json!({"clusterOperator": "a"}), false),
    ] {
        let mut other = rollup_with(&mirror);
        other.metadata = from_value(json!({"name": name, "creationTimestamp": created})).unwrap();
        let checked = check_not_taken(&ours, &ours.spec.mirrors[0], [&ours, &other].into_iter());
        assert_eq!(checked.is_err(), is_taken, "{name} {created}");
    }
}

#[test]
fn the_status_says_how_each_mirror_fares_and_remembers_what_was_written() {
    let refused = |code| {
        SyncState::of_error(&EffectError::Api { code: Some(code), message: "refused".into() })
    };
    for (state, is_new, message, types, is_retried) in [
        (SyncState::Synced, false, None, vec!["NetworkAvailable"], false),
        (refused(409), false, None, vec!["NetworkDropped"], true),
        (SyncState::Pending, true, Some("waiting for its API server"), vec![], true),
        (refused(403), false, Some("cannot write it: refused"), vec!["NetworkDropped"], true),
    ] {
        let mut rollup = rollup_with(&control_plane());
        if is_new {
            rollup.status.as_mut().unwrap().mirrors.clear();
        }
        let update = report(&rollup, vec![state.clone()], Timestamp(0));
        let entry = &update.status.mirrors[0];
        assert_eq!((entry.synced, entry.message.as_deref()), (message.is_none(), message));
        assert_eq!(entry.types, types);
        assert_eq!(update.retry_after.is_some(), is_retried);
        let expected = match message {
            Some(message) => Cause::new(Reason::MirrorUnreachable, format!("{PLANE}: {message}")),
            None => Cause::new(Reason::Synced, ""),
        };
        let mirrored = find_condition(&update.status.conditions, "Mirrored").unwrap();
        assert_eq!(Cause::of_condition(mirrored), expected);

        rollup.status = Some(update.status.clone());
        assert_eq!(report(&rollup, vec![state], Timestamp(60)), update);

        rollup.spec.mirrors.clear();
        let status = report(&rollup, Vec::new(), Timestamp(60)).status;
        assert!(status.mirrors.is_empty());
        assert_eq!(find_condition(&status.conditions, "Mirrored"), None);
    }
}
