//! Short histories of one policy, each with the revision that serves at its end.

use super::world::{
    BROKEN,
    Event::{self, *},
    Plugin, World,
};

const GOOD: Plugin = 0;
/// It faults on the request 0, which is the one in [`ASK`].
const STRICT: Plugin = 1;
/// It faults on the requests 0 and 1.
const STRICTER: Plugin = 3;
const ASK: Event = Ask { subject: 0, request: 0 };

/// Each row has what happens after `start`, the plugin that then serves, and the reason of Ready.
fn check(start: &[Event], rows: &[(&[Event], Plugin, &str)]) {
    for (events, plugin, reason) in rows {
        let world = World::after(&[start, events].concat());
        let serving = world.serving().map(|(plugin, _)| plugin);
        assert_eq!((serving, world.reason()), (Some(*plugin), *reason), "{events:?}");
    }
}

#[test]
fn the_last_good_revision_serves_while_the_spec_s_does_not_load() {
    check(
        &[Write(GOOD)],
        &[
            (&[], GOOD, "Active"),
            (&[Write(BROKEN)], GOOD, "InvalidPlugin"),
            (&[Write(BROKEN), Restart], GOOD, "InvalidPlugin"),
            (&[RemoveFile, Settings(1), Restart], GOOD, "PluginUnavailable"),
            (&[Write(BROKEN), Restart, Write(STRICT)], STRICT, "Active"),
        ],
    );
    let never_loaded = World::after(&[Write(BROKEN)]);
    assert_eq!((never_loaded.serving(), never_loaded.reason()), (None, "InvalidPlugin"));
}

#[test]
fn what_the_gate_rejected_is_tried_again_only_after_a_change() {
    check(
        &[Write(GOOD), ASK, Write(STRICT)],
        &[
            (&[], GOOD, "GateFailed"),
            // A new host has no request to replay, so only the status keeps the revision out.
            (&[Restart], GOOD, "GateFailed"),
            (&[Restart, Candidate(10)], GOOD, "GateFailed"),
            (&[Restart, RemoveFile, Write(STRICT)], GOOD, "GateFailed"),
            (&[Restart, Ask { subject: 1, request: 1 }], GOOD, "GateFailed"),
            (&[Restart, ASK], GOOD, "GateFailed"),
            (&[Settings(1)], GOOD, "GateFailed"),
            (&[Ask { subject: 0, request: 1 }], STRICT, "Active"),
            (&[SkipGate(true)], STRICT, "Active"),
            (&[Write(GOOD)], GOOD, "Active"),
        ],
    );
    // The active revision does no better on that request.
    check(&[Write(STRICT), ASK], &[(&[Write(STRICTER)], STRICTER, "Active")]);
}

#[test]
fn three_faults_of_its_own_roll_a_new_revision_back() {
    let other = |subject| Ask { subject, request: 0 };
    check(
        &[Write(GOOD), Write(STRICT)],
        &[
            (&[ASK, ASK], STRICT, "Active"),
            (&[ASK, ASK, ASK], GOOD, "RolledBack"),
            (&[ASK, other(1), other(2)], GOOD, "RolledBack"),
            (&[Wait(599), Restart, ASK, ASK, ASK], GOOD, "RolledBack"),
            (&[Wait(600), Restart, ASK, ASK, ASK], STRICT, "Active"),
            (&[Settings(1), ASK, ASK, ASK], STRICT, "Active"),
            (&[RemoveFile, Settings(1), ASK, ASK, ASK], GOOD, "PluginUnavailable"),
        ],
    );
    // There is nothing to go back to.
    check(&[Write(STRICT)], &[(&[ASK, ASK, ASK], STRICT, "Active")]);
}

#[test]
fn what_was_rolled_back_stays_out_until_the_spec_or_the_bytes_change() {
    let start = [Write(GOOD), Write(STRICT), ASK, ASK, ASK];
    assert_eq!(World::after(&start).status.previous, None);
    check(
        &start,
        &[
            (&[Restart], GOOD, "RolledBack"),
            (&[Ask { subject: 0, request: 1 }], GOOD, "RolledBack"),
            (&[Restart, Candidate(10), Wait(100_000)], GOOD, "RolledBack"),
            (&[Restart, RemoveFile, Write(STRICT)], GOOD, "RolledBack"),
            (&[Restart, Settings(1)], STRICT, "Active"),
            (&[Restart, Write(STRICTER)], STRICTER, "Active"),
        ],
    );
}
