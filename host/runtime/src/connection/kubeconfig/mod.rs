//! Reads kubeconfigs as kubectl does. No error quotes a kubeconfig's values, other than names and paths.
//!
//! kube's `Config::from_custom_kubeconfig` is not used, because it fails on values of `NO_PROXY` that
//! kubectl accepts, and lets that variable override `proxy-url`.

mod fields;
mod file;
pub(super) mod provider;

use kube::{
    Config,
    config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig, KubeconfigError},
};
use percent_encoding::percent_decode_str;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use secrecy::{ExposeSecret, SecretString};
use trimtab_net::Url;

pub use self::file::{parse, read};
use super::identity::without_path;

/// The configuration of `context`, or else of the current one.
pub fn configure(file: Kubeconfig, context: Option<&str>) -> Result<Config, String> {
    // Scripts pass `--context ""` for the current one.
    let named = context.filter(|name| !name.is_empty());
    let name = named.or(file.current_context.as_deref()).ok_or("it has no current context")?;
    let context = file.contexts.into_iter().find(|context| context.name == name);
    let context =
        context.and_then(|named| named.context).ok_or(format!("it has no context {name:?}"))?;
    let cluster = file.clusters.into_iter().find(|cluster| cluster.name == context.cluster);
    let mut cluster = cluster
        .and_then(|named| named.cluster)
        .ok_or(format!("it has no cluster {:?}", context.cluster))?;
    let user = file.auth_infos.into_iter().find(|user| Some(&user.name) == context.user.as_ref());
    let mut user = user.and_then(|named| named.auth_info).unwrap_or_default();
    unwrap_base64(&mut cluster, &mut user);

    // This is kube's public way to load the authority, from either of its fields.
    let loaded = ExecAuthCluster::try_from(&cluster).map_err(|error| match error {
        KubeconfigError::LoadCertificateAuthority(why) => {
            format!("its certificate authority cannot be loaded: {}", without_path(&why))
        }
        other => other.to_string(),
    })?;
    let server = server(&cluster, &mut user)?;
    choose_credentials(&mut user);
    let uri =
        server.as_str().parse().map_err(|error| format!("its server is not a URL: {error}"))?;
    let mut config = Config::new(uri);
    config.proxy_url = proxy(&cluster, &server)?;
    let pem = loaded.certificate_authority_data.as_deref().filter(|pem| !pem.is_empty());
    config.root_cert = pem.map(authorities).transpose()?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.disable_compression = cluster.disable_compression == Some(true);
    config.tls_server_name = cluster.tls_server_name;
    if let Some(namespace) = context.namespace {
        config.default_namespace = namespace;
    }
    if let Some(plugin) = &mut user.exec {
        plugin.cluster = if plugin.provide_cluster_info { Some(loaded) } else { None };
    }
    config.auth_info = user;
    Ok(config)
}

/// kubectl accepts base64 that is wrapped over several lines.
fn unwrap_base64(cluster: &mut Cluster, user: &mut AuthInfo) {
    let unwrap = |base64: &str| base64.split_whitespace().collect::<String>();
    for data in [&mut cluster.certificate_authority_data, &mut user.client_certificate_data] {
        *data = data.as_deref().map(unwrap).filter(|data| !data.is_empty());
    }
    if let Some(key) = &mut user.client_key_data {
        *key = unwrap(key.expose_secret()).into();
    }
}

/// Leaves kube the credentials that kubectl would send.
fn choose_credentials(user: &mut AuthInfo) {
    if user.client_certificate.is_none() && user.client_certificate_data.is_none() {
        (user.client_key, user.client_key_data) = (None, None);
    }
    if user.token.is_some() || user.token_file.is_some() {
        user.auth_provider = None;
    } else if user.username.is_some() {
        user.password.get_or_insert_default();
    }
}

/// The server's URL. A login in it moves to `user`, because the URL is logged.
fn server(cluster: &Cluster, user: &mut AuthInfo) -> Result<Url, String> {
    let text = cluster.server.as_deref().ok_or("its cluster has no server")?;
    let mut text = text.to_owned();
    // kubectl takes a bare address for plain HTTP, as of `kubectl proxy`, and sends no credentials there.
    if !text.contains("://") {
        text.insert_str(0, "http://");
        *user = AuthInfo::default();
    }
    let mut url = Url::parse(&text).map_err(|error| format!("its server is not a URL: {error}"))?;
    if let Some(password) = url.password()
        && user.token.is_none()
        && user.token_file.is_none()
    {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        user.username.get_or_insert(decode(url.username()));
        user.password.get_or_insert(SecretString::from(decode(password)));
    }
    // These fail only for a URL without a host.
    let _ = (url.set_username(""), url.set_password(None));
    Ok(url)
}

fn proxy(cluster: &Cluster, server: &Url) -> Result<Option<http::Uri>, String> {
    let proxy = match &cluster.proxy_url {
        Some(text) => {
            Some(trimtab_net::proxy::parse(text).map_err(|why| format!("proxy-url {why}"))?)
        }
        None => trimtab_net::proxy::for_cluster(server)?,
    };
    let Some(proxy) = proxy else { return Ok(None) };
    let address = trimtab_net::proxy::address(&proxy);
    let malformed = |error| format!("the URL of the proxy {address} is malformed: {error}");
    proxy.as_str().parse().map(Some).map_err(malformed)
}

fn authorities(pem: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let certificates: Vec<_> =
        CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec()).collect();
    if certificates.is_empty() {
        return Err("its certificate authority has no certificate in PEM".into());
    }
    Ok(certificates)
}
