//! Servers whose certificate comes from `openssl req -x509`, and so is marked as a CA's.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use serde_json::json;
use trimtab_harness::{
    Setup,
    binaries::{succeed, tool},
    proxy::{FAR_HOST, Proxy},
};

use super::{kubectl_connects, refusal, trimtab_connects};
use crate::fixture::{Cluster, assert_mentions};

/// Makes `NAME.key` and `NAME.crt`, for the name under which the proxy knows loopback.
fn make_self_signed(folder: &Path, name: &str) -> Result<()> {
    let line = format!(
        "req -quiet -x509 -noenc -newkey rsa:2048 -subj /CN={FAR_HOST} -addext subjectAltName=DNS:{FAR_HOST} -keyout {name}.key -out {name}.crt"
    );
    succeed(Command::new(tool("openssl")?).args(line.split(' ')).current_dir(folder))
}

#[tokio::test]
async fn an_api_server_is_trusted_by_its_own_certificate_and_by_no_other() -> Result<()> {
    let (keys, proxy) = (tempfile::tempdir()?, Proxy::start().await?);
    make_self_signed(keys.path(), "own")?;
    make_self_signed(keys.path(), "other")?;
    let file = |name: &str| keys.path().join(name).display().to_string();
    let by_name = format!("--tls-sni-cert-key={},{}", file("own.crt"), file("own.key"));
    let cluster =
        Cluster::start_with(Setup { api_server: &[&by_name], ..Setup::default() }).await?;
    let trust = |authority: &str| {
        cluster.write_kubeconfig("edited", |config| {
            config["clusters"][0]["cluster"] = json!({"server": format!("https://127.0.0.1:{}", cluster.api_port),
                "tls-server-name": FAR_HOST, "certificate-authority": authority, "proxy-url": proxy.url()});
        })
    };
    let variables = [("KUBECONFIG", "edited")];
    let as_system = [variables[0], ("SSL_CERT_FILE", &file("own.crt"))];
    fs::write(file("empty"), "")?;
    for (authority, variables) in
        [(&*file("own.crt"), &variables[..]), ("", &as_system), (&file("empty"), &as_system)]
    {
        trust(authority)?;
        kubectl_connects(&cluster, variables).await?;
        trimtab_connects(&cluster, variables).await?;
    }
    for authority in [&file("other.crt"), ""] {
        trust(authority)?;
        assert_mentions(&refusal(&cluster, &variables).await?, "must itself be among the trusted");
    }
    Ok(())
}
