use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trimtab_harness::{
    POLICIES, Setup,
    binaries::{succeed, tool},
};

use super::{kubectl_connects, refusal, trimtab_connects};
use crate::fixture::{Cluster, assert_mentions};

const EDITED: [(&str, &str); 1] = [("KUBECONFIG", "edited")];

fn admin(cluster: &Cluster) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(cluster.path("kubeconfig"))?)?)
}

fn write_user(cluster: &Cluster, user: Value) -> Result<()> {
    cluster.write_kubeconfig("edited", |config| config["users"][0]["user"] = user)
}

/// Gives `edited` a plugin of this test's, which prints `status` and adds a byte to the file `runs`.
fn write_plugin(cluster: &Cluster, status: Value) -> Result<()> {
    let api_version = "client.authentication.k8s.io/v1";
    let reply = json!({"apiVersion": api_version, "kind": "ExecCredential", "status": status});
    fs::write(cluster.path("reply"), reply.to_string())?;
    fs::write(cluster.path("runs"), "")?;
    fs::write(
        cluster.path("plugin.sh"),
        "printf x >>runs\nread -r reply <reply\nprintf %s \"$reply\"\n",
    )?;
    let (args, mode) = ([cluster.path("plugin.sh")], "IfAvailable");
    let plugin = json!({"apiVersion": api_version, "command": "/bin/sh", "args": args, "interactiveMode": mode});
    write_user(cluster, json!({"exec": plugin}))
}

fn runs(cluster: &Cluster) -> Result<usize> {
    Ok(fs::read(cluster.path("runs"))?.len())
}

