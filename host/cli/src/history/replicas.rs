//! The journals of the hosts in a cluster, read through port-forwards.

use std::time::Duration;

use anyhow::{Context, ensure};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::ListParams};
use trimtab_engine::journal::{self, Damage, Record};
use trimtab_operator::cluster;

use crate::{connection::Connection, failure::Failure, output};

const LABEL: &str = "app.kubernetes.io/name=trimtab";
const PORT_NAME: &str = "journal";
/// The limit on one download, which is well above what a host keeps.
const MOST_BYTES: usize = 256 << 20;
const DEADLINE: Duration = Duration::from_secs(120);

pub struct Replicas {
    client: Client,
    pods: Vec<(Pod, u16)>,
}

/// Finds the host's running pods in `namespace`.
///
/// It never searches all namespaces, because any tenant could label a pod and make up a journal.
pub async fn find(connection: &Connection, namespace: &str) -> Result<Option<Replicas>, Failure> {
    let (client, _) = connection.client()?;
    let params = ListParams::default().labels(LABEL).fields("status.phase=Running");
    let api = Api::<Pod>::namespaced(client.clone(), namespace);
    let listed = trimtab_operator::cluster::parsed::list_with_remains(&api, &params).await;
    let listed = listed.map_err(Failure::cannot(format!("list the pods in {namespace}")))?;
    let pods: Vec<_> =
        listed.into_iter().filter_map(|pod| journal_port(&pod).map(|port| (pod, port))).collect();
    if pods.is_empty() {
        return Ok(None);
    }
    Ok(Some(Replicas { client, pods }))
}

fn journal_port(pod: &Pod) -> Option<u16> {
    let mut ports =
        pod.spec.as_ref()?.containers.iter().flat_map(|container| container.ports.iter().flatten());
    ports.find(|port| port.name.as_deref() == Some(PORT_NAME))?.container_port.try_into().ok()
}

impl Replicas {
    /// Every replica's records, oldest first. One that cannot be read is a warning.
    pub async fn read(self, visit: impl FnMut(Record)) -> Result<(), Failure> {
        let (mut lines, mut damage, mut unread) = (Vec::new(), Damage::default(), Vec::new());
        for (pod, port) in &self.pods {
            match tokio::time::timeout(DEADLINE, self.download(pod, *port))
                .await
                .map_err(anyhow::Error::from)
                .flatten()
            {
                // Kept as text, which takes a tenth of the memory.
                Ok(content) => journal::read_lines(content.as_slice(), &mut damage, |record| {
                    lines.push((record.time, serde_json::json!(record).to_string()));
                })?,
                Err(error) => {
                    unread.push(format!("cannot read the journal of {}: {error}", pod.name_any()))
                }
            }
        }
        if unread.len() == self.pods.len() {
            return Err(Failure::failed(unread.join("; ")));
        }
        unread.iter().for_each(|line| output::note(&format!("warning: {line}")));
        super::warn_of(damage);
        lines.sort_by_key(|(time, _)| *time);
        lines.iter().filter_map(|(_, line)| serde_json::from_str(line).ok()).for_each(visit);
        Ok(())
    }

    async fn download(&self, pod: &Pod, port: u16) -> anyhow::Result<Vec<u8>> {
        let pods =
            Api::<Pod>::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
        let mut forward = pods.portforward(&pod.name_any(), &[port]).await.map_err(|error| {
            anyhow::anyhow!("cannot port-forward: {}", cluster::describe(&error))
        })?;
        let stream = forward.take_stream(port).context("the port was not forwarded")?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request =
            http::Request::get("/journal").header("host", "localhost").body(String::new())?;
        let response = sender.send_request(request).await?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let body = Limited::new(response.into_body(), MOST_BYTES)
            .collect()
            .await
            .map_err(anyhow::Error::from_boxed)?;
        Ok(body.to_bytes().into())
    }
}
