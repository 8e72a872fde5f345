//! Builds a client from kube's own layers, on connections of ours.
//!
//! kube's ready-made client sends no login to a SOCKS proxy, cannot be given our check of the server's
//! certificate, and takes only ASCII for a token or a user's name.

use std::sync::Arc;

use http::{HeaderName, HeaderValue, Request, Response};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ClientBuilder, ConfigExt, RustlsTlsError, retry::RetryPolicy},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::ClientConfig;
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder, ServiceExt, retry::RetryLayer, util::BoxService};
use trimtab_net::{proxy, trust::Trust};

use super::{ConnectError, dialer};
use crate::error::root_cause;

/// Sends a request to the API server.
pub type Transport = BoxService<Request<Body>, Response<Incoming>, BoxError>;

/// It stands in for `Client::try_from`.
pub fn client(config: Config) -> kube::Result<Client> {
    Ok(builder(config)?.build())
}

/// It stands in for `ClientBuilder::try_from`.
pub fn builder(mut config: Config) -> kube::Result<ClientBuilder<Transport>> {
    move_names_into_headers(&mut config)?;
    let proxy = config.proxy_url.as_ref().map(|uri| proxy::parse(&uri.to_string())).transpose();
    let proxy = proxy.map_err(|why| ConnectError(format!("the proxy's address {why}")))?;
    let tls = tls(&mut config)?;
    let dialer = match &proxy {
        Some(proxy) => {
            // As in kubectl, a proxy behind TLS is held to the cluster's own settings.
            let connector = secured(dialer::tcp(), tls.clone(), &config)?;
            dialer::through(proxy, connector, &mut config).map_err(kube::Error::HttpError)?
        }
        None => dialer::direct(),
    };

    let mut connector = TimeoutConnector::new(secured(dialer, tls, &config)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    connector.set_reset_reader_on_write(config.reset_reader_on_write);
    let pool =
        legacy::Builder::new(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);

    let address = proxy.as_ref().map(proxy::address);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.default_retry.then(|| RetryLayer::new(RetryPolicy::server_retry())))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_request(log)
        .map_err(move |error| name_the_proxy(error, address.as_deref()))
        .service(pool);
    Ok(ClientBuilder::new(service.boxed(), config.default_namespace))
}

fn move_names_into_headers(config: &mut Config) -> Result<(), ConnectError> {
    let user = &mut config.auth_info;
    let mut add = |field: &str, name: &str, text: &str| {
        let malformed =
            || ConnectError(format!("`{field}` has a line break or a control character"));
        let name = HeaderName::try_from(name).map_err(|_| malformed())?;
        let mut value = HeaderValue::from_bytes(text.as_bytes()).map_err(|_| malformed())?;
        value.set_sensitive(true);
        config.headers.push((name, value));
        Ok::<_, ConnectError>(())
    };
    if let Some(token) = user.token.take() {
        add("token", "authorization", &format!("Bearer {}", token.expose_secret()))?;
        (user.username, user.password) = (None, None);
    }
    if let Some(name) = user.impersonate.take() {
        add("as", "impersonate-user", &name)?;
    }
    if let Some(uid) = user.impersonate_uid.take() {
        add("as-uid", "impersonate-uid", &uid)?;
    }
    for group in user.impersonate_groups.take().unwrap_or_default() {
        add("as-groups", "impersonate-group", &group)?;
    }
    for (key, values) in user.impersonate_user_extra.take().unwrap_or_default() {
        let name = format!("impersonate-extra-{}", utf8_percent_encode(&key, NON_ALPHANUMERIC));
        for value in values {
            add("as-user-extra", &name, &value)?;
        }
    }
    Ok(())
}

fn tls(config: &mut Config) -> kube::Result<ClientConfig> {
    // Without a list, kube fails on a system that has no authorities, even if none is needed.
    let authorities = config.root_cert.clone();
    config.root_cert.get_or_insert_default();
    let mut tls = config.rustls_client_config()?;
    // In a pod, kube's own check follows the authority's file as it is rotated.
    if config.accept_invalid_certs || config.root_cert_file.is_some() {
        return Ok(tls);
    }
    let trust = match authorities {
        Some(authorities) => Trust::only(authorities.into_iter().map(Into::into).collect()),
        None => Trust::system(),
    };
    tls.dangerous().set_certificate_verifier(Arc::new(trust));
    Ok(tls)
}

/// Starts TLS on each connection whose URL asks for it.
fn secured<C>(plain: C, tls: ClientConfig, config: &Config) -> kube::Result<HttpsConnector<C>> {
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(RustlsTlsError::InvalidServerName);
        let name = name.map_err(kube::Error::RustlsTls)?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(builder.enable_http1().wrap_connector(plain))
}

fn log(request: Request<Body>) -> Request<Body> {
    tracing::trace!(method = %request.method(), url = %request.uri(), "requesting");
    request
}

/// "Connection refused" would otherwise point at the API server.
fn name_the_proxy(error: legacy::Error, proxy: Option<&str>) -> BoxError {
    match proxy {
        Some(proxy) if error.is_connect() => {
            let why = root_cause(&error);
            let message = format!("cannot reach the API server through the proxy {proxy}: {why}");
            Box::new(ConnectError(message))
        }
        _ => Box::new(error),
    }
}
