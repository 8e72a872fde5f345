//! Kubernetes Events. kube's recorder folds those of one reason together, losing their messages.

use k8s_openapi::{
    api::events::v1::Event,
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use kube::{Api, Client, Resource, ResourceExt, api::PostParams};
use trimtab_decision::text;
use trimtab_plan::{Cause, conditions::Health};

use crate::error::describe;

const NOTE_BYTES: usize = 1024;
const REASON_BYTES: usize = 128;

/// Publishes `after` if its reason is not that of `before`.
pub async fn publish_change<K>(
    client: &Client,
    object: &K,
    before: Option<(Health, Cause)>,
    after: Option<(Health, Cause)>,
) where
    K: Resource<DynamicType = ()>,
{
    let Some((health, cause)) = after else { return };
    if before.is_none_or(|(_, old)| old.reason != cause.reason) {
        publish(client, object, health, &cause).await;
    }
}

/// Logs a change of state and records it as an Event. Call it once the change is written.
pub async fn publish<K>(client: &Client, object: &K, health: Health, cause: &Cause)
where
    K: Resource<DynamicType = ()>,
{
    publish_on(client, object, &(), health, cause).await;
}

/// As [`publish`], for a kind that is known only at run time.
pub async fn publish_on<K: Resource>(
    client: &Client,
    object: &K,
    resource: &K::DynamicType,
    health: Health,
    cause: &Cause,
) {
    let (kind, name) = (K::kind(resource), object.name_any());
    let Cause { reason, message } = cause;
    let namespace = object.namespace();
    let shown = trimtab_plan::metadata::path(object.meta());
    if health == Health::Stalled {
        tracing::warn!("{kind} {shown}: {reason}: {message}");
    } else {
        tracing::info!("{kind} {shown}: {reason}: {message}");
    }

    let stem: String = name.chars().take(40).map(|c| if c == '.' { '-' } else { c }).collect();
    let event = Event {
        metadata: ObjectMeta { generate_name: Some(format!("{stem}-")), ..ObjectMeta::default() },
        regarding: Some(object.object_ref(resource)),
        type_: Some(if health == Health::Stalled { "Warning" } else { "Normal" }.into()),
        action: Some("Reconcile".into()),
        reason: Some(reason.as_str().chars().take(REASON_BYTES).collect()),
        note: Some(text::cut(message, NOTE_BYTES).into()),
        event_time: Some(MicroTime(jiff::Timestamp::now())),
        reporting_controller: Some("trimtab.dev/host".into()),
        reporting_instance: Some("trimtab".into()),
        ..Event::default()
    };
    let events = Api::namespaced(client.clone(), namespace.as_deref().unwrap_or("default"));
    if let Err(error) = events.create(&PostParams::default(), &event).await {
        tracing::warn!(error = describe(&error), "cannot record an Event for {kind} {shown}");
    }
}