#[tokio::test]
async fn files_that_kubectl_accepts_are_accepted_and_a_broken_one_is_not_quoted() -> Result<()> {
    let cluster = Cluster::start().await?;
    let both_connect = async |variables: &[(&str, &str)]| {
        kubectl_connects(&cluster, variables).await?;
        trimtab_connects(&cluster, variables).await
    };
    let blank = "apiVersion: v1\nkind: Config\nclusters: null\ncontexts: null\ncurrent-context: \"\"\npreferences: {}\nusers: null\n";
    fs::write(cluster.path("blank"), blank)?;
    fs::write(cluster.path("empty"), "")?;
    both_connect(&[("KUBECONFIG", "missing::blank:empty:kubeconfig")]).await?;
    assert_mentions(
        &refusal(&cluster, &[("KUBECONFIG", "missing:gone")]).await?,
        "no file missing or gone",
    );
    assert_mentions(&refusal(&cluster, &[("KUBECONFIG", "blank")]).await?, "no current context");

    let admin = admin(&cluster)?;
    let token = admin["users"][0]["user"]["token"].as_str().context("no token")?;
    fs::write(cluster.path("token"), format!("{token}\r\n"))?;
    write_user(&cluster, json!({"tokenFile": "token"}))?;
    both_connect(&EDITED).await?;

    // With `~/.kube` as a link, `..` still leads to the home folder.
    fs::create_dir_all(cluster.path("dotfiles/kube"))?;
    symlink(cluster.path("dotfiles/kube"), cluster.path("link"))?;
    cluster.write_kubeconfig("link/config", |config| {
        config["users"][0]["user"] = json!({"tokenFile": "../token"});
    })?;
    both_connect(&[("KUBECONFIG", "link/config")]).await?;

    write_user(
        &cluster,
        json!({"token": token, "as": "équipe", "as-uid": "é", "as-user-extra": {"example.test/é": ["ü"]}, "as-groups": ["système", "system:masters"]}),
    )?;
    both_connect(&EDITED).await?;
    write_user(&cluster, json!({"token": token, "as": "équipe"}))?;
    assert_mentions(&refusal(&cluster, &EDITED).await?, "équipe");

    // A bare command is found in our `PATH`, though the plugin gets another.
    write_plugin(&cluster, json!({"token": token}))?;
    fs::create_dir(cluster.path("bin"))?;
    symlink("/bin/sh", cluster.path("bin/trimtab-test-shell"))?;
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "trimtab-test-shell",
        "args": [cluster.path("plugin.sh")], "env": [{"name": "PATH", "value": "/absent"}], "interactiveMode": "Never"});
    write_user(&cluster, json!({"exec": plugin}))?;
    both_connect(&[EDITED[0], ("PATH", &cluster.path("bin").to_string_lossy())]).await?;

    // What is left of an earlier way to log in is ignored.
    let provider = json!({"name": "oidc", "config": {"id-token": "old", "client-id": "a", "idp-issuer-url": "https://127.0.0.1:1"}});
    write_user(
        &cluster,
        json!({"token": token, "client-key": "token", "auth-provider": provider}),
    )?;
    both_connect(&EDITED).await?;

    // A slim container has no authorities of its own.
    cluster.write_kubeconfig("edited", |config| {
        let server = config["clusters"][0]["cluster"]["server"].take();
        config["clusters"][0]["cluster"] =
            json!({"server": server, "insecure-skip-tls-verify": true});
    })?;
    both_connect(&[EDITED[0], ("SSL_CERT_FILE", "absent"), ("SSL_CERT_DIR", "absent")]).await?;

    // As templates leave it: every field is there, and base64 is wrapped.
    cluster.write_kubeconfig("edited", |config| {
        let (entry, port) = (&mut config["clusters"][0]["cluster"], cluster.api_port);
        let mut authority = entry["certificate-authority-data"].as_str().unwrap_or_default().to_owned();
        authority.insert(76, '\n');
        *entry = json!({"server": format!("https://127.0.0.1:{port}/"), "certificate-authority-data": authority,
            "certificate-authority": "", "proxy-url": "", "tls-server-name": ""});
        config["contexts"][0]["context"]["namespace"] = "".into();
        config["users"][0]["user"] = json!({"token": token, "tokenFile": "", "client-key-data": "",
            "client-certificate-data": "", "username": "", "password": "", "as": ""});
    })?;
    both_connect(&EDITED).await?;

    // As people edit it: a key twice, entries half written, and fields without a value.
    let (entry, plugin) = (&admin["clusters"][0]["cluster"], cluster.path("plugin.sh"));
    write_plugin(&cluster, json!({"token": token, "expirationTimestamp": "9999-12-31T23:59:59Z"}))?;
    let edited = format!(
        "current-context: old
clusters:
- {{name: c, cluster: {entry}}}
-
contexts:
- {{name: old, context: {{namespace: shop}}}}
- {{name: new, context: {{cluster: c, user: u}}}}
users:
- user: {{}}
- name: u
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: /bin/sh
      args: [-c, 'test \"${{BLANK-unset}}\" = \"\" && . {plugin}']
      env: [{{name: BLANK, value: null}}]
      interactiveMode: \"\"
      provideClusterInfo:
current-context: new
",
        plugin = plugin.display()
    );
    fs::write(cluster.path("edited"), edited)?;
    let reply = fs::read_to_string(cluster.path("reply"))?;
    fs::write(cluster.path("reply"), reply.replace("k8s.io/v1", "k8s.io/v1beta1"))?;
    both_connect(&EDITED).await?;

    fs::write(
        cluster.path("edited"),
        "users:\n- name: u\n  user:\n    token: hunter2\n   as: [\n",
    )?;
    assert_mentions(&refusal(&cluster, &EDITED).await?, "edited is malformed at line 5");
    cluster.write_kubeconfig("edited", |config| {
        let server = config["clusters"][0]["cluster"]["server"].take();
        config["clusters"][0]["cluster"] =
            json!({"server": server, "certificate-authority": "hunter2"});
    })?;
    assert_mentions(&refusal(&cluster, &EDITED).await?, "certificate authority cannot be loaded");
    for (user, cause) in [
        (json!({"token": "hunter2"}), "does not accept this token"),
        (json!({"token": "hunter2-é\t1"}), "does not accept this token"),
        (json!({"token": token, "as": "a\nb"}), "`as` has a line break"),
        (json!({"tokenFile": "hunter2"}), "cannot read the tokenFile"),
        (
            json!({"client-key": "hunter2", "client-certificate": "ca.crt"}),
            "client key cannot be loaded",
        ),
        (json!({"exec": {"command": cluster.path("absent")}}), "absent cannot be started"),
        (json!({"exec": {"command": cluster.path("absent hunter2")}}), "put arguments in `args`"),
        (
            json!({"auth-provider": {"name": "oidc", "config": {"id-token": "hunter2\n"}}}),
            "does not accept",
        ),
    ] {
        write_user(&cluster, user)?;
        assert_mentions(&refusal(&cluster, &EDITED).await?, cause);
    }
    Ok(())
}

