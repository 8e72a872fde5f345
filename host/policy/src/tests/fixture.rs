//! A host's policies in a stand-in cluster, and subjects that ask them for the batch decision.

use std::{
    io,
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tracing::subscriber::DefaultGuard;
use trimtab_api::{DecisionPolicy, Reason};
use trimtab_decision::batch::Batch;
use trimtab_engine::Engine;
use trimtab_plan::conditions;
use trimtab_runtime::{
    client::Cluster,
    controller::Wakeup,
    fence::Fence,
    leader::roster::{Duties, Roster},
};

use super::api_server::ApiServer;
use crate::{
    context::PolicyOptions, decider::Decider, evaluation::Evaluation, policies::Policies,
    subject::Subject,
};

const POLICIES: &str = "/apis/trimtab.dev/v1alpha1/decisionpolicies";

/// Fails the test if `future` takes longer than even a busy machine needs.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it never happened")
}

pub struct Fixture {
    pub policies: Policies,
    pub server: ApiServer,
}

impl Fixture {
    /// The controller is not running yet.
    pub async fn start() -> Self {
        static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::new().unwrap());
        let server = ApiServer::default();
        let config =
            kube::Config::new(format!("http://{}", server.listen().await).parse().unwrap());
        let connector = trimtab_runtime::connection::Connector::new(config).unwrap();
        let cluster = Cluster::connect(&connector, Fence::default()).unwrap();
        let options = PolicyOptions {
            journal_bytes: 64 << 20,
            namespace: "home".into(),
            plugin_dir: Default::default(),
            state_dir: None,
            insecure_registries: Vec::new(),
            require_policy: trimtab_decision::DecisionKind::ALL.to_vec(),
        };
        Self { policies: Policies::new(cluster, ENGINE.clone(), &options), server }
    }

    pub fn run_controller(&self) -> AbortOnDropHandle<()> {
        let (_, duties) = watch::channel(Duties::beside(&Roster::new(), &[], true));
        AbortOnDropHandle::new(tokio::spawn(crate::controller::run(self.policies.clone(), duties)))
    }

    /// Creates or edits a policy. Its spec is that of the default built-in, with `fields` added.
    pub fn put_policy(&self, name: &str, fields: Value) {
        let path = format!("{POLICIES}/{name}");
        let mut policy = self.server.get(&path).unwrap_or_else(
            || json!({"apiVersion": "trimtab.dev/v1alpha1", "kind": "DecisionPolicy"}),
        );
        let generation = policy["metadata"]["generation"].as_i64().unwrap_or(0) + 1;
        policy["metadata"] = json!({"name": name, "uid": name, "generation": generation});
        policy["spec"] = json!({"decision": "batch", "plugin": "builtin:fixed-steps"});
        policy["spec"].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.server.put(&path, policy);
    }

    pub fn delete_policy(&self, name: &str) {
        self.server.delete(&format!("{POLICIES}/{name}"));
    }

    pub fn put_config_map(&self, namespace: &str, name: &str) {
        let object = json!({"metadata": {"name": name, "namespace": namespace, "uid": name}});
        self.server.put(&format!("/api/v1/namespaces/{namespace}/configmaps/{name}"), object);
    }

    /// Waits until the policy's Ready condition has this reason for its present spec.
    pub async fn wait_for_reason(&self, name: &str, reason: Reason) {
        let has_reason = |policy: &Arc<DecisionPolicy>| {
            let status = policy.status.clone().unwrap_or_default();
            let stored = self.server.get(&format!("{POLICIES}/{name}")).unwrap();
            status.observed_generation == stored["metadata"]["generation"].as_i64()
                && conditions::health(&status.conditions)
                    .is_some_and(|(_, said)| said.reason == reason)
        };
        let policies = &self.policies.context.policies;
        soon(policies.until(|store| store.named(name).is_some_and(has_reason))).await;
    }

    /// A reconciler whose subject has the label `team`, and is in the namespace of that name.
    pub fn asker(&self, team: &str) -> Asker {
        let wakeup = Wakeup::default();
        let mut subject = Subject::default();
        subject.labels.insert("team".into(), team.into());
        subject.variables.namespace = team.into();
        Asker { decider: self.policies.decider(wakeup.clone()), wakeup, subject }
    }
}

pub struct Asker {
    pub decider: Decider<Batch>,
    pub wakeup: Wakeup,
    subject: Subject,
}

impl Asker {
    pub async fn ask(&self) -> Evaluation<Batch> {
        soon(self.decider.decide(self.subject.clone(), Default::default())).await
    }

    /// Takes the pending wake and asks, as a pass does.
    pub async fn run_pass(&self) {
        self.wakeup.take();
        self.ask().await;
    }
}

/// What this thread logs, for as long as the value lives.
pub struct CapturedLog {
    bytes: LogBytes,
    _guard: DefaultGuard,
}

#[derive(Clone, Default)]
struct LogBytes(Arc<Mutex<Vec<u8>>>);

impl CapturedLog {
    pub fn start() -> Self {
        // With a subscriber for every thread, tracing never concludes that nobody wants a log line.
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry());
        let bytes = LogBytes::default();
        let writer = bytes.clone();
        let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone()).finish();
        Self { bytes, _guard: tracing::subscriber::set_default(subscriber) }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.0.lock()).into_owned()
    }
}

impl io::Write for LogBytes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
