//! From an effect to its HTTP request, with the guard against a stale read put in.

use kube::{
    Client, Resource,
    api::{DynamicObject, Patch, PatchParams, PostParams},
    core::{Request, request::Error as BuildError},
};
use serde_json::{Value, json};
use trimtab_plan::effect::{
    Change, Done, Effect, EffectResult, Expect, Target, UnknownFields, Version,
};

use super::write::FIELD_MANAGER;
use crate::error::effect_error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Write,
    DryRun,
}

pub async fn send(client: &Client, effect: &Effect, mode: Mode) -> EffectResult {
    let request = build(effect, mode).map_err(kube::Error::BuildRequest);
    let Some(request) = request.map_err(|error| effect_error(&error))? else {
        return Ok(Done::default());
    };
    let written = client.request::<DynamicObject>(request).await;
    let written = written.map_err(|error| effect_error(&error))?;
    Ok(Done { written: Some(written), ..Done::default() })
}

/// Builds the effect's request, or returns None for a change that removes something.
fn build(effect: &Effect, mode: Mode) -> Result<Option<http::Request<Vec<u8>>>, BuildError> {
    let Target { resource, namespace, name, .. } = &effect.target;
    let url = Request::new(DynamicObject::url_path(resource, namespace.as_deref()));
    let field_manager = Some(effect.field_manager.as_deref().unwrap_or(FIELD_MANAGER).to_owned());
    let dry_run = mode == Mode::DryRun;
    let post = PostParams { dry_run, field_manager: field_manager.clone() };
    let params = PatchParams { dry_run, field_manager, ..PatchParams::default() };
    let bytes = |object: Value| object.to_string().into_bytes();

    let request = match &effect.change {
        Change::Create { object, unknown_fields } => {
            let object = with_metadata(object, "name", name)?;
            validating(url.create(&post, bytes(object))?, *unknown_fields)?
        }
        Change::Replace { object, version, unknown_fields } => {
            let object = guarded(object, version)?;
            validating(url.replace(name, &post, bytes(object))?, *unknown_fields)?
        }
        Change::ReplaceStatus { object, version } => {
            url.replace_subresource("status", name, &post, bytes(guarded(object, version)?))?
        }
        Change::Apply { object, expect, force } => {
            let object = match expect {
                Expect::Absent => guarded(object, &Version::of_no_object())?,
                Expect::Uid(uid) => with_metadata(object, "uid", uid)?,
                Expect::Unchanged(version) => guarded(object, version)?,
            };
            url.patch(name, &PatchParams { force: *force, ..params }, &Patch::Apply(object))?
        }
        Change::Patch { patch, version } => {
            url.patch(name, &params, &Patch::Merge(guarded(patch, version)?))?
        }
        Change::PatchStatus { status, version } => {
            let patch = guarded(&json!({"status": status}), version)?;
            url.patch_subresource("status", name, &params, &Patch::Merge(patch))?
        }
        Change::Delete { .. } | Change::Evict { .. } | Change::DetachData { .. } => {
            return Ok(None);
        }
    };
    Ok(Some(request))
}

/// The API server refuses a write with 409 unless the object still has this resourceVersion.
fn guarded(body: &Value, version: &Version) -> Result<Value, BuildError> {
    with_metadata(body, "resourceVersion", version.as_str())
}

fn with_metadata(body: &Value, field: &str, value: &str) -> Result<Value, BuildError> {
    if !body.is_object() || !(body["metadata"].is_object() || body["metadata"].is_null()) {
        return Err(BuildError::Validation("it is not a Kubernetes object".into()));
    }
    let mut body = body.clone();
    body["metadata"][field] = value.into();
    Ok(body)
}

/// kube can ask for strict validation only of a patch.
fn validating(
    mut request: http::Request<Vec<u8>>,
    unknown_fields: UnknownFields,
) -> Result<http::Request<Vec<u8>>, BuildError> {
    if unknown_fields == UnknownFields::Refuse {
        let strict = format!("{}&fieldValidation=Strict", request.uri()).parse::<http::Uri>();
        *request.uri_mut() = strict.map_err(|error| BuildError::BuildRequest(error.into()))?;
    }
    Ok(request)
}
