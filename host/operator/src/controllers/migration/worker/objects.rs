//! Requests for the objects of one resource, mostly for their metadata alone.
//!
//! These go below kube's `Api`, which hides the Retry-After header. For the same reason a rewrite is
//! not an `Effect`. It still passes the fence, which is part of the client.

use std::time::Duration;

use http::{Method, Request, header};
use kube::{Client, client::Body, core::Status};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use trimtab_decision::text;
use trimtab_plan::{
    Cause,
    json::{items, str_or_empty},
    migration::renames,
};
use trimtab_runtime::{error::failure, executor::write};

// An aggregated API server may know only whole objects.
const ONE: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const MANY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const WHOLE: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
/// The longest rest that is granted, since a webhook can ask for any delay it likes.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

/// All that a rewrite needs of an object.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
    pub resource_version: String,
    pub managed_fields: Vec<Value>,
}

impl Metadata {
    /// Takes in the version and the managers of the `whole` object, as it has just been read.
    pub fn refresh(&mut self, whole: &Value) {
        self.resource_version = str_or_empty(&whole["metadata"]["resourceVersion"]).into();
        self.managed_fields = items(&whole["metadata"]["managedFields"]).cloned().collect();
    }

    /// `namespace/name`, or the name alone.
    pub fn path(&self) -> String {
        self.namespace.iter().chain([&self.name]).cloned().collect::<Vec<_>>().join("/")
    }
}

#[derive(Deserialize)]
struct Item {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct List {
    metadata: kube::core::ListMeta,
    items: Option<Vec<Item>>,
}

/// One page of a listing.
pub struct Page {
    pub objects: Vec<Metadata>,
    pub continue_token: Option<String>,
    pub remaining: Option<i64>,
}

/// Why a request failed.
#[derive(Debug)]
pub enum RequestError {
    Refused { status: Box<Status>, retry_after: Option<Duration> },
    NoAnswer(kube::Error),
}

impl RequestError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(status.code),
            Self::NoAnswer(_) => None,
        }
    }

    /// How long the server asked us to stay away, if it did.
    pub fn rest(&self) -> Option<Duration> {
        let Self::Refused { status, retry_after } = self else { return None };
        retry_after.or((status.code == 429).then_some(Duration::from_secs(1)))
    }

    pub fn into_cause(self, doing: &str) -> Cause {
        match self {
            Self::Refused { status, .. } => failure(doing, &kube::Error::Api(status)),
            Self::NoAnswer(error) => failure(doing, &error),
        }
    }
}

impl From<kube::Error> for RequestError {
    fn from(error: kube::Error) -> Self {
        Self::NoAnswer(error)
    }
}

/// The endpoint of one resource, in one version.
#[derive(Clone)]
pub struct Objects {
    client: Client,
    group: String,
    version: String,
    plural: String,
}

impl Objects {
    pub fn new(client: Client, group: &str, version: &str, plural: &str) -> Self {
        Self { client, group: group.into(), version: version.into(), plural: plural.into() }
    }

    /// The same objects through another version.
    pub fn through(&self, version: &str) -> Self {
        Self { version: version.into(), ..self.clone() }
    }

    fn root(&self) -> String {
        match self.group.as_str() {
            "" => format!("/api/{}", self.version),
            group => format!("/apis/{group}/{}", self.version),
        }
    }

    /// Lists one page. It never asks with `resourceVersion=0`, which may be stale and ignores the limit.
    pub async fn list(
        &self,
        limit: usize,
        continue_token: Option<&str>,
    ) -> Result<Page, RequestError> {
        let mut url = format!("{}/{}?limit={limit}", self.root(), self.plural);
        if let Some(token) = continue_token {
            url += &format!("&continue={}", escape(token));
        }
        let list: List = self.send(Method::GET, url, MANY, None).await?;
        Ok(Page {
            objects: list.items.into_iter().flatten().map(|item| item.metadata).collect(),
            continue_token: list.metadata.continue_.filter(|token| !token.is_empty()),
            remaining: list.metadata.remaining_item_count,
        })
    }

    pub async fn get(&self, object: &Metadata) -> Result<Metadata, RequestError> {
        let item: Item = self.send(Method::GET, self.url_of(object), ONE, None).await?;
        Ok(item.metadata)
    }

    pub async fn get_whole(&self, object: &Metadata) -> Result<Value, RequestError> {
        self.send(Method::GET, self.url_of(object), WHOLE, None).await
    }

    /// What a patch would make of the object. `subresource` is empty for the object itself.
    pub async fn dry_run(
        &self,
        object: &Metadata,
        subresource: &str,
        content_type: &str,
        patch: &Value,
    ) -> Result<Value, RequestError> {
        let url = format!("{}/{subresource}", self.url_of(object));
        let url =
            format!("{}?dryRun=All&fieldManager={}", url.trim_end_matches('/'), renames::MANAGER);
        self.send(Method::PATCH, url, WHOLE, Some((content_type, patch))).await
    }

    /// A merge patch, which unlike an apply cannot bring a deleted object back.
    pub async fn patch(&self, object: &Metadata, patch: &Value) -> Result<Metadata, RequestError> {
        let url = format!("{}?fieldManager={}", self.url_of(object), write::FIELD_MANAGER);
        let item: Item = self.send(Method::PATCH, url, ONE, Some((MERGE_PATCH, patch))).await?;
        Ok(item.metadata)
    }

    fn url_of(&self, object: &Metadata) -> String {
        let (root, plural, name) = (self.root(), &self.plural, escape(&object.name));
        match &object.namespace {
            Some(namespace) => format!("{root}/namespaces/{namespace}/{plural}/{name}"),
            None => format!("{root}/{plural}/{name}"),
        }
    }

    #[expect(clippy::disallowed_methods, reason = "the paging worker streams its rewrites")]
    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        url: String,
        accept: &str,
        patch: Option<(&str, &Value)>,
    ) -> Result<T, RequestError> {
        let (content_type, body) = match patch {
            Some((content_type, patch)) => (content_type, patch.to_string().into_bytes()),
            None => (WHOLE, Vec::new()),
        };
        let request = Request::builder()
            .method(method)
            .uri(url)
            .header(header::ACCEPT, accept)
            .header(header::CONTENT_TYPE, content_type)
            .body(Body::from(body))
            .map_err(kube::Error::HttpError)?;
        let (head, body) = self.client.send(request).await?.into_parts();
        let body = body.collect_bytes().await?;
        if head.status.is_success() {
            return Ok(serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?);
        }

        let status = serde_json::from_slice(&body).unwrap_or_else(|_| {
            Status::failure(&text::cut(String::from_utf8_lossy(&body).trim(), 1024), "")
        });
        let seconds = head
            .headers
            .get(header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        Err(RequestError::Refused {
            status: status.with_code(head.status.as_u16()).boxed(),
            retry_after: seconds
                .map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER)),
        })
    }
}

fn escape(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, ESCAPED).to_string()
}
