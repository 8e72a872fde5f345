//! The clients of one cluster.

use std::{fmt::Debug, time::Duration};

use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use kube::{Client, Config, Resource};
use serde::{Serialize, de::DeserializeOwned};
use tower::{layer::layer_fn, util::MapResponseLayer};

use crate::{
    connection::{Connector, transport},
    fence::{Fence, Fenced},
    sanitize::Sanitizer,
};

/// The API server gives up on a request after 60 seconds, and its reply says why.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);

/// A Kubernetes object that can be watched, read and written.
pub trait Object:
    Resource + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
}
impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static> Object
    for K
{
}

/// The clients of one cluster. All of them pass the fence, and sanitize what they read.
#[derive(Clone)]
pub struct Cluster {
    /// It never retries by itself: a controller looks again before it tries again.
    pub client: Client,
    /// This one waits longer for a reply, as a quiet watch must.
    pub watch_client: Client,
    /// Only this one keeps `managedFields` in what it reads.
    pub managed_fields_client: Client,
    pub(crate) fence: Fence,
}

impl Cluster {
    pub fn connect(connector: &Connector, fence: Fence) -> kube::Result<Self> {
        Self::connect_within(connector, fence, REQUEST_TIMEOUT)
    }

    pub(crate) fn connect_within(
        connector: &Connector,
        fence: Fence,
        request_timeout: Duration,
    ) -> kube::Result<Self> {
        let client = |timeout, sanitizer: Sanitizer| {
            let fence = fence.clone();
            connector.client(move |config| build(config, timeout, sanitizer.clone(), &fence))
        };
        Ok(Self {
            client: client(request_timeout, Sanitizer::default())?,
            watch_client: client(REQUEST_TIMEOUT, Sanitizer::default())?,
            managed_fields_client: client(request_timeout, Sanitizer::keeping_managed_fields())?,
            fence,
        })
    }
}

fn build(
    mut config: Config,
    timeout: Duration,
    sanitizer: Sanitizer,
    fence: &Fence,
) -> kube::Result<Client> {
    config.default_retry = false;
    config.reset_reader_on_write = true;
    config.read_timeout = Some(timeout);
    let sanitized = MapResponseLayer::new(move |response: http::Response<Incoming>| {
        let mut sanitizer = sanitizer.clone();
        response.map(|body| {
            body.map_frame(move |frame| frame.map_data(|data| Bytes::from(sanitizer.filter(&data))))
        })
    });
    let fenced = layer_fn(|inner| Fenced { inner, fence: fence.clone() });
    Ok(transport::builder(config)?.with_layer(&sanitized).with_layer(&fenced).build())
}
