//! Requests for tests. Text that does not parse panics, as a test should.

use serde_json::Value;
use trimtab_decision::{
    Checked, Decision, Fault, Json, Meta, Timestamp, batch, conditions, document::Document, driver,
    placement, promotion,
};

use crate::Plugin;

/// 2026-01-10T14:00:00Z, a Saturday.
const NOW: Timestamp = Timestamp(1_768_053_600);

/// A request of decision `D`, at 2026-01-10T14:00:00Z unless [`Self::at`] says otherwise.
#[must_use]
pub struct Builder<D: Decision>(D::Request);

#[track_caller]
pub(super) fn json(text: &str) -> Json {
    match Document::decode(text.as_bytes()).and_then(|document| document.parse::<Value>()) {
        Ok(value) => value.into(),
        Err(error) => panic!("{text:?} is neither JSON nor YAML: {error}"),
    }
}

fn named(name: &str) -> Meta {
    Meta { name: name.into(), ..Meta::default() }
}

impl<D: Decision> Builder<D> {
    fn new(request: D::Request) -> Self {
        Self(request).edit(|request| D::context_mut(request).now = NOW)
    }

    /// Changes the request directly. Use it for any field that has no method of its own.
    pub fn edit(mut self, change: impl FnOnce(&mut D::Request)) -> Self {
        change(&mut self.0);
        self
    }

    /// Sets `context.now` to `time`, which is in RFC 3339.
    #[track_caller]
    pub fn at(self, time: &str) -> Self {
        let now = time.parse().unwrap_or_else(|error| panic!("{error}"));
        self.edit(|request| D::context_mut(request).now = now)
    }

    /// Sets the policy's settings, from JSON or YAML.
    #[track_caller]
    pub fn settings(self, settings: &str) -> Self {
        let settings = json(settings);
        self.edit(|request| D::context_mut(request).settings = settings)
    }

    /// Returns the request without asking a plugin.
    pub fn build(self) -> D::Request {
        self.0
    }

    /// Asks the plugin, and checks its answer as the operator would.
    pub fn decide<P: Plugin<Decision = D>>(self) -> Result<Checked<D>, Fault> {
        super::decide::<P>(&self.0)
    }
}

/// Starts a `promotion` request that has no migrations.
pub fn promotion() -> Builder<promotion::Promotion> {
    Builder::new(Default::default())
}

impl Builder<promotion::Promotion> {
    /// Adds a migration of the resource `target`. Each is created a second after the one before.
    pub fn migration(mut self, name: &str, target: &str, phase: promotion::Phase) -> Self {
        let meta = Meta { created: Timestamp(self.0.migrations.len() as i64), ..named(name) };
        self.0.migrations.push(promotion::Migration {
            meta,
            target: target.into(),
            phase,
            ..Default::default()
        });
        self
    }
}

/// Starts a `batch` request for a rollout that has just begun: every pod is available, and none is
/// updated.
pub fn batch(replicas: u32) -> Builder<batch::Batch> {
    let pod =
        |index| batch::Pod { index, available_since: Some(Timestamp(0)), ..Default::default() };
    let pods = (0..replicas).map(pod).collect();
    Builder::new(batch::Request { replicas, pods, started_at: NOW, ..Default::default() })
}

impl Builder<batch::Batch> {
    /// Releases and updates the `count` highest pods, which became available `seconds_ago`.
    pub fn updated(mut self, count: u32, seconds_ago: i64) -> Self {
        let since = Some(self.0.context.now.plus_seconds(-seconds_ago));
        (self.0.released, self.0.released_at) = (count, since);
        for pod in self.0.pods.iter_mut().rev().take(count as usize) {
            (pod.updated, pod.available_since) = (true, since);
        }
        self
    }

    /// Makes it a rollout by eviction of the pods as they are so far. Each of `node_labels` is a pod's
    /// index, and the key and value of a label on its node.
    pub fn evicting(mut self, node_labels: &[(u32, &str, &str)]) -> Self {
        let mut labels = batch::NodeLabels::default();
        for (index, key, value) in node_labels {
            labels.insert(*index, key, value);
        }
        self.0.set_eviction(&batch::Eviction::of(&self.0.pods), &labels);
        self
    }
}

/// Starts a `driver` request. The driver is for every platform and is not installed, and nothing is
/// known about the cluster.
pub fn driver(name: &str) -> Builder<driver::DriverStart> {
    let driver = driver::Driver { meta: named(name), ..Default::default() };
    Builder::new(driver::Request { driver, ..Default::default() })
}

impl Builder<driver::DriverStart> {
    /// Sets the cluster's platform, such as `AWS`.
    pub fn platform(self, platform: &str) -> Self {
        self.edit(|request| request.cluster.platform = Some(platform.into()))
    }

    /// Adds a group of `count` nodes that have no labels.
    pub fn nodes(self, count: u32) -> Self {
        self.edit(|request| {
            request.cluster.nodes.push(driver::NodeGroup { count, ..Default::default() })
        })
    }
}

/// Starts a `conditions` request that has no sources.
pub fn conditions() -> Builder<conditions::Conditions> {
    Builder::new(Default::default())
}

impl Builder<conditions::Conditions> {
    /// Adds a critical source that is less important than those before it. Each of `reports` is a
    /// condition's type and whether it holds.
    pub fn source(mut self, name: &str, reports: &[(&str, bool)]) -> Self {
        let condition = |(type_, holds): &(&str, bool)| conditions::Condition {
            type_: (*type_).into(),
            status: (*holds).into(),
            reason: "Reported".into(),
            ..Default::default()
        };
        let (level, conditions) =
            (self.0.sources.len() as u32, reports.iter().map(condition).collect());
        self.0.sources.push(conditions::Source {
            name: name.into(),
            level,
            critical: true,
            conditions,
            ..Default::default()
        });
        self
    }
}

/// Starts a `placement` request for one object, from its manifest in JSON or YAML.
#[track_caller]
pub fn placement(manifest: &str) -> Builder<placement::StandbyPlacement> {
    let manifest = json(manifest);
    let fields: Value = manifest.parse().unwrap_or_default();
    let text = |pointer| fields.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let pairs = |name| serde_json::from_value(fields["metadata"][name].clone()).unwrap_or_default();
    let object = placement::Object {
        group: text("/apiVersion").split_once('/').map_or("", |(group, _)| group).into(),
        kind: text("/kind").into(),
        meta: Meta {
            namespace: text("/metadata/namespace").into(),
            labels: pairs("labels"),
            annotations: pairs("annotations"),
            ..named(text("/metadata/name"))
        },
        owner: None,
        manifest,
    };
    Builder::new(placement::Request { object, ..Default::default() })
}
