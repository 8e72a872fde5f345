//! What a client sends, as its credentials change. The tests in `tests/e2e/connections` use real servers.

use std::{fs, path::Path, time::Duration};

use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpListener,
};

use super::*;
use crate::error::describe;

fn connector(user: Value) -> kube::Result<Connector> {
    let mut config = Config::new(http::Uri::from_static("http://127.0.0.1:1"));
    config.auth_info = serde_json::from_value(user).unwrap();
    Connector::new(config)
}

/// Its server answers with the token that it was sent, and refuses the token `revoked`.
fn echoing(connector: &Connector) -> Client {
    let build = |config: Config| {
        let token = config.auth_info.token.unwrap().expose_secret().to_owned();
        let echo = tower::service_fn(move |_| {
            let status = if token == "revoked" { 401 } else { 200 };
            std::future::ready(Response::builder().status(status).body(token.clone()))
        });
        Ok(Client::new(echo, "default"))
    };
    connector.client(build).unwrap()
}

async fn sent_by(client: &Client) -> String {
    let sent = client.request_text(Request::get("/").body(Vec::new()).unwrap()).await;
    sent.unwrap_or_else(|error| describe(&error))
}

async fn comes_to_send(client: &Client, words: &str) {
    let waiting = async {
        while !sent_by(client).await.contains(words) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), waiting).await.expect(words);
}

/// A user whose plugin prints the file `reply`, and adds a byte to the file `runs`.
fn plugin_in(folder: &Path) -> Value {
    let script = folder.join("plugin");
    fs::write(&script, "cd \"${0%/*}\" && printf x >>runs && cat reply\n").unwrap();
    json!({"exec": {"command": "/bin/sh", "args": [script]}})
}

fn reply(folder: &Path, status: Value) {
    fs::write(folder.join("reply"), json!({"status": status}).to_string()).unwrap();
}

#[tokio::test]
async fn a_plugin_runs_again_only_after_an_expiry_or_a_refusal_and_then_once_for_all_clients() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, past) = (folder.path(), "2001-01-01T00:00:00Z");
    let runs = || fs::read(folder.join("runs")).unwrap().len();
    reply(folder, json!({"token": "first\n", "expirationTimestamp": past}));
    let connector = connector(plugin_in(folder)).unwrap();
    let clients = [echoing(&connector), echoing(&connector), echoing(&connector)];
    assert_eq!(runs(), 1);

    reply(folder, json!({"token": "second"}));
    futures::future::join_all(clients.iter().map(|client| comes_to_send(client, "second"))).await;
    assert_eq!(runs(), 2);

    reply(folder, json!({"token": "revoked"}));
    let client = echoing(&super::tests::connector(plugin_in(folder)).unwrap());
    fs::remove_file(folder.join("reply")).unwrap();
    comes_to_send(&client, "the exec plugin /bin/sh failed with exit status: 1").await;
    reply(folder, json!({"token": "third"}));
    comes_to_send(&client, "third").await;
    assert_eq!(sent_by(&clients[0]).await, "second");
}

#[tokio::test]
async fn a_token_file_is_trimmed_wins_over_a_token_and_is_read_again() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("token");
    let user = json!({"tokenFile": file, "token": "inline"});
    assert_eq!(sent_by(&echoing(&connector(user.clone()).unwrap())).await, "inline");

    fs::write(&file, "revoked\n").unwrap();
    let client = echoing(&connector(user).unwrap());
    fs::write(&file, "\u{feff}rotated\r\n").unwrap();
    comes_to_send(&client, "rotated").await;
}

#[tokio::test]
async fn no_error_quotes_what_a_plugin_printed() {
    let folder = tempfile::tempdir().unwrap();
    for (printed, cause) in [
        (r#"{"status": {"token": "hunter2""#, "printed no ExecCredential"),
        ("hunter2", "neither a token nor a certificate"),
        (r#"{"status": {"token": "hunter2\nmore"}}"#, "line break"),
        (r#"{"status": {"token": "t", "expirationTimestamp": "hunter2"}}"#, "expirationTimestamp"),
    ] {
        fs::write(folder.path().join("reply"), printed).unwrap();
        let why = describe(&connector(plugin_in(folder.path())).err().unwrap());
        assert!(why.contains(cause) && !why.contains("hunter2"), "{why}");
    }
}

/// The head of a request, as it reaches a listener whose address `cluster` is given.
async fn head_of_request(user: Value, cluster: impl Fn(&str) -> Value) -> Vec<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let file = json!({
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster(&listener.local_addr().unwrap().to_string())}],
        "users": [{"name": "u", "user": user}],
    });
    let file = kubeconfig::parse(file.to_string().as_bytes()).unwrap();
    let connector = Connector::new(kubeconfig::configure(file, Some("c")).unwrap()).unwrap();
    let client = connector.client(transport::client).unwrap();
    let receive = async {
        let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
        let mut head = Vec::new();
        while let Some(line) = lines.next_line().await.unwrap().filter(|line| !line.is_empty()) {
            head.push(line);
        }
        head
    };
    tokio::join!(receive, sent_by(&client)).0
}

#[tokio::test]
async fn a_username_is_sent_even_without_a_password() {
    let cluster = |address: &str| json!({"server": format!("http://{address}")});
    let head = head_of_request(json!({"username": "admin"}), cluster).await;
    assert!(head.contains(&"authorization: Basic YWRtaW46".into()), "{head:?}");
}

#[tokio::test]
async fn a_proxy_gets_a_plain_request_whole_and_only_a_tunnel_for_https() {
    for (scheme, first_line) in
        [("http", "GET http://127.0.0.1:1/ HTTP/1.1"), ("https", "CONNECT 127.0.0.1:1 HTTP/1.1")]
    {
        let cluster = |address: &str| json!({"server": format!("{scheme}://127.0.0.1:1"), "proxy-url": format!("http://:a@{address}")});
        let head = head_of_request(json!({}), cluster).await;
        assert_eq!(head[0], first_line);
        let is_login = |line: &String| line.eq_ignore_ascii_case("proxy-authorization: Basic OmE=");
        assert!(head.iter().any(is_login), "{head:?}");
    }
}
