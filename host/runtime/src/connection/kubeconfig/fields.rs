//! The fields of a kubeconfig that we use, read as leniently as kubectl reads them.
//!
//! kube's types refuse a whole file for a null or a missing field in any entry, even in one that is not used.
//! Templates and hand edits leave both. These types take them, and serialize to what kube's types require.
//! None is `Debug`, so that none can be logged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// As in Go, a null is the empty value.
#[derive(Default, Deserialize, Serialize)]
#[serde(from = "Option<T>", bound(deserialize = "T: Default + Deserialize<'de>"))]
struct OrEmpty<T>(T);

impl<T: Default> From<Option<T>> for OrEmpty<T> {
    fn from(value: Option<T>) -> Self {
        Self(value.unwrap_or_default())
    }
}

type List<T> = OrEmpty<Vec<OrEmpty<T>>>;
type Map<T> = OrEmpty<BTreeMap<String, T>>;

/// Text that is absent if it is empty.
#[derive(Default, Deserialize, Serialize)]
#[serde(from = "Option<String>")]
struct Text(Option<String>);

impl From<Option<String>> for Text {
    fn from(text: Option<String>) -> Self {
        Self(text.filter(|text| !text.is_empty()))
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct File {
    current_context: Text,
    clusters: List<Entry>,
    contexts: List<Entry>,
    users: List<Entry>,
}

/// An item of any of the three lists.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Entry {
    name: OrEmpty<String>,
    cluster: Option<Cluster>,
    context: Option<Context>,
    user: Option<User>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
struct Cluster {
    server: Text,
    certificate_authority: Text,
    certificate_authority_data: Text,
    insecure_skip_tls_verify: Option<bool>,
    tls_server_name: Text,
    proxy_url: Text,
    disable_compression: Option<bool>,
    /// One of them is passed to an exec plugin.
    extensions: List<Extension>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Extension {
    name: OrEmpty<String>,
    extension: Value,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Context {
    cluster: OrEmpty<String>,
    user: OrEmpty<String>,
    namespace: Text,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
struct User {
    token: Text,
    #[serde(rename = "tokenFile")]
    token_file: Text,
    username: Text,
    password: Text,
    client_certificate: Text,
    client_certificate_data: Text,
    client_key: Text,
    client_key_data: Text,
    r#as: Text,
    as_uid: Text,
    as_groups: List<String>,
    as_user_extra: Map<List<String>>,
    auth_provider: Option<AuthProvider>,
    exec: Option<Exec>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct AuthProvider {
    name: OrEmpty<String>,
    config: Map<OrEmpty<String>>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Exec {
    api_version: Text,
    command: Text,
    args: List<String>,
    env: List<Variable>,
    install_hint: Text,
    #[serde(skip_serializing_if = "may_prompt")]
    interactive_mode: Text,
    provide_cluster_info: OrEmpty<bool>,
}

/// We treat the other modes alike.
fn may_prompt(mode: &Text) -> bool {
    mode.0.as_deref() != Some("Never")
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Variable {
    name: OrEmpty<String>,
    value: OrEmpty<String>,
}
