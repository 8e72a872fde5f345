//! A proxy on loopback that speaks HTTP, with a login, and SOCKS5, without. It leads only to loopback.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

/// The name under which the proxy knows loopback. Clients use no proxy for loopback's own names.
pub const FAR_HOST: &str = "far.trimtab.test";
/// It needs escaping in a URL, as real ones do.
const PASSWORD: &str = "hunter2@/x";
/// A login that has no password.
pub const TOKEN: &str = "hunter2-token";

pub struct Proxy {
    pub address: SocketAddr,
    ports: Arc<Mutex<Vec<u16>>>,
    _task: JoinSet<()>,
}

impl Proxy {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, ports, mut task) = (listener.local_addr()?, Arc::default(), JoinSet::new());
        let reached = Arc::clone(&ports);
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(relay(BufReader::new(stream), Arc::clone(&reached)));
            }
        });
        Ok(Self { address, ports, _task: task })
    }

    /// Its URL, with the login.
    pub fn url(&self) -> String {
        format!(
            "http://robot:{}@{}",
            PASSWORD.replace('@', "%40").replace('/', "%2F"),
            self.address
        )
    }

    /// The ports that it has led to since the last call.
    pub fn take_ports(&self) -> Vec<u16> {
        std::mem::take(&mut self.ports.lock())
    }
}

async fn relay(mut client: BufReader<TcpStream>, ports: Arc<Mutex<Vec<u16>>>) -> Result<()> {
    const SOCKS_VERSION: u8 = 5;
    let (port, first_bytes) = match client.fill_buf().await?.first() {
        Some(&SOCKS_VERSION) => (accept_socks(&mut client).await?, String::new()),
        _ => accept_http(&mut client).await?,
    };
    ports.lock().push(port);
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    server.write_all(first_bytes.as_bytes()).await?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

/// The port that is wanted, and what to send there first. Go's servers take a request with a whole URL.
async fn accept_http(client: &mut BufReader<TcpStream>) -> Result<(u16, String)> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(client.read_line(&mut head).await? > 0, "the client left");
    }
    let logins = [format!("robot:{PASSWORD}"), format!("{TOKEN}:")];
    if !logins.iter().any(|login| head.contains(&BASE64_STANDARD.encode(login))) {
        client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n").await?;
        anyhow::bail!("wrong login");
    }
    let target: http::Uri = head.split(' ').nth(1).context("no target")?.parse()?;
    let port = target.port_u16().context("no port")?;
    if !head.starts_with("CONNECT ") {
        return Ok((port, head));
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    Ok((port, String::new()))
}

/// The port that is wanted.
async fn accept_socks(client: &mut BufReader<TcpStream>) -> Result<u16> {
    const BY_NAME: u8 = 3;
    let [_, methods] = client.read_u16().await?.to_be_bytes();
    client.read_exact(&mut vec![0; methods.into()]).await?;
    client.write_all(&[5, 0]).await?;
    let [.., address_type] = client.read_u32().await?.to_be_bytes();
    let length = if address_type == BY_NAME { client.read_u8().await? } else { 4 };
    client.read_exact(&mut vec![0; length.into()]).await?;
    let port = client.read_u16().await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(port)
}
