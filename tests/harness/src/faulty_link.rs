//! A proxy on loopback between a host and real API servers, which goes wrong at a chosen write.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, Response, header};
use http_body_util::{BodyDataStream, BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Bytes, Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinSet};

use crate::ControlPlane;

type Reply = Response<UnsyncBoxBody<Bytes, anyhow::Error>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The write is made, and the connection drops before the reply.
    LostReply,
    /// The write is not made, and gets this status.
    Refusal(u16),
    CutWatches,
    /// Each open watch says that its version is too old.
    ExpiredWatches,
    /// Each open watch delivers nothing for so many seconds.
    StalledWatches(u64),
    /// The write is made. Then nothing at all is answered until [`FaultyLink::mend`].
    Silence,
}

#[derive(Clone, Default)]
struct LinkState {
    plan: Option<(usize, Fault)>,
    for_a_delete: Option<Fault>,
    /// Each as `METHOD PATH`, with when it arrived. The Lease is left out.
    writes: Vec<(String, Timestamp)>,
    struck: Option<Fault>,
    is_silent: bool,
    /// The resource whose watches deliver nothing for now.
    stalled: Option<String>,
    /// It is None unless it is being kept.
    listed: Option<Vec<String>>,
}

#[derive(Default)]
pub struct FaultyLink {
    state: Arc<watch::Sender<LinkState>>,
    servers: Mutex<JoinSet<()>>,
}

impl FaultyLink {
    /// Starts to forward to `plane`, and returns the URL to use in place of its own.
    pub async fn lead_to(&self, plane: &ControlPlane) -> Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (url, client, state) = (
            format!("http://{}", listener.local_addr()?),
            plane.client.clone(),
            self.state.clone(),
        );
        self.servers.lock().spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let _ = stream.set_nodelay(true);
                let (client, state) = (client.clone(), state.clone());
                let service =
                    service_fn(move |request| forward(request, client.clone(), state.clone()));
                connections
                    .spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(url)
    }

    /// Forgets the writes so far. The fault strikes at that write from now, counting from 1 and
    /// passing over Events, which nothing depends on.
    pub fn arm(&self, plan: Option<(usize, Fault)>) {
        self.state.send_replace(LinkState { plan, ..LinkState::default() });
    }

    pub fn arm_for_a_delete(&self, fault: Fault) {
        self.state.send_replace(LinkState { for_a_delete: Some(fault), ..LinkState::default() });
    }

    /// Holds back what the watches of one resource, named in the plural, would deliver.
    pub fn stall_watches_of(&self, resource: &str) {
        self.state.send_modify(|state| state.stalled = Some(resource.into()));
    }

    pub fn resume_watches(&self) {
        self.state.send_modify(|state| state.stalled = None);
    }

    pub fn has_struck(&self) -> bool {
        self.state.borrow().struck.is_some()
    }

    pub async fn strike(&self) {
        let _ = self.state.subscribe().wait_for(|state| state.struck.is_some()).await;
    }

    pub fn mend(&self) {
        self.state.send_modify(|state| state.is_silent = false);
    }

    pub fn writes(&self) -> Vec<(String, Timestamp)> {
        self.state.borrow().writes.clone()
    }

    /// Starts anew to note the objects that lists return whole.
    pub fn note_listed_objects(&self) {
        self.state.send_modify(|state| state.listed = Some(Vec::new()));
    }

    /// Each as `KIND NAME`. A list of metadata alone has none.
    pub fn listed_objects(&self) -> Vec<String> {
        self.state.borrow().listed.clone().unwrap_or_default()
    }

    /// The writes that a fault can strike at.
    pub fn targets(&self) -> usize {
        self.state.borrow().targets()
    }
}

impl LinkState {
    fn targets(&self) -> usize {
        self.writes.iter().filter(|(write, _)| !write.ends_with("/events")).count()
    }
}

fn whole(status: u16, body: impl Into<Bytes>) -> Result<Reply> {
    let reply = Response::builder().status(status).header(header::CONTENT_TYPE, "application/json");
    Ok(reply.body(Full::new(body.into()).map_err(|never| match never {}).boxed_unsync())?)
}

fn status(code: u16) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "an injected fault"})
}

