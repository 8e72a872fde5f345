//! The clients of one cluster.

use std::{fmt::Debug, time::Duration};

use http_body_util::BodyExt;
use hyper::body::Bytes;
use kube::{
    Client, Config, Resource,
    client::{ClientBuilder, DynBody},
};
use serde::{Serialize, de::DeserializeOwned};
use tower::{layer::layer_fn, util::MapResponseLayer};

use crate::{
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
    pub fn connect(config: Config, fence: Fence) -> kube::Result<Self> {
        Self::connect_within(config, fence, REQUEST_TIMEOUT)
    }

    pub(crate) fn connect_within(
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
            let fenced = layer_fn(|inner| Fenced { inner, fence: fence.clone() });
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
