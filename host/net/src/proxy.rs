//! Chooses a proxy from the environment as Go's programs do, kubectl and oras among them.
//!
//! kube and reqwest make the connection, but each reads `NO_PROXY` in a way of its own. kube fails on
//! a stray comma and matches no subdomains, reqwest ignores ports, and both send loopback to the proxy.

use std::net::IpAddr;

use ipnet::IpNet;
use url::Url;

const SOCKS_PORT: u16 = 1080;

/// Reads the address of a proxy. An error completes the sentence "HTTPS_PROXY …", and never quotes
/// `text`, which may hold a password.
pub fn parse(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let with_scheme = if text.contains("://") { text.into() } else { format!("http://{text}") };
    let mut url = Url::parse(&with_scheme).map_err(|error| format!("is not a URL: {error}"))?;
    // In `http://user:12/34@host`, the host is `user`, and messages would name a part of the password.
    if !url.has_host() || (text.contains('@') && !has_login(&url)) {
        return Err("is not a URL; percent-encode any /, ? or # in its password".into());
    }
    match url.scheme() {
        "http" | "https" => {}
        "socks5" | "socks5h" => {
            // Go lets the proxy look names up under either scheme. These fail only without a host.
            let _ = url.set_scheme("socks5h");
            let _ = url.set_port(url.port().or(Some(SOCKS_PORT)));
        }
        _ => return Err("does not start with http://, https:// or socks5://".into()),
    }
    Ok(url)
}

/// Either the user or the password may be empty.
pub fn has_login(proxy: &Url) -> bool {
    !proxy.username().is_empty() || proxy.password().is_some()
}

/// The proxy's host and port, for messages.
pub fn address(proxy: &Url) -> String {
    let port = proxy.port_or_known_default().unwrap_or_default();
    format!("{}:{port}", proxy.host_str().unwrap_or_default())
}

/// Whether a host names this machine. An IPv6 address may be in brackets.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// The proxy for an API server, if any.
pub fn for_cluster(server: &Url) -> Result<Option<Url>, String> {
    choose(server, &[], |name| std::env::var(name).ok())
}

/// The proxy for a registry or a metric source, if any. These also follow `ALL_PROXY`, as curl does.
pub fn for_service(server: &Url) -> Result<Option<Url>, String> {
    choose(server, &["ALL_PROXY"], |name| std::env::var(name).ok())
}

fn choose(
    server: &Url,
    fallbacks: &[&str],
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Option<Url>, String> {
    let variable = |name: &str| {
        let mut values =
            [environment(name), environment(&name.to_lowercase())].into_iter().flatten();
        values.find(|value| !value.trim().is_empty())
    };
    let host = server.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let port = server.port_or_known_default().unwrap_or_default();
    let exceptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_loopback(host) || exceptions.split(',').any(|entry| covers(entry.trim(), host, port)) {
        return Ok(None);
    }
    let by_scheme = if server.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    for name in [by_scheme].iter().chain(fallbacks) {
        if let Some(text) = variable(name) {
            return parse(&text).map(Some).map_err(|why| format!("{name} {why}"));
        }
    }
    Ok(None)
}

/// Whether one entry of `NO_PROXY` covers a server. An entry that means nothing covers none.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    let ip = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return ip.is_some_and(|ip| network.contains(&ip));
    }
    // A bare IPv6 address has colons too.
    let name = match entry.rsplit_once(':') {
        Some((name, wanted)) if entry.parse::<IpAddr>().is_err() => {
            if wanted.parse() != Ok(port) {
                return false;
            }
            name.trim_matches(['[', ']'])
        }
        _ => entry,
    };
    if ip.is_some() {
        return name.parse().ok() == ip;
    }
    if let Some(domain) = name.strip_prefix("*.").or(name.strip_prefix('.')) {
        return host.ends_with(&format!(".{domain}"));
    }
    !name.is_empty() && (host == name || host.ends_with(&format!(".{name}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, variables: &[(&str, &str)]) -> Result<Option<String>, String> {
        let environment = |name: &str| {
            variables.iter().find(|(other, _)| *other == name).map(|(_, value)| value.to_string())
        };
        Ok(choose(&server.parse().unwrap(), &[], environment)?.as_ref().map(address))
    }

    #[test]
    fn no_proxy_reads_as_in_go() {
        for (exceptions, server, is_direct) in [
            ("", "https://api.corp.test", false),
            ("", "https://localhost:6443", true),
            ("", "https://[::1]:6443", true),
            ("*", "https://192.0.2.1", true),
            (",other.test, CORP.test ,", "https://api.corp.test", true),
            ("corp.test", "https://corp.test", true),
            ("corp.test", "https://notcorp.test", false),
            (".corp.test", "https://corp.test", false),
            ("*.corp.test", "https://a.b.corp.test", true),
            ("corp.test:443", "https://corp.test", true),
            ("corp.test:443", "https://corp.test:6443", false),
            ("192.0.2.0/24", "https://192.0.2.9:6443", true),
            ("192.0.2.0/24", "https://192.0.3.9", false),
            ("192.0.2.9:6443", "https://192.0.2.9:6443", true),
            ("2.9", "https://192.0.2.9", false),
            ("2001:db8::1", "https://[2001:db8::1]:6443", true),
            ("[2001:db8::1]:6443", "https://[2001:db8::1]:6443", true),
            ("<local>,192.0.*,http://x,", "https://corp.test.", false),
        ] {
            let proxy = chosen(server, &[("HTTPS_PROXY", "p:1"), ("no_proxy", exceptions)]);
            assert_eq!(proxy.unwrap().is_none(), is_direct, "{exceptions} and {server}");
        }
    }

    #[test]
    fn the_server_s_scheme_picks_the_variable_and_an_empty_one_is_unset() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "socks5://a"), ("HTTP_PROXY", "b")];
        assert_eq!(chosen("https://corp.test", &variables).unwrap().unwrap(), "a:1080");
        assert_eq!(chosen("http://corp.test", &variables).unwrap().unwrap(), "b:80");
        assert_eq!(chosen("https://corp.test", &variables[2..]), Ok(None));
    }

    #[test]
    fn no_error_quotes_a_password() {
        assert_eq!(parse("u:hunter@2@p:1").unwrap().password(), Some("hunter%402"));
        assert_eq!(parse(":hunter2@p:1").unwrap().password(), Some("hunter2"));
        for text in ["ftp://u:hunter2@p", "http://hunter2:12/34@p", "u:hunter2#@p", "u:hunter2@p:x"]
        {
            let why = chosen("https://corp.test", &[("HTTPS_PROXY", text)]).unwrap_err();
            assert!(why.starts_with("HTTPS_PROXY ") && !why.contains("hunter2"), "{why}");
        }
    }
}
