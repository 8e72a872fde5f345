//! Real webhooks on loopback: one that sees each update and may refuse it, and one that converts.

use std::{sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    https::Server,
    pki::ServerIdentity,
    until,
    widgets::{self, GROUP, Widgets},
};

/// Given an object's name and how often it came before, the Status to refuse it with.
type Judge = dyn Fn(&str, usize) -> Option<Value> + Send + Sync;
type Seen = Arc<Mutex<Vec<(String, Instant)>>>;

pub struct Webhook {
    seen: Seen,
    _server: Server,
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
        let (identity, seen) = (ServerIdentity::generate()?, Seen::default());
        let record = seen.clone();
        let server =
            Server::start(&identity, move |request| review(request.body(), &judge, &record))
                .await?;
        let hook = json!({
            "name": "guard.example.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("https://{}/", server.address), "caBundle": BASE64_STANDARD.encode(&identity.ca_pem)},
            "rules": [{"apiGroups": [GROUP], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": [widgets.plural]}],
        });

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

/// A conversion webhook for a CRD.
pub struct Converter {
    /// The CRD's `spec.conversion`.
    pub conversion: Value,
    _server: Server,
}

impl Converter {
    /// `convert` gets each object with its new `apiVersion` set already.
    pub async fn start(convert: fn(&mut Value)) -> Result<Self> {
        let identity = ServerIdentity::generate()?;
        let server = Server::start(&identity, move |request| {
            let mut review: Value = serde_json::from_slice(request.body())?;
            let mut request = review["request"].take();
            let mut objects: Vec<Value> = serde_json::from_value(request["objects"].take())?;
            for object in &mut objects {
                object["apiVersion"] = request["desiredAPIVersion"].clone();
                convert(object);
            }
            review["response"] = json!({"uid": request["uid"], "convertedObjects": objects, "result": {"status": "Success"}});
            Ok(review)
        })
        .await?;
        let client = json!({"url": format!("https://{}/", server.address), "caBundle": BASE64_STANDARD.encode(&identity.ca_pem)});
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
        Ok(Self { conversion: json!({"strategy": "Webhook", "webhook": webhook}), _server: server })
    }
}

const PROBE: &str = "the test webhook is in place";

fn review(body: &[u8], judge: &Judge, seen: &Seen) -> Result<Value> {
    let review: Value = serde_json::from_slice(body)?;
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
    Ok(
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    )
}
