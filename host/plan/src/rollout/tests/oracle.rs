//! What the manual promises a user who wrote these manifests. It shares no code with the planner.

use serde_json::Value;

use super::world::Manifests;

impl Manifests {
    /// A count, or a percentage of the replicas rounded up.
    fn in_pods(&self, written: &Value) -> Option<usize> {
        let Some(text) = written.as_str() else { return Some(written.as_u64()? as usize) };
        let percent: usize = text.trim_end_matches('%').parse().unwrap();
        (0..).find(|pods| pods * 100 >= percent * self.replicas)
    }

    /// For each pod in the order of updating, the batch that the user put it in. None with no plan.
    fn batch_of_each_pod(&self) -> Option<Vec<usize>> {
        let mut batch_of = Vec::new();
        if let Some(count) = self.plan["numBatches"].as_u64() {
            // Dealt out like cards, from the last batch backwards.
            batch_of.extend((0..count as usize).rev().cycle().take(self.replicas));
            batch_of.sort_unstable();
            return Some(batch_of);
        }
        let batches = self.plan["batches"].as_array()?;
        for (position, batch) in batches.iter().enumerate() {
            batch_of.extend(vec![position; self.in_pods(&batch["replicas"]).unwrap_or(0)]);
        }
        batch_of.resize(self.replicas, batches.len() - 1);
        Some(batch_of)
    }

    /// The most pods that may update without approval, whatever any plugin says.
    pub fn unapproved(&self) -> usize {
        let Some(last_free) = self.plan["batchPartition"].as_u64() else { return self.replicas };
        match self.batch_of_each_pod() {
            Some(batch_of) => batch_of.iter().filter(|batch| **batch as u64 <= last_free).count(),
            None => self.replicas - 1,
        }
    }

    /// How many pods may be down when more are released, after `released` have been.
    pub fn tolerance(&self, released: usize) -> usize {
        let batch = match (released, self.batch_of_each_pod()) {
            (1.., Some(batch_of)) => batch_of[released - 1],
            _ => 0,
        };
        self.in_pods(&self.plan["batches"][batch]["maxUnavailable"]).unwrap_or(0)
    }

    /// Whether the budget allows a disruption when all is well, and none with `down` pods down.
    pub fn is_budget_used_up(&self, down: usize) -> bool {
        let Some(budget) = &self.budget else { return false };
        let allows_one_more = |down: usize| match self.in_pods(&budget["minAvailable"]) {
            Some(least) => self.replicas - down > least,
            None => Some(down) < self.in_pods(&budget["maxUnavailable"]),
        };
        allows_one_more(0) && !allows_one_more(down)
    }
}
