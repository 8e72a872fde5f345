use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_engine::builtin;
use trimtab_harness::{
    MIGRATIONS, POLICIES, STANDBYS,
    pki::ServerIdentity,
    prometheus::{Exporter, Prometheus},
    proxy::{FAR_HOST, Proxy, TOKEN},
    registry::Registry,
};

use super::{SECRET, kubectl_connects, refusal, trimtab_connects};
use crate::fixture::{Cluster, assert_mentions, message, trimtab};

/// Gives the kubeconfig's server a name that only the proxy knows.
fn move_far_away(config: &mut Value) {
    let server = &mut config["clusters"][0]["cluster"]["server"];
    *server = server.as_str().unwrap_or_default().replace("127.0.0.1", FAR_HOST).into();
}

#[tokio::test]
async fn a_command_takes_the_way_that_kubectl_takes() -> Result<()> {
    let (cluster, proxy) = (Cluster::start().await?, Proxy::start().await?);
    let (url, socks) = (proxy.url(), format!("socks5://{}", proxy.address));
    let without_scheme = url.trim_start_matches("http://");
    cluster.write_kubeconfig("far", move_far_away)?;
    cluster.write_kubeconfig("named", |config| {
        config["clusters"][0]["cluster"]["proxy-url"] = url.as_str().into()
    })?;
    for (kubeconfig, variables, is_proxied) in [
        ("named", &[][..], true),
        ("named", &[("NO_PROXY", "*"), ("HTTPS_PROXY", "http://127.0.0.1:1")], true),
        ("far", &[("HTTPS_PROXY", &*url), ("NO_PROXY", ",<local>, trimtab.test:1,")], true),
        ("far", &[("https_proxy", without_scheme)], true),
        ("far", &[("HTTPS_PROXY", &socks)], true),
        ("far", &[("HTTPS_PROXY", &url.replace("http:", "socks5:"))], true),
        ("far", &[("HTTPS_PROXY", &format!("http://{TOKEN}@{}", proxy.address))], true),
        ("kubeconfig", &[("HTTPS_PROXY", &url), ("NO_PROXY", "127.0.0.1,")], false),
        ("kubeconfig", &[("HTTPS_PROXY", &url)], false),
    ] {
        let variables = [&[("KUBECONFIG", kubeconfig)], variables].concat();
        kubectl_connects(&cluster, &variables).await?;
        assert_eq!(!proxy.take_ports().is_empty(), is_proxied, "kubectl with {variables:?}");
        trimtab_connects(&cluster, &variables).await?;
        assert_eq!(!proxy.take_ports().is_empty(), is_proxied, "{variables:?}");
    }

    let identity = ServerIdentity::generate()?;
    let secure = Proxy::start_as(&identity).await?;
    fs::write(
        cluster.path("both.crt"),
        fs::read_to_string(cluster.path("ca.crt"))? + &identity.ca_pem,
    )?;
    cluster.write_kubeconfig("secure", |config| {
        config["clusters"][0]["cluster"] = json!({"server": format!("https://{FAR_HOST}:{}", cluster.api_port),
            "certificate-authority": "both.crt", "proxy-url": secure.url().replace("http:", "https:")});
    })?;
    kubectl_connects(&cluster, &[("KUBECONFIG", "secure")]).await?;
    trimtab_connects(&cluster, &[("KUBECONFIG", "secure")]).await?;

    for (url, cause) in [
        (format!("http://robot:hunter2@{}", proxy.address), "proxy authorization required"),
        (
            "http://robot:hunter2@127.0.0.1:1".into(),
            "through the proxy 127.0.0.1:1: Connection refused",
        ),
        (format!("socks5://robot:hunter2@{}", proxy.address), "credentials not accepted"),
        ("ftp://robot:hunter2@127.0.0.1:1".into(), "HTTPS_PROXY does not start with"),
    ] {
        assert_mentions(
            &refusal(&cluster, &[("KUBECONFIG", "far"), ("HTTPS_PROXY", &url)]).await?,
            cause,
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_host_reaches_clusters_registries_and_prometheus_by_proxy_and_shows_no_password()
-> Result<()> {
    let (exporter, proxy) = (Exporter::start().await?, Proxy::start().await?);
    let (cluster, standby, prometheus, registry) = tokio::try_join!(
        Cluster::start(),
        Cluster::start(),
        Prometheus::start(&exporter),
        Registry::start(false)
    )?;
    let far = |address: &str| address.replace("127.0.0.1", FAR_HOST);
    cluster.write_kubeconfig("far", move_far_away)?;
    let mut command = cluster.command(trimtab());
    command.env("HTTPS_PROXY", proxy.url()).env("http_proxy", proxy.url());
    let insecure = format!("--insecure-registry={}", far(&registry.address));
    let flags = ["--kubeconfig=far", &insecure, "--log-level=trace", "--migration-settle=1s"];
    let host = cluster.start_host_by(command, &flags).await?;

    cluster.ensure_host_namespace().await?;
    let source =
        json!({"metadata": {"name": "prometheus"}, "stringData": {"url": far(&prometheus.url())}});
    cluster.create("/api/v1/namespaces/trimtab-system/secrets", &source).await?;
    let plugin = far(&registry.push("p:1", builtin::bytes("oldest-first")?)?);
    let metrics = json!({"clock": {"query": "time()"}});
    cluster
        .create_policy("p", json!({"decision": "promotion", "plugin": plugin, "metrics": metrics}))
        .await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    cluster.widgets(1).await?.migrate("m", json!({})).await?;
    cluster.wait_for(MIGRATIONS, "m", |m| m["status"]["phase"] == "Succeeded").await?;
    assert!(prometheus.queries()?.contains(&"time()".into()));

    cluster.create_namespace("shop").await?;
    let spec = json!({"namespaces": ["shop"], "destination": {"kubeconfigSecret": "dr-site"}});
    cluster.create_ours(STANDBYS, "Standby", "shop", spec).await?;
    for (url, cause) in [
        (format!("http://robot:hunter2@{}", proxy.address), "proxy authorization required"),
        ("http://robot:hunter2/@127.0.0.1:1".into(), "proxy-url is not a URL"),
        (proxy.url(), ""),
    ] {
        let with_proxy =
            |config: &mut Value| config["clusters"][0]["cluster"]["proxy-url"] = url.into();
        cluster.link_to(&standby, "dr-site", with_proxy).await?;
        let found = cluster.wait_for(STANDBYS, "shop", |it| message(it).contains(cause)).await?;
        assert!(!found.to_string().contains(SECRET), "{found}");
    }
    cluster.wait_for_reason(STANDBYS, "shop", "Synced").await?;
    assert!(proxy.take_ports().contains(&standby.api_port));
    let events = cluster.kubectl(&["get", "events", "--all-namespaces", "--output=json"])?;
    assert!(!(events + &host.log()).contains(SECRET));
    Ok(())
}
