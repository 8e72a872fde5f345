//! Other clusters, reached through a kubeconfig Secret in the host's namespace.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::Config;

use crate::{
    client::Cluster,
    connection::{Connector, kubeconfig},
    error::describe,
    fence::Fence,
};

const KEY: &str = "kubeconfig";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

/// Connects to the Secret's cluster. An error completes the sentence "the Secret …", and never quotes it.
pub fn connect(secret: &Secret, fence: Fence) -> Result<Cluster, String> {
    let bytes =
        secret.data.as_ref().and_then(|data| data.get(KEY)).ok_or(format!("has no key {KEY:?}"))?;
    let mut config = configure(&bytes.0)?;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    config.write_timeout = Some(REQUEST_TIMEOUT);
    Connector::new(config)
        .and_then(|connector| Cluster::connect_within(&connector, fence, REQUEST_TIMEOUT))
        .map_err(|error| format!("holds credentials that cannot be used: {}", describe(&error)))
}

/// The kubeconfig in `bytes`, if it is self-contained.
///
/// Whoever can write the Secret must not thereby run a program as the host, or have it send one of
/// its files, such as its own token, to a server of their choosing.
fn configure(bytes: &[u8]) -> Result<Config, String> {
    let mut file = kubeconfig::parse(bytes)
        .map_err(|why| format!("does not hold a kubeconfig: its value {why}"))?;
    let users = file.auth_infos.iter().filter_map(|user| user.auth_info.as_ref());
    let clusters = file.clusters.iter().filter_map(|cluster| cluster.cluster.as_ref());
    let mut fields = users
        .flat_map(|user| {
            [
                ("exec", user.exec.is_some()),
                ("auth-provider", user.auth_provider.is_some()),
                ("tokenFile", user.token_file.is_some()),
                ("client-certificate", user.client_certificate.is_some()),
                ("client-key", user.client_key.is_some()),
            ]
        })
        .chain(
            clusters
                .map(|cluster| ("certificate-authority", cluster.certificate_authority.is_some())),
        );
    if let Some((field, _)) = fields.find(|(_, is_set)| *is_set) {
        return Err(format!(
            "uses `{field}`; a kubeconfig for another cluster may run no program and name no file"
        ));
    }
    drop(fields);

    if let ([only], None) = (file.contexts.as_slice(), &file.current_context) {
        file.current_context = Some(only.name.clone());
    }
    kubeconfig::configure(file, None)
        .map_err(|why| format!("holds a kubeconfig that cannot be used: {why}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn refusal(user: Value, mut cluster: Value) -> Option<String> {
        cluster["server"] = "http://127.0.0.1:1".into();
        let file = json!({
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user}],
        });
        let data = [(KEY.into(), k8s_openapi::ByteString(file.to_string().into()))];
        connect(&Secret { data: Some(data.into()), ..Secret::default() }, Fence::default()).err()
    }

    #[tokio::test]
    async fn programs_and_files_are_refused_by_name() {
        let blank = json!({"token": "t", "tokenFile": "", "exec": null});
        assert_eq!(refusal(blank, json!({"certificate-authority": ""})), None);
        for (field, value) in [
            ("exec", json!({"command": "false", "apiVersion": "client.authentication.k8s.io/v1"})),
            ("auth-provider", json!({"name": "example", "config": {}})),
            ("tokenFile", json!("token")),
            ("client-certificate", json!("tls.crt")),
            ("client-key", json!("tls.key")),
        ] {
            assert!(refusal(json!({field: value}), json!({})).unwrap().contains(field));
        }
        let authority = refusal(json!({}), json!({"certificate-authority": "ca.crt"}));
        assert!(authority.unwrap().contains("certificate-authority"));
    }

    #[tokio::test]
    async fn a_token_may_end_in_a_line_break_and_no_credential_is_quoted() {
        assert_eq!(refusal(json!({"token": "hunter2\r\n"}), json!({})), None);
        for (user, cluster, cause) in [
            (json!({"token": "hunter2\nmore"}), json!({}), "line break"),
            (json!({}), json!({"proxy-url": "ftp://u:hunter2@127.0.0.1:1"}), "proxy-url"),
        ] {
            let why = refusal(user, cluster).unwrap();
            assert!(why.contains(cause) && !why.contains("hunter2"), "{why}");
        }
    }

    #[test]
    fn a_malformed_kubeconfig_is_not_quoted() {
        assert_eq!(
            configure(b"users: hunter2").err().unwrap(),
            "does not hold a kubeconfig: its value is malformed at line 1, column 8"
        );
    }
}
