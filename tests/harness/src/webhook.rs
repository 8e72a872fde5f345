//! A real validating webhook on loopback, which sees each update and may refuse it.

use std::{sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::ring, pki_types::PrivateKeyDer},
};

use crate::{
    pki::ServerIdentity,
    until,
    widgets::{self, GROUP, Widgets},
};

/// Given an object's name and how often it came before, the Status to refuse it with.
type Judge = dyn Fn(&str, usize) -> Option<Value> + Send + Sync;
type Seen = Arc<Mutex<Vec<(String, Instant)>>>;

pub struct Webhook {
    seen: Seen,
    _server: JoinSet<()>,
}

pub fn refusal(code: u16, message: &str) -> Option<Value> {
    Some(json!({"code": code, "message": message}))
}

impl Webhook {
    /// Returns once the API server is calling it for updates of `widgets`.
    pub async fn start(
        widgets: Widgets<'_>,
        judge: impl Fn(&str, usize) -> Option<Value> + Send + Sync + 'static,
    ) -> Result<Self> {
        let identity = ServerIdentity::generate()?;
        let key = PrivateKeyDer::Pkcs8(identity.key.serialize_der().into());
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, which loopback does not need"
        )]
        let tls = ServerConfig::builder_with_provider(ring::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![identity.certificate.der().clone()], key)?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let hook = json!({
            "name": "guard.example.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("https://{}/", listener.local_addr()?), "caBundle": BASE64_STANDARD.encode(&identity.ca_pem)},
            "rules": [{"apiGroups": [GROUP], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": [widgets.plural]}],
        });
        let (seen, mut server) = (Seen::default(), JoinSet::new());
        server.spawn(serve(
            listener,
            TlsAcceptor::from(Arc::new(tls)),
            Arc::new(judge),
            seen.clone(),
        ));

        let configurations =
            "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
        widgets
            .plane
            .create(
                configurations,
                &json!({"metadata": {"name": widgets.plural}, "webhooks": [hook]}),
            )
            .await?;
        let (collection, probe) =
            (widgets.collection("v2"), format!("{}?dryRun=All&", widgets::name(0)));
        until("the webhook to be called", async || {
            let reply = widgets.plane.patch(&collection, &probe, json!({})).await;
            ensure!(
                reply.is_err_and(|error| error.to_string().contains(PROBE)),
                "a dry run got past it"
            );
            Ok(())
        })
        .await?;
        Ok(Self { seen, _server: server })
    }

    /// Each update's object and time, in order.
    pub fn seen(&self) -> Vec<(String, Instant)> {
        self.seen.lock().clone()
    }

    pub fn times_seen(&self, name: &str) -> usize {
        self.seen.lock().iter().filter(|(other, _)| other == name).count()
    }
}

const PROBE: &str = "the test webhook is in place";

async fn serve(listener: TcpListener, tls: TlsAcceptor, judge: Arc<Judge>, seen: Seen) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, judge, seen) = (tls.clone(), judge.clone(), seen.clone());
        connections.spawn(async move {
            let service = service_fn(|request| review(request, judge.clone(), seen.clone()));
            let stream = TokioIo::new(tls.accept(stream).await?);
            anyhow::Ok(http1::Builder::new().serve_connection(stream, service).await?)
        });
    }
}

async fn review(
    request: http::Request<Incoming>,
    judge: Arc<Judge>,
    seen: Seen,
) -> Result<http::Response<String>> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let request = &review["request"];
    let name = request["name"].as_str().unwrap_or_default();
    let status = if request["dryRun"] == true {
        refusal(400, PROBE)
    } else {
        let mut seen = seen.lock();
        let before = seen.iter().filter(|(other, _)| other == name).count();
        seen.push((name.into(), Instant::now()));
        judge(name, before)
    };
    let response = json!({"uid": request["uid"], "allowed": status.is_none(), "status": status});
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(http::Response::builder()
        .header("content-type", "application/json")
        .body(body.to_string())?)
}
