//! Opens a connection that leads to the API server, directly or through a proxy.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Uri, header::PROXY_AUTHORIZATION};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::legacy::connect::{
        Connected, Connection, HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use kube::Config;
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};
use trimtab_net::{Url, proxy};

pub type Dialer = BoxCloneSyncService<Uri, Link, BoxError>;

pub fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp
}

pub fn direct() -> Dialer {
    Dialer::new(tcp().map_response(Link::plain).map_err(BoxError::from))
}

/// `connector` reaches an HTTP proxy. If that proxy is to read the requests, `config` gets its login.
pub fn through(
    proxy: &Url,
    connector: HttpsConnector<HttpConnector>,
    config: &mut Config,
) -> Result<Dialer, http::Error> {
    let uri: Uri = proxy.as_str().parse()?;
    if proxy.scheme().starts_with("socks") {
        let mut socks = SocksV5::new(uri, tcp());
        if let Some((user, password)) = login(proxy) {
            socks = socks.with_auth(user, password);
        }
        return Ok(Dialer::new(socks.map_response(Link::plain).map_err(BoxError::from)));
    }
    let authorization = login(proxy).map(basic).transpose()?;
    // Proxies commonly open tunnels only for HTTPS, so plain requests are handed to the proxy itself.
    if config.cluster_url.scheme_str() == Some("http") {
        config.headers.extend(authorization.map(|value| (PROXY_AUTHORIZATION, value)));
        let to_proxy = connector.map_request(move |_server: Uri| uri.clone());
        return Ok(Dialer::new(to_proxy.map_response(|stream| Link { stream, is_proxy: true })));
    }
    let mut tunnel = Tunnel::new(uri, connector);
    if let Some(authorization) = authorization {
        tunnel = tunnel.with_auth(authorization);
    }
    let tunnel = tunnel.map_response(|stream| Link { stream, is_proxy: false });
    Ok(Dialer::new(tunnel.map_err(BoxError::from)))
}

fn login(proxy: &Url) -> Option<(String, String)> {
    if !proxy::has_login(proxy) {
        return None;
    }
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(proxy.username()), decode(proxy.password().unwrap_or_default())))
}

fn basic((user, password): (String, String)) -> Result<HeaderValue, http::Error> {
    let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
    let mut value = HeaderValue::try_from(format!("Basic {login}"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// An open connection.
pub struct Link {
    stream: MaybeHttpsStream<TokioIo<TcpStream>>,
    /// Whether a proxy reads the requests. hyper then puts the whole URL into each.
    is_proxy: bool,
}

impl Link {
    fn plain(stream: TokioIo<TcpStream>) -> Self {
        Self { stream: MaybeHttpsStream::Http(stream), is_proxy: false }
    }
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        self.stream.connected().proxy(self.is_proxy)
    }
}

impl Read for Link {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Write for Link {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    // TLS hands over several records at once, and a write for each would wait for acknowledgements.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
