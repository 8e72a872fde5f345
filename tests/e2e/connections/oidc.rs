use std::{fs, time::Duration};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trimtab_harness::{
    Setup,
    issuer::{CLIENT, CLIENT_SECRET, Issuer, PUBLIC_CLIENT},
    until,
};

use super::{kubectl_connects, refusal, run, trimtab_connects};
use crate::fixture::{Cluster, assert_mentions, trimtab};

const EDITED: [(&str, &str); 1] = [("KUBECONFIG", "edited")];

/// Gives `edited` an expired ID token and a good refresh token, and then `changes`.
fn log_in(cluster: &Cluster, issuer: &Issuer, changes: Value) -> Result<()> {
    let mut settings = json!({
        "idp-issuer-url": issuer.url, "idp-certificate-authority-data": BASE64_STANDARD.encode(issuer.ca_pem()),
        "client-id": CLIENT, "client-secret": CLIENT_SECRET,
        "id-token": issuer.id_token(Duration::ZERO)?, "refresh-token": issuer.refresh_token(),
    });
    for (key, value) in changes.as_object().into_iter().flatten() {
        settings[key] = value.clone();
    }
    cluster.write_kubeconfig("edited", |config| {
        config["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": settings}});
    })
}

#[tokio::test]
async fn an_expired_token_is_refreshed_once_and_kubectl_stays_logged_in() -> Result<()> {
    let (issuer, authority) = (Issuer::start().await?, tempfile::NamedTempFile::new()?);
    fs::write(&authority, issuer.ca_pem())?;
    let flags = format!(
        "--oidc-issuer-url={} --oidc-ca-file={} --oidc-client-id={CLIENT} --oidc-groups-claim=groups --oidc-signing-algs=ES256",
        issuer.url,
        authority.path().display()
    );
    let flags: Vec<_> = flags.split(' ').collect();
    let cluster = Cluster::start_with(Setup { api_server: &flags, ..Setup::default() }).await?;
    let kubeconfig = || fs::read_to_string(cluster.path("edited"));
    log_in(&cluster, &issuer, json!({}))?;
    let kubectl = cluster.programs().join("kubectl");
    until("the API server to know the issuer", async || {
        let ran = run(&cluster, &kubectl, &["get", "--raw=/api"], &EDITED).await?;
        anyhow::ensure!(ran.status == Some(0), "{}", ran.stderr);
        Ok(())
    })
    .await?;

    let by_file = json!({"idp-certificate-authority-data": "", "idp-certificate-authority": authority.path()});
    for changes in [json!({}), json!({"client-id": PUBLIC_CLIENT, "client-secret": ""}), by_file] {
        log_in(&cluster, &issuer, changes)?;
        let before = issuer.refreshes();
        let connects = || trimtab_connects(&cluster, &EDITED);
        tokio::try_join!(connects(), connects(), connects())?;
        kubectl_connects(&cluster, &EDITED).await?;
        assert_eq!(issuer.refreshes(), before + 1);
        assert_mentions(&kubeconfig()?, &issuer.refresh_token());
    }

    log_in(&cluster, &issuer, json!({"id-token": ""}))?;
    trimtab_connects(&cluster, &EDITED).await?;
    kubectl_connects(&cluster, &EDITED).await?;

    // A host's token expires while it runs.
    log_in(&cluster, &issuer, json!({"id-token": issuer.id_token(Duration::from_secs(15))?}))?;
    let before = issuer.refreshes();
    let host = cluster.host_with(&["--kubeconfig", "edited", "--log-level=trace"]).await?;
    until("a refresh", async || {
        anyhow::ensure!(issuer.refreshes() > before);
        Ok(())
    })
    .await?;
    cluster.let_the_host_work("m").await?;
    assert_eq!(issuer.refreshes(), before + 1);
    assert!(!host.log().contains(super::SECRET));
    drop(host);

    for (changes, cause) in [
        (json!({"refresh-token": "hunter2-spent"}), "log in again"),
        (json!({"idp-issuer-url": "https://127.0.0.1:1"}), "cannot reach the issuer"),
        (json!({"idp-certificate-authority-data": ""}), "UnknownIssuer"),
        (json!({"id-token": "", "refresh-token": ""}), "has no refresh-token"),
    ] {
        log_in(&cluster, &issuer, changes)?;
        let before = kubeconfig()?;
        assert_mentions(&refusal(&cluster, &EDITED).await?, cause);
        assert_eq!(kubeconfig()?, before);
    }

    // The file cannot grow, as on a full disk.
    log_in(&cluster, &issuer, json!({"id-token": "e30.eyJleHAiOjF9.e30"}))?;
    let before = kubeconfig()?;
    let line = format!(
        "trap '' XFSZ; /usr/bin/prlimit --fsize={} {} status",
        before.len() + 9,
        trimtab().display()
    );
    let ran = run(&cluster, "/bin/sh".as_ref(), &["-c", &line], &EDITED).await?;
    assert_mentions(&ran.stderr, "cannot be written");
    assert_eq!(kubeconfig()?.trim_end(), before);

    // A pipe can be read only once.
    log_in(&cluster, &issuer, json!({"id-token": issuer.id_token(Duration::from_secs(3600))?}))?;
    let line = format!("/bin/cat edited | {} status --kubeconfig /dev/stdin", trimtab().display());
    let ran = run(&cluster, "/bin/sh".as_ref(), &["-c", &line], &[]).await?;
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    Ok(())
}
