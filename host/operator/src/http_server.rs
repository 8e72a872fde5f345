//! `/healthz`, `/readyz` and `/metrics`.

use std::{convert::Infallible, time::Duration};

use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use crate::{metrics::Metrics, policy::Policies};

const PLAIN: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(listener: TcpListener, metrics: Metrics, policies: Policies) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely. Retrying at once would spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (metrics, policies) = (metrics.clone(), policies.clone());
        let service = service_fn(move |request| {
            let response = respond(request.uri().path(), &metrics, &policies);
            async { Ok::<_, Infallible>(response) }
        });
        // The timer lets hyper drop a client that never finishes its headers.
        tokio::spawn(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

fn respond(path: &str, metrics: &Metrics, policies: &Policies) -> Response<String> {
    let (status, content_type, body) = match path {
        "/healthz" => (StatusCode::OK, PLAIN, "ok\n".into()),
        "/readyz" => match policies.watching() {
            Ok(()) => (StatusCode::OK, PLAIN, "ok\n".into()),
            Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, PLAIN, format!("{cause}\n")),
        },
        "/metrics" => match metrics.render() {
            Ok(text) => (StatusCode::OK, OPEN_METRICS, text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, PLAIN, format!("{error}\n")),
        },
        _ => (StatusCode::NOT_FOUND, PLAIN, "try /healthz, /readyz or /metrics\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
