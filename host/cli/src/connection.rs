//! Finding the cluster as kubectl does, and registries as docker does.

use std::{env, path::PathBuf, sync::OnceLock, time::Duration};

use kube::{Client, Config};
use trimtab_engine::oci::{Access, Artifact, Login};
use trimtab_runtime::connection::{Connector, kubeconfig, transport};

use crate::{failure::Failure, output};

pub const DEFAULT_HOST_NAMESPACE: &str = "trimtab-system";

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster options")]
pub struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// For rollouts, their namespace [default: the context's]. Otherwise the host's, which holds
    /// plugin ConfigMaps [default: the pod's own, or trimtab-system]
    #[arg(short, long, global = true, value_parser = namespace_name)]
    pub namespace: Option<String>,
    /// A registry, besides loopback, that is reached by plain HTTP. May be repeated
    #[arg(long, global = true, value_name = "HOST[:PORT]", value_delimiter = ',')]
    pub insecure_registry: Vec<String>,
    /// Made once, so that an exec plugin runs once for a command.
    #[arg(skip)]
    connected: OnceLock<(Client, String)>,
}

pub fn namespace_name(text: &str) -> Result<String, &'static str> {
    let is_legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let legal = (1..=63).contains(&text.len())
        && text.chars().all(is_legal)
        && text.trim_matches('-') == text;
    if !legal {
        return Err("a namespace is named with lower-case letters, digits and inner hyphens");
    }
    Ok(text.into())
}

impl Connection {
    /// A login that cannot be had is only a warning, since the registry may well be public.
    pub fn access_to(&self, artifact: &Artifact) -> Access {
        let registry = artifact.registry();
        let login = Login::of_this_user(registry).unwrap_or_else(|why| {
            output::note(&format!("warning: cannot use docker's login for {registry}: {why}"));
            None
        });
        Access { login, insecure: self.insecure_registry.clone() }
    }

    pub fn names_a_kubeconfig(&self) -> bool {
        self.kubeconfig.is_some()
            || self.context.is_some()
            || !listed_kubeconfigs().is_empty()
            || default_kubeconfig().exists()
    }

    fn kubeconfigs(&self) -> Vec<PathBuf> {
        if let Some(named) = &self.kubeconfig {
            return vec![named.clone()];
        }
        let listed = listed_kubeconfigs();
        if listed.is_empty() { vec![default_kubeconfig()] } else { listed }
    }

    pub fn host_namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(DEFAULT_HOST_NAMESPACE)
    }

    /// The configuration, and the host's namespace.
    pub fn resolve(&self) -> Result<(Config, String), Failure> {
        // kube's own `infer` would fall from a broken kubeconfig to the pod's account.
        if !self.names_a_kubeconfig() {
            let config = Config::incluster().map_err(|_| {
                Failure::bad_input("no cluster is configured; set KUBECONFIG or pass --kubeconfig")
            })?;
            let namespace =
                self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
            return Ok((config, namespace));
        }

        let config = kubeconfig::read(&self.kubeconfigs())
            .and_then(|file| kubeconfig::configure(file, self.context.as_deref()))
            .map_err(|why| Failure::bad_input(format!("cannot use the kubeconfig: {why}")))?;
        Ok((config, self.host_namespace().into()))
    }

    /// A client whose default namespace is kubectl's, and the host's namespace.
    pub fn client(&self) -> Result<(Client, String), Failure> {
        if let Some(connected) = self.connected.get() {
            return Ok(connected.clone());
        }
        let (mut config, namespace) = self.resolve()?;
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        config.read_timeout = Some(Duration::from_secs(70));
        config.reset_reader_on_write = true;
        let client = Connector::new(config)
            .and_then(|connector| connector.client(transport::client))
            .map_err(Failure::cannot("make a client"))?;
        Ok(self.connected.get_or_init(|| (client, namespace)).clone())
    }
}

fn listed_kubeconfigs() -> Vec<PathBuf> {
    let list = env::var_os("KUBECONFIG").unwrap_or_default();
    env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
}

fn default_kubeconfig() -> PathBuf {
    env::home_dir().unwrap_or_default().join(".kube/config")
}
