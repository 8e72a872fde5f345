//! A real Prometheus on loopback, the exporter of the test's that it scrapes, and a careless gateway.

use std::{
    fs,
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    process::Command,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use http::Response;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{net::TcpListener, task::JoinSet};

use crate::{
    binaries, control_plane::free_ports, https::Server, pki::ServerIdentity, process::Process,
    until,
};

/// It is also the time that a scrape may take.
const SCRAPE_INTERVAL: &str = "250ms";

/// Serves metrics in Prometheus' text format. It starts with none.
pub struct Exporter {
    address: SocketAddr,
    text: Arc<Mutex<Render>>,
    _task: JoinSet<()>,
}

type Render = Box<dyn FnMut() -> String + Send>;

impl Exporter {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let text: Arc<Mutex<Render>> = Arc::new(Mutex::new(Box::new(String::new)));
        let mut task = JoinSet::new();
        task.spawn(serve(listener, text.clone()));
        Ok(Self { address, text, _task: task })
    }

    /// Sets what every scrape reads from now on: lines such as `errors{pod="db-2"} 0.5`.
    pub fn set(&self, text: &str) {
        let text = text.to_owned();
        self.set_with(move || text.clone());
    }

    /// Has `render` make the text for each scrape, as a counter that keeps rising needs.
    pub fn set_with(&self, render: impl FnMut() -> String + Send + 'static) {
        *self.text.lock() = Box::new(render);
    }
}

async fn serve(listener: TcpListener, render: Arc<Mutex<Render>>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let render = render.clone();
        let service = service_fn(move |_| {
            let text = format!("{}\n", render.lock()());
            let reply = Response::builder().header("content-type", "text/plain; version=0.0.4");
            std::future::ready(reply.body(text))
        });
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

/// Scrapes an [`Exporter`] or hosts four times a second, and adds the labels `job="test"` and `instance`.
///
/// A scrape that a busy machine delays fails, and its series are then absent until the next one. A
/// query that must not see such gaps can use `last_over_time`.
pub struct Prometheus {
    process: Process,
    address: String,
    folder: TempDir,
}

impl Prometheus {
    /// Returns once it has scraped `exporter`. That takes five seconds of waiting, so start it
    /// together with the control plane.
    pub async fn start(exporter: &Exporter) -> Result<Self> {
        Self::start_scraping(json!([{"targets": [exporter.address]}])).await
    }

    /// As [`Self::start`], for any `static_configs`. It returns once it has scraped one of their targets.
    pub async fn start_scraping(static_configs: Value) -> Result<Self> {
        let program = binaries::tool("prometheus")?;
        let folder = tempfile::tempdir()?;
        let config = json!({
            "global": {"scrape_interval": SCRAPE_INTERVAL, "query_log_file": "queries.log"},
            "scrape_configs": [{"job_name": "test", "static_configs": static_configs}],
        });
        fs::write(folder.path().join("config.yml"), config.to_string())?;

        let ([port], reserved) = free_ports()?;
        let address = format!("127.0.0.1:{port}");
        let mut command = Command::new(program);
        command
            .args(["--config.file=config.yml", "--storage.tsdb.path=data"])
            .arg("--scrape.discovery-reload-interval=100ms")
            .arg(format!("--web.listen-address={address}"))
            .env_clear()
            .current_dir(&folder);
        drop(reserved);
        let process = Process::start(command, folder.path().join("log"))?;
        let prometheus = Self { process, address, folder };
        prometheus.wait_for_scrape().await?;
        Ok(prometheus)
    }

    /// What a source's Secret has as its `url`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// `kill -9`.
    pub fn stop(&self) -> Result<()> {
        self.process.stop()
    }

    /// Starts it again on the same port and with the same data, and returns once it scrapes.
    pub async fn restart(&self) -> Result<()> {
        self.process.restart()?;
        self.wait_for_scrape().await
    }

    /// Waits until `query` has a series, as `errors > 0.1` has once that value has been scraped.
    pub async fn wait_for(&self, query: &str) -> Result<()> {
        until(&format!("Prometheus to have {query}"), async || {
            let found = self.series(query).await?;
            ensure!(found.first().is_some_and(Value::is_object), "it answers {found:?}");
            Ok(())
        })
        .await
    }

    /// What `query` gives now. Each series has its labels in `metric`, and its time and number in `value`.
    pub async fn series(&self, query: &str) -> Result<Vec<Value>> {
        self.process.ensure_running()?;
        let (address, query) = (self.address.clone(), query.to_owned());
        let reply = tokio::task::spawn_blocking(move || ask(&address, &query)).await??;
        reply["data"]["result"].as_array().cloned().with_context(|| format!("it answers {reply}"))
    }

    /// The text of each query that it has run, in order. Those of [`Self::wait_for`] are there too.
    pub fn queries(&self) -> Result<Vec<String>> {
        let log = fs::read_to_string(self.folder.path().join("queries.log"))?;
        // The last line may be only half written.
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Ok(entries.filter_map(|entry| Some(entry["params"]["query"].as_str()?.into())).collect())
    }

    async fn wait_for_scrape(&self) -> Result<()> {
        // After a restart, the data still has the scrapes from before it.
        let now = std::time::UNIX_EPOCH.elapsed()?.as_secs_f64();
        self.wait_for(&format!("up == 1 and timestamp(up) > {now}")).await
    }
}

/// Runs one query. HTTP/1.0 has no chunks, so the reply needs no client to read it.
fn ask(address: &str, query: &str) -> Result<Value> {
    let query: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    stream.write_all(format!("GET /api/v1/query?query={query} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    let (_, body) = reply.split_once("\r\n\r\n").context("the reply has no body")?;
    serde_json::from_str(body).with_context(|| format!("it answers {body}"))
}

/// A source behind HTTPS that fails each query with an error that quotes its URL and its headers.
pub struct EchoingGateway {
    pub url: String,
    pub ca_pem: String,
    _server: Server,
}

impl EchoingGateway {
    pub async fn start(identity: ServerIdentity) -> Result<Self> {
        let server = Server::start(&identity, |request| {
            let error = format!("denied {} with {:?}", request.uri(), request.headers());
            Ok(json!({"status": "error", "error": error}))
        });
        let server = server.await?;
        let url = format!("https://{}", server.address);
        Ok(Self { url, ca_pem: identity.ca_pem, _server: server })
    }
}
