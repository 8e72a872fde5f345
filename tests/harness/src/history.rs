//! Every change to some collections, in the order that etcd made them.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;
use http::Request;
use serde_json::Value;

use crate::ControlPlane;

/// Objects by kind and name, at one moment.
#[derive(Default)]
pub struct Snapshot(BTreeMap<(String, String), Value>);

impl Snapshot {
    /// Null if there is none.
    pub fn named(&self, kind: &str, name: &str) -> &Value {
        self.0.get(&(kind.into(), name.into())).unwrap_or(&Value::Null)
    }

    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |((other, _), _)| other == kind).map(|(_, object)| object)
    }
}

/// A starting point. The API server remembers what follows, so nothing needs to be watching.
pub struct History<'a> {
    plane: &'a ControlPlane,
    start: Vec<(&'a str, Value)>,
}

impl<'a> History<'a> {
    pub async fn start(plane: &'a ControlPlane, collections: &[&'a str]) -> Result<Self> {
        let mut start = Vec::new();
        for collection in collections {
            start.push((
                *collection,
                plane.client.request(Request::get(*collection).body(Vec::new())?).await?,
            ));
        }
        Ok(Self { plane, start })
    }

    async fn events(&self, collection: &str, start: &Value) -> Result<Vec<Value>> {
        // A watch that delivered more may have been ended before it caught up.
        const FEW: usize = 100;
        let number = |version: &Value| version.as_str().and_then(|text| text.parse::<u64>().ok());
        let version = |object: &Value| number(&object["metadata"]["resourceVersion"]);
        // On a busy machine a watch may also end with few events, well short of the present.
        let present =
            crate::until("the present", async || self.plane.list(collection).await).await?;
        let newest = present.iter().filter_map(version).max();
        let mut events = Vec::<Value>::new();
        loop {
            let since =
                events.last().map_or(start, |last| &last["object"]["metadata"]["resourceVersion"]);
            let path = format!(
                "{collection}?watch=1&timeoutSeconds=2&resourceVersion={}",
                since.as_str().unwrap_or_default()
            );
            let read = async || {
                Ok(self.plane.client.request_text(Request::get(&path).body(Vec::new())?).await?)
            };
            let lines = crate::until("the history", read).await?;
            events.extend(
                lines.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?,
            );
            let reached = events.last().map_or(number(start), |last| version(&last["object"]));
            if (lines.lines().count() < FEW && reached >= newest)
                || events.last().is_some_and(|last| last["type"] == "ERROR")
            {
                return Ok(events);
            }
        }
    }

    /// Calls `visit` with the state after each change so far.
    pub async fn replay(&self, mut visit: impl FnMut(&Snapshot)) -> Result<()> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut snapshot = Snapshot::default();
        for (_, list) in &self.start {
            let kind = text(&list["kind"]).replace("List", "");
            let items = list["items"].as_array().into_iter().flatten();
            snapshot.0.extend(
                items.map(|item| ((kind.clone(), text(&item["metadata"]["name"])), item.clone())),
            );
        }

        let streams = self.start.iter().map(|(collection, list)| {
            self.events(collection, &list["metadata"]["resourceVersion"])
        });
        let mut events = try_join_all(streams).await?.concat();
        events.sort_by_key(|event| {
            text(&event["object"]["metadata"]["resourceVersion"]).parse::<u64>().ok()
        });
        for mut event in events {
            let object = event["object"].take();
            anyhow::ensure!(event["type"] != "ERROR", "the history is lost: {object}");
            let key = (text(&object["kind"]), text(&object["metadata"]["name"]));
            if event["type"] == "DELETED" {
                snapshot.0.remove(&key);
            } else {
                snapshot.0.insert(key, object);
            }
            visit(&snapshot);
        }
        Ok(())
    }
}
