//! A small HTTPS server on loopback, for the parties that Kubernetes or a registry must call.

use std::{net::SocketAddr, sync::Arc};

use anyhow::Result;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::ring, pki_types::PrivateKeyDer},
};

use crate::pki::ServerIdentity;

type Answer = dyn Fn(Request<Bytes>) -> Result<Value> + Send + Sync;

pub struct Server {
    pub address: SocketAddr,
    _task: JoinSet<()>,
}

impl Server {
    pub async fn start(
        identity: &ServerIdentity,
        answer: impl Fn(Request<Bytes>) -> Result<Value> + Send + Sync + 'static,
    ) -> Result<Self> {
        let tls = acceptor(identity)?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, mut task) = (listener.local_addr()?, JoinSet::new());
        task.spawn(serve(listener, tls, Arc::new(answer)));
        Ok(Self { address, _task: task })
    }
}

pub fn acceptor(identity: &ServerIdentity) -> Result<TlsAcceptor> {
    let key = PrivateKeyDer::Pkcs8(identity.key.serialize_der().into());
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, which loopback does not need"
    )]
    let tls = ServerConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.certificate.der().clone()], key)?;
    Ok(Arc::new(tls).into())
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, answer: Arc<Answer>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, answer) = (tls.clone(), answer.clone());
        connections.spawn(async move {
            let service = service_fn(|request| reply(request, answer.clone()));
            let stream = TokioIo::new(tls.accept(stream).await?);
            anyhow::Ok(http1::Builder::new().serve_connection(stream, service).await?)
        });
    }
}

async fn reply(request: Request<Incoming>, answer: Arc<Answer>) -> Result<Response<String>> {
    let (head, body) = request.into_parts();
    let body = answer(Request::from_parts(head, body.collect().await?.to_bytes()))?;
    // An answer that is only a number is an HTTP status.
    let status = body.as_u64().map_or(Ok(200), u16::try_from)?;
    let response = Response::builder().status(status).header("content-type", "application/json");
    Ok(response.body(body.to_string())?)
}
