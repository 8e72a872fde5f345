//! Runs a kubeconfig's exec plugin. No error quotes its arguments or its output, which hold credentials.

use std::{
    env,
    io::{self, IsTerminal},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde_json::{Value, json};
use trimtab_decision::document::Document;

use super::{
    ConnectError,
    login::{Credentials, clean_token},
};

/// The credentials that the plugin prints, and when they expire.
pub fn run(plugin: &ExecConfig) -> Result<(Credentials, Timestamp), ConnectError> {
    let Some(program) = &plugin.command else {
        return Err(ConnectError("the exec plugin has no command".into()));
    };
    // People put arguments into `command` by mistake, and any of them may be a password.
    if program.contains(char::is_whitespace) && !Path::new(program).exists() {
        let why = "the exec plugin's command has a space in it, and names no file; put arguments in `args`";
        return Err(ConnectError(why.into()));
    }
    let failed = |why: &str| ConnectError(format!("the exec plugin {program} {why}"));
    let output = command(program, plugin).output().map_err(|error| {
        let hint = plugin.install_hint.as_deref().unwrap_or_default();
        failed(format!("cannot be started: {error}. {hint}").trim_end())
    })?;
    if !output.status.success() {
        return Err(failed(&format!("failed with {}", output.status)));
    }

    let printed = Document::decode(&output.stdout).and_then(|document| document.parse::<Value>());
    let printed = printed.map_err(|_| failed("printed no ExecCredential"))?;
    let field = |key: &str| printed["status"][key].as_str().filter(|text| !text.is_empty());
    let origin = format!("the token from the exec plugin {program}");
    let token = field("token").map(|token| clean_token(token, &origin)).transpose()?;
    let identity = field("clientCertificateData").zip(field("clientKeyData"));
    if token.is_none() && identity.is_none() {
        return Err(failed("printed neither a token nor a certificate with its key"));
    }
    let expires_at = match field("expirationTimestamp") {
        // Plugins write the calendar's last day for "never", and our time type ends a day before it.
        Some(text) if text.starts_with("9999-") => Timestamp::MAX,
        Some(text) => {
            text.parse().map_err(|_| failed("printed a malformed expirationTimestamp"))?
        }
        None => Timestamp::MAX,
    };
    let identity = identity.map(|(certificate, key)| (certificate.into(), key.into()));
    Ok((Credentials { token, identity }, expires_at))
}

fn command(program: &str, plugin: &ExecConfig) -> Command {
    // Our own standard input may be a manifest, which the plugin must not consume.
    let is_interactive =
        plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    let mut request = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": is_interactive},
    });
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }

    let variables =
        plugin.env.iter().flatten().filter_map(|pair| pair.get("name").zip(pair.get("value")));
    let mut command = Command::new(locate(program));
    command
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit());
    for name in plugin.drop_env.iter().flatten() {
        command.env_remove(name);
    }
    command
}

/// kubectl looks for a bare command in its own `PATH`. `Command` would look in one that `env` sets.
fn locate(program: &str) -> PathBuf {
    if program.contains('/') {
        return program.into();
    }
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let folders = env::var_os("PATH").unwrap_or_default();
    let mut candidates = env::split_paths(&folders).map(|folder| folder.join(program));
    candidates.find(is_program).unwrap_or_else(|| program.into())
}
