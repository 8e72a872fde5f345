//! What is true after any history. The oracle knows the manual and the events, and nothing of the plan.

use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*};

use super::world::{BROKEN, Event, Plugin, Revision, Swap, World, faults_on};

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        4 => (0..=BROKEN).prop_map(Event::Write),
        1 => Just(Event::RemoveFile),
        1 => (0..2u64).prop_map(Event::Settings),
        1 => any::<bool>().prop_map(Event::SkipGate),
        1 => (0..3).prop_map(Event::Candidate),
        14 => (0..2u8, 0..3u8).prop_map(|(subject, request)| Event::Ask { subject, request }),
        1 => Just(Event::Restart),
        1 => prop_oneof![Just(1), Just(599), Just(600)].prop_map(Event::Wait),
    ]
}

/// Why the spec's revision may not serve.
#[derive(Clone, Copy, PartialEq)]
enum Bar {
    Gate,
    Probation,
}

#[derive(Default)]
struct Oracle {
    /// The bytes that the file last held, and whether it is there now.
    plugin: Option<Plugin>,
    has_file: bool,
    settings: u64,
    skips_gate: bool,
    serving: Option<Revision>,
    previous: Option<Revision>,
    seconds_serving: i64,
    requests: BTreeMap<u8, u8>,
    /// For each subject, the requests that the serving revision faulted on.
    faulted: BTreeMap<u8, Vec<u8>>,
    bar: Option<Bar>,
}

impl Oracle {
    fn wanted(&self) -> Option<Revision> {
        Some((self.plugin?, self.settings))
    }

    fn see(&mut self, event: Event) {
        let before = (self.wanted(), self.skips_gate);
        match event {
            Event::Write(plugin) => (self.plugin, self.has_file) = (Some(plugin), true),
            Event::RemoveFile => self.has_file = false,
            Event::Settings(number) => self.settings = number,
            Event::SkipGate(skips) => self.skips_gate = skips,
            Event::Candidate(_) => {}
            Event::Wait(seconds) => self.seconds_serving += seconds,
            Event::Restart => (self.requests, self.faulted) = Default::default(),
            Event::Ask { subject, request } => {
                let Some((plugin, _)) = self.serving else { return };
                let is_new = self.requests.insert(subject, request) != Some(request);
                if is_new && self.bar == Some(Bar::Gate) {
                    self.bar = None;
                }
                if faults_on(plugin, request) {
                    self.faulted.entry(subject).or_default().push(request);
                }
            }
        }
        if before != (self.wanted(), self.skips_gate) {
            self.bar = None;
        }
    }

    fn should_roll_back(&self) -> bool {
        let Some((previous, _)) = self.previous else { return false };
        let own = self.faulted.values().filter(|all| !faults_on(previous, all[all.len() - 1]));
        self.seconds_serving < 600 && own.map(Vec::len).sum::<usize>() >= 3
    }

    fn would_do_worse(&self, new: Plugin) -> bool {
        let Some((old, _)) = self.serving else { return false };
        self.requests.values().any(|request| faults_on(new, *request) && !faults_on(old, *request))
    }

    fn check(&mut self, swap: Swap) {
        match swap {
            Swap::Admitted(new) => {
                assert!(self.has_file && Some(new) == self.wanted(), "nobody asked for it");
                assert_ne!(new.0, BROKEN, "it does not load");
                assert!(self.bar.is_none(), "it was rejected, and nothing has changed");
                assert!(self.skips_gate || !self.would_do_worse(new.0), "it got past the gate");
                self.previous = self.serving.replace(new);
            }
            Swap::RolledBack(old) => {
                assert!(self.should_roll_back(), "it was rolled back without cause");
                assert_eq!(Some(old), self.previous.take());
                if self.serving == self.wanted() {
                    self.bar = Some(Bar::Probation);
                } else {
                    // The gate's objection was made beside a revision that no longer serves.
                    self.bar = None;
                }
                self.serving = Some(old);
            }
        }
        self.seconds_serving = 0;
        self.faulted.clear();
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(200))]

    #[test]
    fn no_history_lets_a_rejected_revision_serve_or_unloads_the_last_good_one(
        events in vec(event(), 0..60),
    ) {
        let (mut world, mut oracle) = (World::new(), Oracle::default());
        for event in events {
            oracle.see(event);
            for swap in world.apply(event) {
                oracle.check(swap);
            }
            prop_assert_eq!(world.serving(), oracle.serving);
            prop_assert!(!oracle.should_roll_back(), "it outlasted its probation");
            if world.reason() == "GateFailed" {
                oracle.bar = Some(Bar::Gate);
            }
            if world.reason() == "Active" {
                prop_assert_eq!(oracle.serving, oracle.wanted());
            }
        }

        // None of that stops a plugin that never faults, once the user asks for it anew.
        world.apply(Event::Write(0));
        world.apply(Event::Settings(9));
        prop_assert_eq!((world.serving(), world.reason()), (Some((0, 9)), "Active"));
    }

    #[test]
    fn a_second_pass_and_a_restart_write_nothing(events in vec(event(), 0..40)) {
        let mut world = World::after(&events);
        let before = (world.serving(), world.writes);
        for event in [Event::Wait(1), Event::Restart] {
            prop_assert_eq!(world.apply(event), Vec::new());
            prop_assert_eq!((world.serving(), world.writes), before);
        }
    }
}
