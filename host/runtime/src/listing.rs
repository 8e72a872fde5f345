//! Lists that are parsed as they arrive, so that only one object is in memory at a time.
//!
//! A page is bounded by its count of objects, and 500 Secrets can be 500 MB. kube would hold such a
//! page three times over: as bytes, as text and as objects.

use std::pin::pin;

use futures::AsyncBufReadExt;
use http::{HeaderValue, header::ACCEPT};
use kube::{
    Api,
    api::{ListParams, ObjectList},
    core::{ListMeta, Request},
};

use crate::{client::Object, parsed::Parsed, sanitize::OpenString};

/// Each page is one read of etcd, and must be sent before the API server's timeout.
const PAGE_OBJECTS: u32 = 500;
/// An aggregated API that cannot send metadata alone sends whole objects.
const METADATA_IF_SERVED: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Visits every object that `params` selects, and returns the list's resourceVersion. An error means
/// that some objects were not visited.
pub async fn for_each<K: Object>(
    api: &Api<K>,
    mut params: ListParams,
    mut visit: impl FnMut(Parsed<K>),
) -> kube::Result<String> {
    params.limit = Some(PAGE_OBJECTS);
    loop {
        let page = read_page(api, &params, &mut visit).await?;
        params.continue_token = page.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(page.resource_version.unwrap_or_default());
        }
    }
}

async fn read_page<K: Object>(
    api: &Api<K>,
    params: &ListParams,
    visit: &mut impl FnMut(Parsed<K>),
) -> kube::Result<ListMeta> {
    let request = Request::new(api.resource_url()).list(params);
    let mut request = request.map_err(kube::Error::BuildRequest)?;
    if K::metadata_api() {
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(METADATA_IF_SERVED));
    }
    let client = api.clone().into_client();
    let mut body = pin!(client.request_stream(request).await?);

    let mut splitter = ItemSplitter::default();
    loop {
        let chunk = body.fill_buf().await.map_err(|error| kube::Error::Service(error.into()))?;
        if chunk.is_empty() {
            return splitter.finish().map_err(kube::Error::SerdeError);
        }
        let (length, parse) = (chunk.len(), |item: &[u8]| Parsed::from_json(item).map(&mut *visit));
        splitter.feed(chunk, parse).map_err(kube::Error::SerdeError)?;
        body.consume_unpin(length);
    }
}

/// Takes the items out of the JSON of a list. It keeps its place between chunks, which may end anywhere.
#[derive(Default)]
struct ItemSplitter {
    /// The list so far, with a `0` in the place of each item.
    envelope: Vec<u8>,
    /// The item so far. It is empty between items.
    item: Vec<u8>,
    /// The bracket or brace of each container that is open.
    open: Vec<u8>,
    string: Option<OpenString>,
}

impl ItemSplitter {
    /// A list has one array at its top level, and that holds the items.
    const BETWEEN_ITEMS: &[u8] = b"{[";

    fn feed(
        &mut self,
        mut chunk: &[u8],
        mut on_item: impl FnMut(&[u8]) -> serde_json::Result<()>,
    ) -> serde_json::Result<()> {
        while let Some(&byte) = chunk.first() {
            let is_in_item =
                !self.item.is_empty() || (byte == b'{' && self.open == Self::BETWEEN_ITEMS);
            let (taken, rest) = chunk.split_at(self.advance(chunk));
            chunk = rest;
            if !is_in_item {
                self.envelope.extend_from_slice(taken);
                continue;
            }
            self.item.extend_from_slice(taken);
            if self.open == Self::BETWEEN_ITEMS {
                on_item(&self.item)?;
                self.item.clear();
                self.envelope.push(b'0');
            }
        }
        Ok(())
    }

    /// Moves over the rest of a string, or else over one byte. Returns how many bytes that was.
    fn advance(&mut self, chunk: &[u8]) -> usize {
        if self.string.is_some() {
            return OpenString::advance(&mut self.string, chunk);
        }
        match chunk[0] {
            b'"' => self.string = Some(OpenString::default()),
            b'{' | b'[' => self.open.push(chunk[0]),
            b'}' | b']' => drop(self.open.pop()),
            _ => {}
        }
        1
    }

    /// Fails if the list was cut short, or was no list.
    fn finish(self) -> serde_json::Result<ListMeta> {
        Ok(serde_json::from_slice::<ObjectList<u8>>(&self.envelope)?.metadata)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn split(text: &str, chunk_bytes: usize) -> serde_json::Result<(Vec<Value>, ListMeta)> {
        let (mut splitter, mut items) = (ItemSplitter::default(), Vec::new());
        for chunk in text.as_bytes().chunks(chunk_bytes) {
            splitter.feed(chunk, |item| serde_json::from_slice(item).map(|it| items.push(it)))?;
        }
        Ok((items, splitter.finish()?))
    }

    #[test]
    fn a_list_that_is_cut_short_or_is_none_is_an_error_and_not_a_shorter_list() {
        let whole = r#"{"metadata": {"resourceVersion": "7"}, "items": [{"a": [{}]}, {"b": "}"}]}"#;
        assert_eq!(split(whole, 5).unwrap().0.len(), 2);
        for end in 0..whole.len() {
            assert!(split(&whole[..end], 5).is_err(), "{}", &whole[..end]);
        }
        for other in [r#"{"kind": "Status", "metadata": {}}"#, "[]", "<html>"] {
            assert!(split(other, 5).is_err(), "{other}");
        }
        assert!(split(r#"{"metadata": {}, "items": null}"#, 5).unwrap().0.is_empty());
    }

    proptest! {
        #[test]
        fn any_list_in_any_chunks_gives_its_items_and_its_token(
            texts in prop::collection::vec(r#"[\\"{}\[\],: aé\n]{0,6}"#, 0..5),
            token in r#"[\\"{\[a]{0,4}"#,
            chunk_bytes in 1..40_usize,
            is_indented: bool,
        ) {
            let item = |text: &String| json!({text: [{"items": [{"a": text}]}], "spec": text});
            let items: Vec<_> = texts.iter().map(item).collect();
            let list = json!({"items": items, "metadata": {"continue": token}});
            let text = if is_indented { format!("{list:#}") } else { list.to_string() };
            let (found, metadata) = split(&text, chunk_bytes).unwrap();
            prop_assert_eq!((found, metadata.continue_), (items, Some(token)));
        }
    }
}
