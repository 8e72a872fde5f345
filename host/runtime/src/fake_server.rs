//! An API server in memory, for the tests that need a paused clock, which a real one cannot share.
//!
//! It keeps one collection of objects, and knows versions, conflicts and watches.

use std::{collections::BTreeMap, convert::Infallible, io, sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use http::{Method, Request, Response};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use kube::{Client, client::Body};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    client::{Cluster, REQUEST_TIMEOUT},
    fence::Fence,
};

type Reply = Response<StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>>;

#[derive(Clone, Default)]
pub struct FakeServer(watch::Sender<Storage>);

#[derive(Clone, Default)]
pub struct Storage {
    objects: BTreeMap<String, Value>,
    /// The event at index `n` made version `n + FIRST_VERSION + 1`.
    events: Vec<Value>,
    /// A watch cannot start from an older version.
    compacted_to: usize,
}

const FIRST_VERSION: usize = 10;

/// How one client's requests fare.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Network {
    #[default]
    Up,
    /// Each request is answered with this HTTP status, and open watches end with it.
    Refusing(u16),
    /// Nothing listens, and open watches end.
    Down,
    /// Requests and open watches get no answer.
    Silent,
    /// Requests are answered once this is over, as by a server that is starting. Open watches end.
    Starting,
}

/// One client's way to the server.
#[derive(Clone)]
pub struct Connection {
    server: FakeServer,
    network: watch::Sender<Network>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Storage {
    fn version(&self) -> usize {
        FIRST_VERSION + self.events.len()
    }

    fn record(&mut self, event: &str, mut object: Value) -> Value {
        object["metadata"]["resourceVersion"] = (self.version() + 1).to_string().into();
        self.events.push(json!({"type": event, "object": object}));
        object
    }
}

impl FakeServer {
    pub fn connect(&self) -> Connection {
        Connection { server: self.clone(), network: Default::default(), requests: Arc::default() }
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        self.0.borrow().objects.get(name).cloned()
    }

    pub fn put(&self, object: Value) -> Value {
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        self.0.send_modify(|storage| {
            let stored = storage.record("MODIFIED", object);
            storage.objects.insert(name.clone(), stored);
        });
        self.get(&name).unwrap()
    }

    pub fn delete(&self, name: &str) {
        self.0.send_modify(|storage| {
            let object = storage.objects.remove(name).unwrap();
            storage.record("DELETED", object);
        });
    }

    pub fn compact(&self) {
        self.0.send_modify(|storage| storage.compacted_to = storage.version());
    }

    pub fn backup(&self) -> Storage {
        self.0.borrow().clone()
    }

    pub fn restore(&self, backup: Storage) {
        self.0.send_replace(backup);
    }
}

impl Connection {
    pub fn set(&self, network: Network) {
        self.network.send_replace(network);
    }

    /// The requests that were served, such as `list` or `watch from 12`.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }

    pub fn client(&self) -> Client {
        let connection = self.clone();
        Client::new(tower::service_fn(move |request| connection.clone().serve(request)), "default")
    }

    pub fn cluster(&self) -> Cluster {
        let client = self.client();
        Cluster {
            watch_client: client.clone(),
            managed_fields_client: client.clone(),
            client,
            fence: Fence::default(),
        }
    }

    async fn serve(self, request: Request<Body>) -> io::Result<Reply> {
        let network = *self.network.borrow();
        match network {
            Network::Up => {}
            Network::Refusing(code) => return Ok(reply(code, status(code))),
            Network::Down => return Err(io::ErrorKind::ConnectionRefused.into()),
            Network::Starting => {
                let _ = self.network.subscribe().wait_for(|now| *now != Network::Starting).await;
            }
            Network::Silent => {
                // A real client gives up at this point.
                tokio::time::sleep(REQUEST_TIMEOUT).await;
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
        let (head, body) = request.into_parts();
        let parameter = |name: &str| {
            let pairs = head.uri.query().unwrap_or_default().split('&');
            pairs.filter_map(|pair| pair.split_once('=')).find(|(key, _)| *key == name)
        };
        if head.method != Method::GET {
            let object = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap();
            return Ok(self.write(&head.method, object));
        }
        if parameter("watch").is_some() {
            let number = |name| parameter(name).unwrap().1.parse::<u32>().unwrap();
            let lasts = Duration::from_secs(number("timeoutSeconds").into());
            return Ok(self.watch(number("resourceVersion") as usize, lasts));
        }
        // A path ends in `namespaces/NAMESPACE/PLURAL` or `namespaces/NAMESPACE/PLURAL/NAME`.
        let after_namespaces = head.uri.path().split_once("/namespaces/").unwrap().1;
        if let Some(name) = after_namespaces.split('/').nth(2) {
            return Ok(match self.server.get(name) {
                Some(object) => reply(200, object),
                None => reply(404, status(404)),
            });
        }
        self.requests.lock().push("list".into());
        let storage = self.server.0.borrow();
        let items: Vec<_> = storage.objects.values().collect();
        let metadata = json!({"resourceVersion": storage.version().to_string()});
        Ok(reply(200, json!({"metadata": metadata, "items": items})))
    }

    fn write(&self, method: &Method, object: Value) -> Reply {
        self.requests.lock().push(method.to_string());
        let version = |object: &Value| object["metadata"]["resourceVersion"].clone();
        match self.server.get(object["metadata"]["name"].as_str().unwrap()) {
            None if method == Method::PUT => reply(404, status(404)),
            Some(stored) if version(&stored) != version(&object) => reply(409, status(409)),
            _ => reply(200, self.server.put(object)),
        }
    }

    fn watch(self, from: usize, lasts: Duration) -> Reply {
        self.requests.lock().push(format!("watch from {from}"));
        let error = |code| json!({"type": "ERROR", "object": status(code)});
        if from < self.server.0.borrow().compacted_to {
            return reply(200, error(410));
        }
        let end = tokio::time::Instant::now() + lasts;
        let events = stream::unfold(from - FIRST_VERSION, move |index| {
            let (mut storage, mut network) = (self.server.0.subscribe(), self.network.subscribe());
            async move {
                loop {
                    let now = *network.borrow_and_update();
                    match now {
                        Network::Up => {}
                        Network::Refusing(code) => return Some((error(code), index)),
                        Network::Down | Network::Starting => return None,
                        Network::Silent => std::future::pending().await,
                    }
                    if let Some(event) = storage.borrow_and_update().events.get(index) {
                        return Some((event.clone(), index + 1));
                    }
                    tokio::select! {
                        _ = storage.changed() => {}
                        _ = network.changed() => {}
                        () = tokio::time::sleep_until(end) => return None,
                    }
                }
            }
        });
        Response::new(StreamBody::new(events.fuse().map(line).boxed()))
    }
}

fn status(code: u16) -> Value {
    let reason = if code == 404 { "NotFound" } else { "Other" };
    json!({"status": "Failure", "code": code, "reason": reason, "message": format!("status {code}")})
}

fn line(value: Value) -> Result<Frame<Bytes>, Infallible> {
    Ok(Frame::data(format!("{value}\n").into()))
}

fn reply(code: u16, body: Value) -> Reply {
    let body = StreamBody::new(stream::iter([line(body)]).boxed());
    Response::builder().status(code).body(body).unwrap()
}