/// Forwards one request to the API server. Returning an error drops the connection.
async fn forward(
    request: Request<Incoming>,
    client: Client,
    state: Arc<watch::Sender<LinkState>>,
) -> Result<Reply> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let (mut fault, was_silent) = (None, state.borrow().is_silent);
    if head.method != Method::GET && !head.uri.path().contains("/leases") {
        state.send_modify(|state| {
            state.writes.push((format!("{} {}", head.method, head.uri.path()), Timestamp::now()));
            let count = state.targets();
            fault = state.plan.take_if(|(at, _)| *at == count).map(|(_, fault)| fault);
            fault = fault.or(state.for_a_delete.take_if(|_| head.method == Method::DELETE));
            state.is_silent |= fault == Some(Fault::Silence);
        });
    }
    let mended = async || drop(state.subscribe().wait_for(|state| !state.is_silent).await);
    if was_silent {
        mended().await;
        bail!("it was never delivered");
    }
    let strike = || fault.inspect(|fault| state.send_modify(|state| state.struck = Some(*fault)));
    if let Some(Fault::Refusal(code)) = fault {
        strike();
        return whole(code, status(code).to_string());
    }
    if matches!(fault, Some(Fault::CutWatches | Fault::ExpiredWatches | Fault::StalledWatches(_))) {
        strike();
    }

    let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
    let resource = head.uri.path().rsplit('/').next().map(str::to_owned);
    for name in [header::HOST, header::AUTHORIZATION] {
        head.headers.remove(name);
    }
    let opened = state.subscribe();
    let is_spared = opened.borrow().struck.is_some();
    let (head, body) =
        client.send(Request::from_parts(head, Vec::from(body).into())).await?.into_parts();
    if is_watch && head.status.is_success() {
        let unless_stalled = move |chunk| {
            let (mut state, resource) = (state.subscribe(), resource.clone());
            async move {
                let _ = state.wait_for(|state| state.stalled != resource).await;
                chunk
            }
        };
        let chunks = BodyDataStream::new(body).map_err(anyhow::Error::from);
        let chunks = chunks.then(unless_stalled).boxed();
        return Ok(Response::from_parts(head, watch_body(chunks, opened, is_spared)));
    }
    let body = body.collect_bytes().await?;
    if state.borrow().listed.is_some() {
        let objects = whole_objects(&body);
        state.send_modify(|state| state.listed.get_or_insert_default().extend(objects));
    }
    if matches!(fault, Some(Fault::LostReply | Fault::Silence)) {
        strike();
        mended().await;
        bail!("the reply is lost");
    }
    Ok(Response::from_parts(head, whole(200, body)?.into_body()))
}

fn whole_objects(reply: &[u8]) -> Vec<String> {
    let list: Value = serde_json::from_slice(reply).unwrap_or_default();
    let kind = list["kind"].as_str().unwrap_or_default().trim_end_matches("List");
    let items = list["items"].as_array().filter(|_| kind != "PartialObjectMetadata");
    let names = items.into_iter().flatten().filter_map(|item| item["metadata"]["name"].as_str());
    names.map(|name| format!("{kind} {name}")).collect()
}

/// Passes whole events on, until a fault strikes. A watch that opened after it is spared.
fn watch_body(
    chunks: stream::BoxStream<'static, Result<Bytes>>,
    state: watch::Receiver<LinkState>,
    is_spared: bool,
) -> UnsyncBoxBody<Bytes, anyhow::Error> {
    let frames = stream::try_unfold(Some((chunks, state, is_spared, Vec::new())), async |open| {
        let Some((mut chunks, mut state, mut is_spared, mut partial)) = open else {
            return Ok(None);
        };
        loop {
            let struck =
                async { state.wait_for(|state| state.struck.is_some()).await.ok()?.struck };
            let fault = tokio::select! {
                biased;
                fault = struck, if !is_spared => fault,
                chunk = chunks.try_next() => {
                    let Some(chunk) = chunk? else { return Ok(None) };
                    partial.extend_from_slice(&chunk);
                    let Some(end) = partial.iter().rposition(|byte| *byte == b'\n') else { continue };
                    let lines = Bytes::from_iter(partial.drain(..=end));
                    return Ok(Some((Frame::data(lines), Some((chunks, state, is_spared, partial)))));
                }
            };
            is_spared = true;
            match fault {
                Some(Fault::CutWatches) => bail!("the watch is cut"),
                Some(Fault::ExpiredWatches) => {
                    let event = json!({"type": "ERROR", "object": status(410)});
                    return Ok(Some((Frame::data(format!("{event}\n").into()), None)));
                }
                Some(Fault::StalledWatches(seconds)) => {
                    tokio::time::sleep(Duration::from_secs(seconds)).await
                }
                Some(Fault::Silence) => drop(state.wait_for(|state| !state.is_silent).await),
                _ => {}
            }
        }
    });
    StreamBody::new(frames).boxed_unsync()
}
