//! Talking to the API server: clients, watches, discovery and guarded writes.

pub(crate) mod accounts;
pub(crate) mod cascade;
mod changes;
pub mod config_map;
pub(crate) mod discovery;
pub(crate) mod events;
pub(crate) mod fence;
pub(crate) mod lookout;
pub(crate) mod own;
pub(crate) mod owners;
pub mod parsed;
mod remote;
pub(crate) mod sanitize;
pub(crate) mod slim;
mod unreadable;
pub(crate) mod view;
pub(crate) mod watch;
pub mod write;

use std::{error::Error, time::Duration};

use http_body_util::BodyExt;
use hyper::body::Bytes;
use kube::{
    Client, Config,
    client::{ClientBuilder, DynBody},
};
use tower::{layer::layer_fn, util::MapResponseLayer};

use self::{
    fence::{Fence, Fenced},
    sanitize::Sanitizer,
};
use crate::report::Cause;
pub use crate::subject::LAST_APPLIED;

/// The API server gives up on a request after 60 seconds, and its reply says why.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
/// The API server ends each watch after this, so a longer silence is a dead connection. kube's own
/// choice would leave one unnoticed for five minutes.
const WATCH_SECONDS: u32 = 50;

#[derive(Clone)]
pub(crate) struct Cluster {
    /// Never retries by itself: a controller looks again before it tries again.
    pub client: Client,
    pub watch_client: Client,
    /// The others leave out `managedFields`.
    pub managed_fields_client: Client,
    fence: Fence,
}

impl Cluster {
    pub fn connect(config: Config, fence: Fence) -> kube::Result<Self> {
        Self::connect_within(config, fence, REQUEST_TIMEOUT)
    }

    fn connect_within(
        mut config: Config,
        fence: Fence,
        request_timeout: Duration,
    ) -> kube::Result<Self> {
        config.default_retry = false;
        config.reset_reader_on_write = true;
        let client = |timeout, sanitizer: Sanitizer| {
            let mut config = config.clone();
            config.read_timeout = Some(timeout);
            let layer = MapResponseLayer::new(move |response: http::Response<Box<DynBody>>| {
                let mut sanitizer = sanitizer.clone();
                response.map(|body| {
                    body.map_frame(move |frame| {
                        frame.map_data(|data| Bytes::from(sanitizer.filter(&data)))
                    })
                })
            });
            let fenced = layer_fn(|inner| Fenced(inner, fence.clone()));
            ClientBuilder::try_from(config)
                .map(|builder| builder.with_layer(&layer).with_layer(&fenced).build())
        };
        Ok(Self {
            client: client(request_timeout, Sanitizer::default())?,
            watch_client: client(REQUEST_TIMEOUT, Sanitizer::default())?,
            managed_fields_client: client(request_timeout, Sanitizer::keeping_managed_fields())?,
            fence,
        })
    }
}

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
            message => match missing_rule(message) {
                Some(rule) => format!("{message}; the RBAC rule to add is {rule}"),
                None => message.into(),
            },
        };
    }
    let mut root: &dyn Error = error;
    while let Some(source) = root.source() {
        root = source;
    }
    match error {
        kube::Error::Service(_) | kube::Error::HyperError(_) => {
            format!("cannot reach the API server: {root}")
        }
        _ => root.to_string(),
    }
}

/// The API server names what it refused only in prose.
pub(crate) fn missing_rule(message: &str) -> Option<String> {
    let (_, refusal) = message.split_once("is forbidden: User ")?.1.split_once("\" cannot ")?;
    let (verb, rest) = refusal.split_once(" resource \"")?;
    let (resource, rest) = rest.split_once("\" in API group \"")?;
    let (group, _) = rest.split_once('"')?;
    // Whatever is listed is watched next.
    let verbs = if matches!(verb, "list" | "watch") { "get, list, watch" } else { verb };
    Some(format!("{{apiGroups: [\"{group}\"], resources: [{resource}], verbs: [{verbs}]}}"))
}

/// What a subject says while `doing` keeps failing.
pub(crate) fn failure(doing: &str, error: &kube::Error) -> Cause {
    let reason = if status_code(error) == Some(403) { "Forbidden" } else { "ApiError" };
    Cause::new(reason, format!("cannot {doing}: {}", describe(error)))
}