#[tokio::test]
async fn an_exec_plugin_runs_once_for_a_command_and_once_for_a_host() -> Result<()> {
    let cluster = Cluster::start().await?;
    let token = admin(&cluster)?["users"][0]["user"]["token"].take();
    write_plugin(&cluster, json!({"token": token, "expirationTimestamp": "2200-01-01T00:00:00Z"}))?;
    trimtab_connects(&cluster, &EDITED).await?;
    assert_eq!(runs(&cluster)?, 1);

    let _host = cluster.host_with(&["--kubeconfig", "edited"]).await?;
    cluster.create_policy("p", json!({"decision": "batch", "plugin": "builtin:soak"})).await?;
    cluster.wait_for_reason(POLICIES, "p", "Active").await?;
    cluster.let_the_host_work("m").await?;
    assert_eq!(runs(&cluster)?, 2);
    Ok(())
}

/// Makes `NAME.key` and the self-signed `NAME.crt` of an administrator.
fn make_identity(folder: &Path, name: &str, flags: &str) -> Result<()> {
    let line = format!(
        "req -quiet -x509 -subj /O=system:masters/CN={name} -keyout {name}.key -out {name}.crt {flags}"
    );
    succeed(Command::new(tool("openssl")?).args(line.split(' ')).current_dir(folder))
}

#[tokio::test]
async fn a_client_certificate_works_and_one_that_cannot_is_named() -> Result<()> {
    let keys = tempfile::tempdir()?;
    for (name, flags) in [
        ("good", "-noenc -newkey rsa:2048"),
        ("other", "-noenc -newkey ed25519"),
        ("p521", "-noenc -newkey ec -pkeyopt ec_paramgen_curve:P-521"),
        ("locked", "-passout pass:hunter2 -newkey ed25519"),
        ("v1", "-noenc -newkey ed25519 -x509v1 -config /dev/null"),
    ] {
        make_identity(keys.path(), name, flags)?;
    }
    let file = |name: &str| keys.path().join(name);
    let trusted = format!("--client-ca-file={}", file("good.crt").display());
    let cluster =
        Cluster::start_with(Setup { api_server: &[&trusted], ..Setup::default() }).await?;
    let present = |certificate: &str, key: &str| {
        write_user(
            &cluster,
            json!({"client-certificate": file(certificate), "client-key": file(key)}),
        )
    };
    present("good.crt", "good.key")?;
    trimtab_connects(&cluster, &EDITED).await?;

    let [certificate, key] = ["good.crt", "good.key"].map(|name| fs::read_to_string(file(name)));
    write_plugin(&cluster, json!({"clientCertificateData": certificate?, "clientKeyData": key?}))?;
    trimtab_connects(&cluster, &EDITED).await?;
    assert_eq!(runs(&cluster)?, 1);

    fs::write(file("flat.key"), "-----BEGIN PRIVATE KEY----- hunter2 -----END PRIVATE KEY")?;
    for (certificate, key, cause) in [
        ("good.crt", "other.key", "client key does not belong to the client certificate"),
        ("p521.crt", "p521.key", "client key cannot be used"),
        ("locked.crt", "locked.key", "client key cannot be used; it must be an unencrypted"),
        ("v1.crt", "v1.key", "client certificate cannot be used; it must be X.509 version 3"),
        ("good.key", "good.key", "client certificate is not in PEM"),
        ("good.crt", "flat.key", "client key or the client certificate is damaged"),
        ("good.crt", "absent.key", "client key cannot be loaded"),
        ("other.crt", "other.key", "client certificate"),
    ] {
        present(certificate, key)?;
        assert_mentions(&refusal(&cluster, &EDITED).await?, cause);
    }
    Ok(())
}
