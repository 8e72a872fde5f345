//! The promises about pruning, for any history of edits, replaced objects, upgrades and refusals.

use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::{select, subsequence},
};

use super::{
    oracle::{self, NEVER_DELETED},
    world::{OBJECTS, Pod, Request, World},
};

/// Odd ways to list an object. [`super::world::related`] explains them.
const ODD_NAMES: [&str; 7] = [
    "settings@secret",
    "settings@stray",
    "settings@nameless",
    "settings@unserved",
    "role@secret",
    "role@stray",
    "claim@secret",
];
const REQUESTS: [Request; 8] = [
    Request::Discovery,
    Request::Uid,
    Request::Policy,
    Request::Sources,
    Request::Bindings,
    Request::Pods,
    Request::Owners,
    Request::Delete,
];

#[derive(Clone, Debug)]
enum Event {
    Pass,
    List(Vec<&'static str>),
    UnsetList,
    Prune(bool),
    SpecVersion(Option<&'static str>),
    OtherLists(Vec<&'static str>),
    OtherUnsetsList,
    Replace(&'static str),
    Remove(&'static str),
    Finalizer(&'static str, bool),
    Merged { is_ready: bool, version: &'static str },
    Web { has_old_pod: bool, version: &'static str },
    PolicyStands(bool),
    Pod(Option<Pod>),
    Refuse(Option<Request>),
}

fn all_names() -> Vec<&'static str> {
    OBJECTS.iter().map(|row| row.0).chain(ODD_NAMES).collect()
}

fn event() -> impl Strategy<Value = Event> {
    // A list may have a name twice.
    let list = || vec(select(all_names()), 0..4);
    let object = || select(OBJECTS.map(|row| row.0).to_vec());
    let version = || select(vec!["1", "2"]);
    let pod = (select(vec!["account", "bound"]), any::<bool>())
        .prop_map(|(account, is_stopping)| Pod { account, is_stopping });
    let edit = prop_oneof![
        6 => list().prop_map(Event::List),
        1 => Just(Event::UnsetList),
        1 => any::<bool>().prop_map(Event::Prune),
        2 => option::of(version()).prop_map(Event::SpecVersion),
        3 => list().prop_map(Event::OtherLists),
        1 => Just(Event::OtherUnsetsList),
    ];
    let change = prop_oneof![
        object().prop_map(Event::Replace),
        object().prop_map(Event::Remove),
        (select(vec!["agent", "gateway", "routes"]), any::<bool>())
            .prop_map(|(name, present)| Event::Finalizer(name, present)),
        (any::<bool>(), version())
            .prop_map(|(is_ready, version)| Event::Merged { is_ready, version }),
        (any::<bool>(), version())
            .prop_map(|(has_old_pod, version)| Event::Web { has_old_pod, version }),
        any::<bool>().prop_map(Event::PolicyStands),
        option::weighted(0.8, pod).prop_map(Event::Pod),
        option::of(select(REQUESTS.to_vec())).prop_map(Event::Refuse),
    ];
    prop_oneof![Just(Event::Pass), edit, change]
}

/// The first list, and what happens once it is recorded.
fn history() -> impl Strategy<Value = (Vec<&'static str>, Vec<Event>)> {
    (subsequence(all_names(), 4..14).prop_shuffle(), vec(event(), 4..24))
}

fn after(first_list: &[&str], events: &[Event]) -> World {
    let mut world = World::listing(first_list);
    for event in events {
        match event.clone() {
            Event::Pass => {
                world.pass();
            }
            Event::List(names) => world.list(&names),
            Event::UnsetList => world.ours.spec.related_objects = None,
            Event::Prune(prune) => world.ours.spec.prune = prune,
            Event::SpecVersion(version) => {
                world.ours.spec.version = version.map(Into::into);
                world.ours.metadata.generation = world.ours.metadata.generation.map(|old| old + 1);
            }
            Event::OtherLists(names) => world.other_lists(&names),
            Event::OtherUnsetsList => world.other.spec.related_objects = None,
            Event::Replace(name) => world.create(name),
            Event::Remove(name) => {
                world.objects.remove(name);
            }
            Event::Finalizer(name, present) => world.set_finalizer(name, present),
            Event::Merged { is_ready, version } => world.merge(is_ready, version),
            Event::Web { has_old_pod, version } => {
                world.web_has_old_pod = has_old_pod;
                world.web_version = version;
            }
            Event::PolicyStands(stands) => world.policy_stands = stands,
            Event::Pod(pod) => world.pod = pod,
            Event::Refuse(request) => world.refused = request,
        }
    }
    world
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(300))]

    /// The oracle looks at each write of the history. Then, that no rule keeps an object for ever.
    #[test]
    fn no_history_deletes_what_must_stay_and_the_rest_then_goes((first_list, events) in history()) {
        let mut world = after(&first_list, &events);
        world.ours.spec.prune = true;
        world.ours.spec.version = Some("1".into());
        world.list(&[]);
        world.other_lists(&[]);
        world.merge(true, "1");
        world.web_version = "1";
        world.web_has_old_pod = false;
        world.policy_stands = true;
        world.pod = None;
        world.refused = None;
        for object in world.objects.values_mut() {
            object.has_finalizer = false;
        }
        let mut expected = world.objects.clone();
        for entry in oracle::left_the_list(&world) {
            let name = entry.object.name.as_str();
            if oracle::exists(&world, entry) && !NEVER_DELETED.contains(&name) {
                expected.remove(name);
            }
        }

        // Workloads go in the first pass, and their permissions in the second.
        world.pass();
        prop_assert!(!world.pass().asks_for_retry);
        prop_assert_eq!(&world.objects, &expected);
        prop_assert!(world.status().related_objects.is_empty());
        prop_assert_eq!(world.pruned(), "NothingToPrune: ");
    }

    /// A delete is repeated only if it was refused, or if it has not been seen to finish.
    #[test]
    fn once_it_has_settled_a_further_pass_writes_nothing((first_list, events) in history()) {
        let mut world = after(&first_list, &events);
        for _ in 0..3 {
            world.pass();
        }
        let (status, objects) = (world.status().clone(), world.objects.clone());
        let pass = world.pass();
        prop_assert_eq!(world.status(), &status);
        prop_assert_eq!(&world.objects, &objects);
        if world.refused.is_none() {
            prop_assert_eq!(pass.events, []);
            for delete in pass.deletes {
                prop_assert!(objects[&delete.target.name].has_finalizer);
            }
        }
    }
}
