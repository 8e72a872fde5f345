//! A proxy on loopback that speaks HTTP, with a login, and SOCKS5, with or without. It leads only to loopback.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use tokio::{
    io::{
        AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
        copy_bidirectional,
    },
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;

use crate::{https, pki::ServerIdentity};

/// The name under which the proxy knows loopback. Clients use no proxy for loopback's own names.
pub const FAR_HOST: &str = "far.trimtab.test";
/// It needs escaping in a URL, as real ones do.
const PASSWORD: &str = "hunter2@/x";
/// A login that has no password.
pub const TOKEN: &str = "hunter2-token";

trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub struct Proxy {
    pub address: SocketAddr,
    ports: Arc<Mutex<Vec<u16>>>,
    _task: JoinSet<()>,
}

impl Proxy {
    pub async fn start() -> Result<Self> {
        Self::listen(None).await
    }

    /// A proxy that is itself reached by HTTPS.
    pub async fn start_as(identity: &ServerIdentity) -> Result<Self> {
        Self::listen(Some(https::acceptor(identity)?)).await
    }

    async fn listen(tls: Option<TlsAcceptor>) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, ports, mut task) = (listener.local_addr()?, Arc::default(), JoinSet::new());
        let reached = Arc::clone(&ports);
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, reached) = (tls.clone(), Arc::clone(&reached));
                connections.spawn(async move {
                    match tls {
                        Some(tls) => {
                            relay(BufReader::new(tls.accept(stream).await?), reached).await
                        }
                        None => relay(BufReader::new(stream), reached).await,
                    }
                });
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

async fn relay(mut client: BufReader<impl Stream>, ports: Arc<Mutex<Vec<u16>>>) -> Result<()> {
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
async fn accept_http(client: &mut BufReader<impl Stream>) -> Result<(u16, String)> {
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
async fn accept_socks(client: &mut BufReader<impl Stream>) -> Result<u16> {
    const WITH_LOGIN: u8 = 2;
    const BY_NAME: u8 = 3;
    let [_, methods] = client.read_u16().await?.to_be_bytes();
    let mut methods = vec![0; methods.into()];
    client.read_exact(&mut methods).await?;
    if methods.contains(&WITH_LOGIN) {
        client.write_all(&[5, WITH_LOGIN]).await?;
        let _version = client.read_u8().await?;
        let (user, password) = (read_counted(client).await?, read_counted(client).await?);
        let is_right = user == b"robot" && password == PASSWORD.as_bytes();
        client.write_all(&[1, u8::from(!is_right)]).await?;
        ensure!(is_right, "wrong login");
    } else {
        client.write_all(&[5, 0]).await?;
    }
    let [.., address_type] = client.read_u32().await?.to_be_bytes();
    let length = if address_type == BY_NAME { client.read_u8().await? } else { 4 };
    client.read_exact(&mut vec![0; length.into()]).await?;
    let port = client.read_u16().await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(port)
}

async fn read_counted(client: &mut BufReader<impl Stream>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}
