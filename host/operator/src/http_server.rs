//! `/healthz`, `/readyz` and `/metrics` on one port, and the journal on another.

use std::{convert::Infallible, io, path::PathBuf, sync::Arc, time::Duration};

use futures::stream;
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Bytes, Frame},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use trimtab_engine::journal;
use trimtab_runtime::metrics::METRICS;

const PLAIN: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;

pub async fn serve_health(
    listener: TcpListener,
    ready: impl Fn() -> Result<(), String> + Send + Sync + 'static,
) {
    serve(listener, move |path| match path {
        "/healthz" => text(StatusCode::OK, PLAIN, "ok\n"),
        "/readyz" => match ready() {
            Ok(()) => text(StatusCode::OK, PLAIN, "ok\n"),
            Err(cause) => text(StatusCode::SERVICE_UNAVAILABLE, PLAIN, format!("{cause}\n")),
        },
        "/metrics" => match METRICS.render() {
            Ok(metrics) => text(StatusCode::OK, OPEN_METRICS, metrics),
            Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, PLAIN, format!("{error}\n")),
        },
        _ => text(StatusCode::NOT_FOUND, PLAIN, "try /healthz, /readyz or /metrics\n"),
    })
    .await;
}

/// It asks for no credentials, so `listener` must be on loopback.
pub async fn serve_journal(listener: TcpListener, state_dir: PathBuf) {
    serve(listener, move |path| {
        if path != "/journal" {
            return text(StatusCode::NOT_FOUND, PLAIN, "try /journal\n");
        }
        match journal::read_files(&state_dir) {
            Ok(files) => {
                let frames =
                    files.map(|file| file.map(|content| Frame::data(Bytes::from(content))));
                Response::new(StreamBody::new(stream::iter(frames)).boxed_unsync())
            }
            // This replica has decided nothing.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                text(StatusCode::OK, PLAIN, "")
            }
            Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, PLAIN, format!("{error}\n")),
        }
    })
    .await;
}

async fn serve(listener: TcpListener, respond: impl Fn(&str) -> Reply + Send + Sync + 'static) {
    let respond = Arc::new(respond);
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely. Retrying at once would spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let respond = respond.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(respond(request.uri().path())))
        });
        // The timer lets hyper drop a client that never finishes its headers.
        tokio::spawn(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

fn text(status: StatusCode, content_type: &'static str, body: impl Into<String>) -> Reply {
    let mut response = Response::new(body.into().map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
