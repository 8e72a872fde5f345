//! What the executor sends, and what it refuses to send. The end-to-end tests show what a real API
//! server makes of these guards.

use std::{convert::Infallible, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, PersistentVolume, PersistentVolumeClaim};
use kube::{Client, Resource, client::Body};
use parking_lot::Mutex;
use serde_json::{Value, json};
use trimtab_plan::effect::{Change, Dependents, Effect, EffectError, Expect, Target, Version};

use super::{Executor, Preconditions, execute_unconditionally};
use crate::error::ReconcileError;

/// Each request's method and body, and each confirmation, in order.
type Steps = Arc<Mutex<Vec<(String, Value)>>>;

fn recording_client() -> (Client, Steps) {
    let steps = Steps::default();
    let recorded = steps.clone();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let steps = recorded.clone();
        async move {
            let method = request.method().to_string();
            let body = request.into_body().collect_bytes().await.unwrap();
            steps.lock().push((method, serde_json::from_slice(&body).unwrap_or_default()));
            Ok::<_, Infallible>(http::Response::new(Body::from(br#"{"metadata": {}}"#.to_vec())))
        }
    });
    (Client::new(service, "default"), steps)
}

fn read<K: Resource + Default>() -> K {
    let mut object = K::default();
    let metadata = json!({"name": "it", "namespace": "shop", "uid": "u", "resourceVersion": "7"});
    *object.meta_mut() = serde_json::from_value(metadata).unwrap();
    object
}

#[tokio::test]
async fn every_write_to_an_object_that_exists_names_the_version_or_uid_that_was_read() {
    let map: ConfigMap = read();
    let on_map = |change| Effect::new(Target::of(&map), change);
    let apply = |expect| on_map(Change::Apply { object: json!({}), expect, force: true });
    let version = || Version::of(map.meta());
    let mut never_read = map.clone();
    never_read.metadata.resource_version = None;
    let at_version = "/metadata/resourceVersion";
    for (effect, guard, expected) in [
        (Effect::replace(&map), at_version, "7"),
        (Effect::replace(&never_read), at_version, "1"),
        (Effect::replace_status(&map), at_version, "7"),
        (Effect::patch(&map, json!({"metadata": {"resourceVersion": null}})), at_version, "7"),
        (on_map(Change::PatchStatus { status: json!({}), version: version() }), at_version, "7"),
        (apply(Expect::Unchanged(version())), at_version, "7"),
        (apply(Expect::Absent), at_version, "1"),
        (apply(Expect::Uid("u".into())), "/metadata/uid", "u"),
        (Effect::delete(&map, Dependents::NotChecked), "/preconditions/uid", "u"),
    ] {
        let (client, steps) = recording_client();
        execute_unconditionally(&client, &effect).await.unwrap();
        let [(_, body)] = &steps.lock().clone()[..] else { panic!("{steps:?}") };
        assert_eq!(body.pointer(guard), Some(&json!(expected)), "{effect:?}");
    }
}

#[tokio::test]
async fn no_plan_can_delete_a_kind_that_holds_data() {
    let (client, steps) = recording_client();
    for effect in [
        Effect::delete(&read::<PersistentVolumeClaim>(), Dependents::NotChecked),
        Effect::delete(&read::<PersistentVolume>(), Dependents::DetachData),
        Effect::delete(&read::<Namespace>(), Dependents::DetachDataOrOrphan { forbidden: None }),
    ] {
        assert!(matches!(
            execute_unconditionally(&client, &effect).await,
            Err(EffectError::NotSent(_))
        ));
    }
    assert_eq!(*steps.lock(), []);
}

/// Preconditions that stand for so many confirmations.
struct StandsFor(usize, Steps);

impl Preconditions for StandsFor {
    async fn confirm(&mut self) -> Result<(), ReconcileError> {
        self.1.lock().push(("confirm".into(), Value::Null));
        self.0 = self.0.checked_sub(1).ok_or(ReconcileError::Stale)?;
        Ok(())
    }
}

#[tokio::test]
async fn preconditions_are_confirmed_before_the_first_write_and_again_before_the_first_delete() {
    let patch = Effect::patch(&read::<ConfigMap>(), json!({}));
    let delete = Effect::delete(&read::<ConfigMap>(), Dependents::NotChecked);
    let all = [&patch, &patch, &delete, &delete];
    for (effects, stands_for, expected) in [
        (&all[..], 2, "confirm PATCH PATCH confirm DELETE DELETE"),
        (&all[..], 1, "confirm PATCH PATCH confirm"),
        (&all[..], 0, "confirm"),
        (&all[2..], 1, "confirm DELETE DELETE"),
    ] {
        let (client, steps) = recording_client();
        let mut executor = Executor::new(StandsFor(stands_for, steps.clone()));
        for effect in effects {
            if executor.execute(&client, effect).await.is_err() {
                break;
            }
        }
        let steps: Vec<_> = steps.lock().iter().map(|(step, _)| step.clone()).collect();
        assert_eq!(steps.join(" "), expected);
    }
}
