//! Why a pass stopped, and the API server's errors as users read them.

use std::error::Error;

use trimtab_api::Reason;
use trimtab_plan::{Cause, effect::EffectError};

use crate::connection::ConnectError;

/// Why a pass stopped early. The loop tries again after a backoff.
#[derive(Debug, thiserror::Error)]
pub enum ReconcileError {
    /// Something changed since it was read. That is routine, so it is not reported.
    #[error("something changed since it was read")]
    Stale,
    /// A step failed, and the object's status will say so.
    #[error(transparent)]
    Failed(#[from] Cause),
    /// The API server did not take the status just now. That says nothing about the object, and to
    /// report it would make a healthy one Degraded.
    #[error(transparent)]
    StatusNotSaved(Cause),
    /// The reconciler panicked with this message.
    #[error("a bug in trimtab: {0}")]
    Panicked(String),
}

impl ReconcileError {
    /// What follows from an effect that failed. `doing` completes the sentence "cannot …".
    pub fn of_write(doing: &str, error: &EffectError) -> Self {
        if error.is_stale() { Self::Stale } else { Self::Failed(error.cause(doing)) }
    }

    /// For `map_err` on a guarded write.
    pub fn writing(doing: &str) -> impl FnOnce(kube::Error) -> Self {
        move |error| Self::of_write(doing, &effect_error(&error))
    }

    /// What a status says of it.
    pub fn into_cause(self) -> Cause {
        match self {
            Self::Failed(cause) | Self::StatusNotSaved(cause) => cause,
            Self::Stale => Cause::new(Reason::ApiError, self.to_string()),
            Self::Panicked(_) => Cause::new(Reason::Panic, self.to_string()),
        }
    }
}

/// A failed request, in the form that plans can take.
pub fn effect_error(error: &kube::Error) -> EffectError {
    let message = describe(error);
    match error {
        kube::Error::Api(status) if status.is_already_exists() => {
            EffectError::AlreadyExists { message }
        }
        _ => EffectError::Api { code: status_code(error), message },
    }
}

/// The HTTP status, if the API server answered.
pub fn status_code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// Whether the API server is away or busy, and not refusing.
pub fn is_transient(error: &kube::Error) -> bool {
    matches!(status_code(error), None | Some(429 | 500..))
}

/// The API server's own words, or the root cause. kube's `Display` dumps whole structs.
pub fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return match status.message.as_str() {
            "" => "the API server's reply cannot be read".into(),
            "Unauthorized" => {
                "Unauthorized: the API server does not accept this token or client certificate"
                    .into()
            }
            message => match missing_rule(message) {
                Some(rule) => format!("{message}; the RBAC rule to add is {rule}"),
                None => message.into(),
            },
        };
    }
    let root = root_cause(error);
    match error {
        kube::Error::Service(source) if source.is::<ConnectError>() => source.to_string(),
        kube::Error::Service(_) | kube::Error::HyperError(_) => {
            format!("cannot reach the API server: {root}")
        }
        _ => root.to_string(),
    }
}

/// The innermost error, which is the only one that says what happened.
pub fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}

/// The API server names what it refused only in prose.
pub fn missing_rule(message: &str) -> Option<String> {
    let (_, refusal) = message.split_once("is forbidden: User ")?.1.split_once("\" cannot ")?;
    let (verb, rest) = refusal.split_once(" resource \"")?;
    let (resource, rest) = rest.split_once("\" in API group \"")?;
    let (group, _) = rest.split_once('"')?;
    // Whatever is listed is watched next.
    let verbs = if matches!(verb, "list" | "watch") { "get, list, watch" } else { verb };
    Some(format!("{{apiGroups: [\"{group}\"], resources: [{resource}], verbs: [{verbs}]}}"))
}

/// What a subject says while `doing` keeps failing.
pub fn failure(doing: &str, error: &kube::Error) -> Cause {
    let reason = if status_code(error) == Some(403) { Reason::Forbidden } else { Reason::ApiError };
    Cause::new(reason, format!("cannot {doing}: {}", describe(error)))
}
