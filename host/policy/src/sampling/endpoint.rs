//! Reads a source's Secret: where queries go, and what is sent with them.
//!
//! An error here completes the sentence "its Secret …", and never quotes a value.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::ByteString;
use percent_encoding::percent_decode_str;
use reqwest::{
    Url,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use trimtab_net::trust::Trust;

use super::credentials::Credentials;

/// The `data` of a Secret.
pub type SecretData = BTreeMap<String, ByteString>;

const API_PATH: &str = "/api/v1";
const QUERY_PATH: &str = "/api/v1/query";
/// With other values for these, the server could not read the request, or the host the reply.
const OWN_HEADERS: [HeaderName; 4] = [
    header::ACCEPT_ENCODING,
    header::CONTENT_LENGTH,
    header::CONTENT_TYPE,
    header::TRANSFER_ENCODING,
];

/// What a Secret says. It is not `Debug`, so that it cannot be logged.
pub struct Endpoint {
    /// The URL of the query API, without a user or a password.
    pub url: Url,
    pub headers: HeaderMap,
    /// What is trusted in place of the system's authorities.
    pub trust: Option<Trust>,
    pub credentials: Credentials,
}

impl Endpoint {
    pub fn parse(data: &SecretData) -> Result<Self, String> {
        let url = text(data, "url")?.ok_or("has no key url")?;
        let mut endpoint = Self {
            url: query_url(url)?,
            headers: HeaderMap::new(),
            trust: trust(data)?,
            credentials: Credentials::default(),
        };
        endpoint.note_parameters();
        endpoint.add_custom_headers(data)?;
        endpoint.add_token(data)?;
        endpoint.add_login(data)?;
        Ok(endpoint)
    }

    fn note_parameters(&mut self) {
        let query = self.url.query().unwrap_or_default();
        for parameter in query.split('&') {
            let (_, encoded) = parameter.split_once('=').unwrap_or(("", parameter));
            self.credentials.add_possible("url", encoded);
            self.credentials.add_possible("url", &decode(encoded));
            self.credentials.add_possible("url", &decode(&encoded.replace('+', " ")));
        }
    }

    fn add_custom_headers(&mut self, data: &SecretData) -> Result<(), String> {
        for key in data.keys() {
            let Some(name) = key.strip_prefix("header.") else { continue };
            let Some(value) = text(data, key)? else { continue };
            let name =
                HeaderName::try_from(name).map_err(|_| format!("names no header in {key}"))?;
            if OWN_HEADERS.contains(&name) {
                return Err(format!("has {key}, but the host sets that header itself"));
            }
            self.add_header(key, name, value)?;
            self.credentials.add_possible(key, value);
            // A server may echo only the key of `ApiKey abc`, or of the cookie `session=abc`.
            for part in value.split([' ', '=', ';', ',']).skip(1) {
                self.credentials.add_possible(key, part);
            }
        }
        Ok(())
    }

    fn add_token(&mut self, data: &SecretData) -> Result<(), String> {
        let Some(token) = text(data, "token")? else { return Ok(()) };
        let token = token.trim_start_matches("Bearer ");
        self.credentials.add("token", token);
        self.add_header("token", header::AUTHORIZATION, &format!("Bearer {token}"))
    }

    /// Takes the user and the password from their keys, or else from the URL.
    fn add_login(&mut self, data: &SecretData) -> Result<(), String> {
        let url_user = self.url.username().to_owned();
        let url_password = self.url.password().unwrap_or_default().to_owned();
        // These fail only for a URL without a host.
        let _ = (self.url.set_username(""), self.url.set_password(None));
        let user = text(data, "username")?.map_or_else(|| decode(&url_user), Into::into);
        let password = text(data, "password")?.map_or_else(|| decode(&url_password), Into::into);
        if user.is_empty() && password.is_empty() {
            return Ok(());
        }
        if user.is_empty() && url_password.is_empty() {
            return Err("has a password and no username".into());
        }
        let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.credentials.add("password", &password);
        self.credentials.add("password", login.trim_end_matches('='));
        self.credentials.add("url", &url_password);
        self.credentials.add_possible("username", &user);
        self.credentials.add_possible("url", &url_user);
        self.add_header("username", header::AUTHORIZATION, &format!("Basic {login}"))
    }

    fn add_header(&mut self, key: &str, name: HeaderName, value: &str) -> Result<(), String> {
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| format!("has a line break or a control character in {key}"))?;
        value.set_sensitive(true);
        if self.headers.insert(&name, value).is_some() {
            return Err(format!("sets the {name} header twice, once by {key}"));
        }
        Ok(())
    }
}

/// The value of `key`, without what a file or an editor adds. An empty value is as good as none.
fn text<'a>(data: &'a SecretData, key: &str) -> Result<Option<&'a str>, String> {
    let Some(ByteString(bytes)) = data.get(key) else { return Ok(None) };
    let text =
        str::from_utf8(bytes).map_err(|_| format!("has bytes that are not UTF-8 in {key}"))?;
    let text = text.trim_start_matches('\u{feff}');
    // Only a password can begin or end with a space.
    let text = if key == "password" { text.trim_end_matches(['\r', '\n']) } else { text.trim() };
    Ok(if text.is_empty() { None } else { Some(text) })
}

fn query_url(text: &str) -> Result<Url, String> {
    let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    if !matches!(scheme.as_deref(), Some("http" | "https")) {
        return Err("has a url that does not start with http:// or https://".into());
    }
    let mut url = Url::parse(text).map_err(|error| format!("has a malformed url: {error}"))?;
    // In `http://user:12/34@host`, the host is `user`, and it must not be sent the rest.
    if url.path().contains('@') || url.fragment().is_some() {
        return Err("has a url with a # in it, or an @ in its path; percent-encode it".into());
    }
    let path = url.path().trim_end_matches('/');
    let prefix = path.strip_suffix(QUERY_PATH).or(path.strip_suffix(API_PATH)).unwrap_or(path);
    let path = format!("{prefix}{QUERY_PATH}");
    url.set_path(&path);
    Ok(url)
}

fn trust(data: &SecretData) -> Result<Option<Trust>, String> {
    let Some(pem) = text(data, "ca.crt")? else { return Ok(None) };
    Ok(Some(Trust::from_pem(pem.as_bytes()).ok_or("has no PEM certificate in ca.crt")?))
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
