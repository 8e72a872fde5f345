//! A real OCI registry on loopback, with real `oras` and `cosign` beside it.

mod tokens;

use std::{fs, net::TcpStream, path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    binaries, control_plane::free_ports, https::Server, pki::ServerIdentity, process::Process,
    until,
};

pub const USER: &str = "robot";
pub const PASSWORD: &str = "secret";
/// The user's refresh token, for a hosted registry.
pub const IDENTITY_TOKEN: &str = "refresh-me";
pub const HOSTED_REPOSITORY: &str = "team/hosted";
const PASSWORD_BCRYPT: &str = "$2y$05$abcdefghijklmnopqrstuuOQiyCxlgf/oeuTqixKmWdcYUh4Hjl0a";

pub struct Registry {
    process: Option<Process>,
    _tokens: Option<Server>,
    pub address: String,
    /// The home of its tools, and so of their login.
    pub folder: TempDir,
}

impl Registry {
    pub async fn start(needs_login: bool) -> Result<Self> {
        let (folder, mut config) = (tempfile::tempdir()?, json!({}));
        if needs_login {
            fs::write(folder.path().join("users"), format!("{USER}:{PASSWORD_BCRYPT}\n"))?;
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": "users"}});
        }
        Self::launch(folder, config, None).await
    }

    /// As public registries are: HTTPS, under the authority in `ca.pem`, and bearer tokens.
    pub async fn start_hosted() -> Result<Self> {
        Self::start_hosted_as(ServerIdentity::generate()?).await
    }

    pub async fn start_hosted_as(identity: ServerIdentity) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("ca.pem"), &identity.ca_pem)?;
        fs::write(folder.path().join("tls.pem"), identity.certificate.pem())?;
        fs::write(folder.path().join("tls.key"), identity.key.serialize_pem())?;
        let tokens = tokens::serve(&identity).await?;
        let realm = format!("https://{}/token", tokens.address);
        let config = json!({
            "http": {"tls": {"certificate": "tls.pem", "key": "tls.key"}},
            "auth": {"token": {"realm": realm, "service": tokens::NAME, "issuer": tokens::NAME, "rootcertbundle": "ca.pem"}},
        });
        Self::launch(folder, config, Some(tokens)).await
    }

    async fn launch(folder: TempDir, mut config: Value, tokens: Option<Server>) -> Result<Self> {
        let program = binaries::tool("docker-registry")?;
        let ([port], reserved) = free_ports()?;
        let address = format!("127.0.0.1:{port}");
        config["version"] = json!(0.1);
        config["storage"] = json!({"filesystem": {"rootdirectory": folder.path().join("data")}});
        config["http"]["addr"] = json!(address);
        fs::write(folder.path().join("config.yml"), config.to_string())?;
        drop(reserved);
        let mut command = Command::new(program);
        command.args(["serve", "config.yml"]).env_clear().current_dir(&folder);
        let process = Process::start(command, folder.path().join("log"))?;
        until("the registry to listen", async || {
            process.ensure_running()?;
            Ok(TcpStream::connect(&address)?)
        })
        .await?;
        Ok(Self { process: Some(process), _tokens: tokens, address, folder })
    }

    /// The same address, in a spelling that trimtab does not take for loopback.
    pub fn address_as_if_remote(&self) -> String {
        self.address.replace("127.0.0.1", "127.1")
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs `oras`, `cosign` or `helm`, with `REGISTRY` in `line` standing for the address.
    pub fn run(&self, line: &str) -> Result<String> {
        let line = line.replace("REGISTRY", &self.address);
        let mut words = line.split(' ');
        let mut command = Command::new(binaries::tool(words.next().unwrap_or_default())?);
        command
            .args(words)
            .current_dir(&self.folder)
            .env_clear()
            .env("HOME", self.folder.path())
            .env("COSIGN_PASSWORD", "");
        let output = command.output()?;
        ensure!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }

    /// Pushes with `oras` to `name`, such as `canary:1`, and returns the plugin reference.
    pub fn push(&self, name: &str, bytes: &[u8]) -> Result<String> {
        fs::write(self.path("pushed.wasm"), bytes)?;
        fs::write(self.path("config.json"), r#"{"architecture": "wasm", "os": "wasip1"}"#)?;
        self.run(&format!("oras push --plain-http REGISTRY/{name} --config config.json:application/vnd.wasm.config.v0+json pushed.wasm:application/wasm"))?;
        Ok(format!("oci://{}/{name}", self.address))
    }

    /// Returns the public key.
    pub fn make_key(&self, key: &str) -> Result<String> {
        self.run(&format!("cosign generate-key-pair --output-key-prefix {key}"))?;
        Ok(fs::read_to_string(self.path(&format!("{key}.pub")))?)
    }

    /// Signs in the layout of cosign 3, or else of cosign 2. No transparency log is asked.
    pub fn sign(&self, name: &str, key: &str, as_bundle: bool) -> Result<()> {
        let offline = "--use-signing-config=false --tlog-upload=false";
        self.run(&format!("cosign sign --yes --key {key}.key {offline} --new-bundle-format={as_bundle} REGISTRY/{name}")).map(drop)
    }

    /// Where the registry stores the content with this digest.
    pub fn blob_file(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        self.path(&format!("data/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }
}
