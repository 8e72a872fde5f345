//! The watch of nodes that rollouts by eviction share. It starts with the first of them.

use kube::{Api, Client, ResourceExt, runtime::watcher};
use tokio::sync::SetOnce;
use trimtab_plan::{
    Cause,
    rollout::nodes::{Node, Nodes},
};
use trimtab_runtime::watch::Watch;

#[derive(Default)]
pub(super) struct NodeWatch(SetOnce<Watch<Node>>);

impl NodeWatch {
    pub async fn read(&self, watch_client: &Client) -> Result<Nodes, Cause> {
        if !self.0.initialized() {
            let api = Api::all(watch_client.clone());
            // If another rollout was quicker, this watch ends at once.
            let _ = self.0.set(Watch::start("the state of nodes", api, watcher::Config::default()));
        }
        let watch = self.0.wait().await;
        watch.listed().await?;
        Ok(by_name(watch))
    }

    /// Calls `changed` for ever, whenever a node comes, goes, or changes in more than its heartbeat.
    pub async fn for_each_change(&self, changed: impl Fn()) {
        let (watch, mut seen) = (self.0.wait().await, Nodes::new());
        let on_change = |node: Option<&Node>| {
            let Some(name) = node.map(Node::name_any) else {
                seen = by_name(watch);
                return changed();
            };
            let Some(now) = watch.store().named(&name).cloned() else {
                seen.remove(&name);
                return changed();
            };
            if !seen.insert(name, now.clone()).is_some_and(|before| before.is_like(&now)) {
                changed();
            }
        };
        watch.for_each_change(on_change).await;
    }
}

fn by_name(watch: &Watch<Node>) -> Nodes {
    watch.store().with_remains().map(|node| (node.name_any(), node.clone())).collect()
}
