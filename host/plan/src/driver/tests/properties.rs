//! The guarantees of removal and pruning, for any history of edits, faults and other writers.
//!
//! The oracle judges by what the test itself did and by what is in the cluster. It never reads the
//! inventory, and calls nothing of the plans.

use std::collections::BTreeSet;

use proptest::{collection::vec, option, prelude::*, sample};

use super::world::{Usage, World, Write, api_error};

const DATA: [&str; 4] =
    ["Namespace/n", "CustomResourceDefinition/c", "PersistentVolume/v", "PersistentVolumeClaim/c"];
const WORKLOADS: [&str; 3] = ["DaemonSet/node", "DaemonSet/other", "Deployment/controller"];
const OTHERS: [&str; 7] = [
    "CSIDriver/a",
    "CSIDriver/b",
    "ServiceAccount/main",
    "ClusterRole/main",
    "ClusterRoleBinding/main",
    "ConfigMap/c",
    "Plugin/p",
];

#[derive(Clone, Debug)]
enum Event {
    /// A pass that installs these objects, or with None removes the driver.
    Pass {
        manifests: Option<Vec<&'static str>>,
        killed_after: Option<usize>,
    },
    Usage(Usage),
    PodsStart(bool),
    Consent(Vec<&'static str>),
    Refuse(Option<&'static str>),
    CreateForeign(&'static str),
    DeleteByHand(&'static str),
    Share(&'static str),
}

fn all_ids() -> Vec<&'static str> {
    [&DATA[..], &WORKLOADS, &OTHERS].concat()
}

fn some_ids() -> impl Strategy<Value = Vec<&'static str>> {
    sample::subsequence(all_ids(), 0..=all_ids().len())
}

fn usage() -> impl Strategy<Value = Usage> {
    sample::select(vec![Usage::Unused, Usage::InUse, Usage::Unknown])
}

fn event() -> impl Strategy<Value = Event> {
    let id = || sample::select(all_ids());
    let pass = (option::weighted(0.8, some_ids()), option::weighted(0.2, 1..5_usize));
    prop_oneof![
        5 => pass.prop_map(|(manifests, killed_after)| Event::Pass { manifests, killed_after }),
        1 => usage().prop_map(Event::Usage),
        1 => any::<bool>().prop_map(Event::PodsStart),
        1 => some_ids().prop_map(Event::Consent),
        1 => option::of(id()).prop_map(Event::Refuse),
        2 => id().prop_map(Event::CreateForeign),
        1 => id().prop_map(Event::DeleteByHand),
        1 => id().prop_map(Event::Share),
    ]
}

/// A [`World`], and what the test has done to it.
struct History {
    world: World,
    /// The objects that exist and that someone else made.
    foreign: BTreeSet<&'static str>,
    shared: BTreeSet<&'static str>,
    consent: Vec<&'static str>,
}

impl History {
    /// Begins with everything installed.
    fn play(usage: Usage, events: Vec<Event>) -> Self {
        let mut history = Self {
            world: World::with_installed(&all_ids()),
            foreign: BTreeSet::new(),
            shared: BTreeSet::new(),
            consent: Vec::new(),
        };
        history.world.usage = usage;
        events.into_iter().for_each(|event| history.take(event));
        history
    }

    fn take(&mut self, event: Event) {
        let world = &mut self.world;
        match event {
            Event::Pass { manifests, killed_after } => {
                world.killed_after = killed_after;
                self.pass(manifests.as_deref());
                self.world.killed_after = None;
            }
            Event::Usage(usage) => world.usage = usage,
            Event::PodsStart(start) => world.pods_start = start,
            Event::Consent(ids) => {
                world.consent(&ids);
                self.consent = ids;
            }
            Event::Refuse(id) => world.refused = id.map(|id| (id.into(), api_error(500, "away"))),
            Event::CreateForeign(id) => {
                world.create_foreign(id);
                self.foreign.insert(id);
            }
            Event::DeleteByHand(id) => {
                world.objects.remove(id);
                self.foreign.remove(id);
            }
            Event::Share(id) => {
                world.share(id);
                let theirs = world.others.last().unwrap().status.as_ref().unwrap();
                if !theirs.related_objects.is_empty() {
                    self.shared.insert(id);
                }
            }
        }
    }

    /// Runs one pass, and asserts the guarantees of each of its writes.
    fn pass(&mut self, manifests: Option<&[&str]>) {
        match manifests {
            Some(ids) => self.world.install(ids),
            None => self.world.remove(),
        };
        for write in &self.world.writes {
            match write {
                Write::Applied(id) | Write::Patched(id) => {
                    assert!(manifests.is_some_and(|ids| ids.contains(&id.as_str())));
                    let is_foreign = self.foreign.contains(id.as_str());
                    assert!(!(is_foreign && id.starts_with("CSIDriver")), "{id} is taken over");
                }
                Write::Deleted(id) => self.check_delete(id, manifests),
            }
        }
    }

    fn check_delete(&self, id: &str, manifests: Option<&[&str]>) {
        assert!(!DATA.contains(&id), "{id} holds data");
        assert!(!self.foreign.contains(id), "{id} is someone else's");
        assert!(!self.shared.contains(id), "{id} is shared");
        assert!(manifests.is_none_or(|ids| !ids.contains(&id)), "{id} is in the manifests");
        if self.world.usage == Usage::Unused {
            return;
        }

        let manifests = manifests.expect("a driver that may be in use is being removed");
        let has = |prefix: &str| manifests.iter().any(|id| id.starts_with(prefix));
        let has_workload = has("DaemonSet") || has("Deployment");
        assert_ne!(id, "CSIDriver/a", "volumes name it");
        assert!(!id.starts_with("DaemonSet") || has("DaemonSet"), "{id} is the last DaemonSet");
        assert!(!id.starts_with("Deployment") || has_workload, "{id} is the last workload");
        if self.consent.contains(&id) {
            return;
        }
        let is_needed = match id {
            "CSIDriver/b" => true,
            "ServiceAccount/main" | "ClusterRoleBinding/main" => has_workload,
            "ClusterRole/main" => has("ClusterRoleBinding"),
            _ if WORKLOADS.contains(&id) => !manifests.iter().any(|new| self.is_available(new)),
            _ => false,
        };
        assert!(!is_needed, "{id} is needed");
    }

    fn is_available(&self, id: &str) -> bool {
        WORKLOADS.contains(&id) && self.world.objects[id].data["status"]["numberAvailable"] == 1
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    /// [`History::pass`] asserts the guarantees. Afterwards an unused driver's removal must be whole.
    #[test]
    fn only_what_is_ours_and_not_needed_is_ever_deleted(
        usage in usage(),
        events in vec(event(), 0..10),
    ) {
        let mut history = History::play(usage, events);
        (history.world.usage, history.world.refused) = (Usage::Unused, None);
        history.pass(None);
        prop_assert!(history.world.inventory().is_empty());
        for id in history.world.objects.keys().map(String::as_str) {
            let is_spared = history.foreign.contains(id) || history.shared.contains(id);
            prop_assert!(DATA.contains(&id) || is_spared, "{id} is left behind");
        }
    }

    #[test]
    fn a_second_pass_writes_nothing(
        usage in usage(),
        events in vec(event(), 0..5),
        manifests in option::weighted(0.8, some_ids()),
    ) {
        let mut history = History::play(usage, events);
        history.pass(manifests.as_deref());
        // A binding is written once more after an account that it had to keep has gone.
        history.pass(manifests.as_deref());
        let binding = Write::Applied("ClusterRoleBinding/main".into());
        prop_assert!(history.world.writes.iter().all(|write| *write == binding));

        let settled = history.world.status();
        history.pass(manifests.as_deref());
        prop_assert_eq!(&history.world.writes, &[]);
        prop_assert_eq!(history.world.status(), settled);
    }

    #[test]
    fn a_first_install_that_is_killed_at_any_write_leaves_nothing_behind_its_removal(
        manifests in some_ids(),
        killed_after in 1..15_usize,
    ) {
        let mut world = World::new();
        world.killed_after = Some(killed_after);
        world.install(&manifests);
        world.killed_after = None;
        world.remove();
        prop_assert!(world.objects.keys().all(|id| DATA.contains(&id.as_str())));
    }
}
