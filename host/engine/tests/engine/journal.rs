use std::{fs, path::Path, sync::mpsc};

use serde_json::{Value, from_value, json};
use trimtab_decision::{DecisionKind, Json};
use trimtab_engine::{
    Digest,
    journal::{self, Damage, Journal, Record},
};

/// Version 1 of the format, which every later release must read.
const VERSION_1: &str = r#"{"version":1,"time":"2026-01-10T14:00:00Z","decision":"batch","subject":{"kind":"BatchRollout","namespace":"a","name":"db"},"policy":"p","plugin":"builtin:fixed-steps","digest":"sha256:0","limits":{"memory":67108864,"fuel":null,"timeoutMillis":2000},"request":{"context":{"now":"2026-01-10T14:00:00Z"},"replicas":1},"answer":{"targets":[1],"gate":"proceed","why":{"reason":"A","message":"a"}},"fuel":7,"log":["hello"]}"#;

fn record(second: u32, replicas: usize) -> Record {
    let mut record: Record = serde_json::from_str(VERSION_1).unwrap();
    record.request =
        json!({"context": {"now": format!("2026-01-10T14:00:{second:02}Z")}, "replicas": replicas});
    record
}

fn write(state_dir: &Path, max_bytes: u64, records: impl IntoIterator<Item = Record>) {
    let journal = Journal::start(state_dir.into(), max_bytes, |error| panic!("{error}")).unwrap();
    records.into_iter().for_each(|record| journal.add(|| record));
    journal.close();
}

fn replicas_in(state_dir: &Path) -> (Vec<Value>, Damage) {
    let (mut replicas, mut damage) = Default::default();
    journal::read_folder(state_dir, &mut damage, |record| {
        Vec::push(&mut replicas, record.request["replicas"].clone())
    })
    .unwrap();
    (replicas, damage)
}

#[test]
fn version_1_is_read_whole() {
    assert_eq!(
        json!(serde_json::from_str::<Record>(VERSION_1).unwrap()),
        serde_json::from_str::<Value>(VERSION_1).unwrap()
    );
}

#[test]
fn an_export_reads_the_same_however_a_shell_saved_it() {
    let marked = format!("\u{feff}{VERSION_1}\r\n").repeat(2);
    let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected: Record = serde_json::from_str(VERSION_1).unwrap();
    for bytes in [marked.as_bytes(), &utf16] {
        let (mut records, mut damage) = (Vec::new(), Damage::default());
        journal::read_lines(bytes, &mut damage, |record| records.push(record)).unwrap();
        assert_eq!((records, damage), (vec![expected.clone(); 2], Damage::default()));
    }
}

#[test]
fn repeats_are_left_out_and_a_torn_line_costs_only_itself() {
    let state = tempfile::tempdir().unwrap();
    write(
        state.path(),
        1 << 20,
        [record(0, 1), record(1, 1), record(2, 2), record(3, 1), record(4, 3)],
    );
    let segment = state.path().join("journal/0000000001.jsonl");
    let whole = fs::read(&segment).unwrap();
    fs::write(&segment, [br#"{"version":2}"#, &b"\n"[..], &whole[..whole.len() - 40]].concat())
        .unwrap();

    write(state.path(), 1 << 20, [record(5, 4)]);
    assert_eq!(
        replicas_in(state.path()),
        ([1, 2, 1, 4].map(Value::from).into(), Damage { unreadable: 1, newer: 1 })
    );
}

#[test]
fn the_oldest_records_make_room() {
    let state = tempfile::tempdir().unwrap();
    write(state.path(), 40_000, (0..500).map(|replicas| record(0, replicas)));
    let files = fs::read_dir(state.path().join("journal")).unwrap();
    let size: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    let (kept, _) = replicas_in(state.path());
    assert!((30_000..=40_000).contains(&size), "{size}");
    assert_eq!(kept, (500 - kept.len()..500).map(Value::from).collect::<Vec<_>>());
}

/// One subject's record, and then 30 for each of ten batches of another, whose pods do not compress.
fn busy_rollout() -> impl Iterator<Item = Record> {
    let mut quiet = record(0, 1);
    quiet.subject.name = "quiet".into();
    let progress = (0..300_u32).map(|step| {
        let mut record = record(0, 500);
        let noise = (0..20).map(|pod| Digest::of(&[step, pod].map(u32::to_le_bytes).concat()));
        record.request["pods"] = noise.map(|digest| digest.to_string()).collect();
        record.request["released"] = (step / 30).into();
        record.fuel = step.into();
        record
    });
    [quiet].into_iter().chain(progress)
}

#[test]
fn a_busy_rollout_pushes_out_neither_its_own_releases_nor_another_subject() {
    let state = tempfile::tempdir().unwrap();
    write(state.path(), 200_000, busy_rollout());
    let (mut kept, mut damage) = (Vec::new(), Damage::default());
    journal::read_folder(state.path(), &mut damage, |record| kept.push(record)).unwrap();
    assert_eq!((kept[0].subject.name.as_str(), damage), ("quiet", Damage::default()));
    let steps: Vec<_> = kept[1..].iter().map(|record| record.fuel).collect();
    assert!(steps.is_sorted() && steps.len() < 150, "{steps:?}");
    let last_of_each_batch = (0..10).map(|batch| batch * 30 + 29);
    assert!(last_of_each_batch.chain(250..300).all(|step| steps.contains(&step)), "{steps:?}");

    let files = fs::read_dir(state.path().join("journal")).unwrap();
    let size: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(size <= 200_000, "{size}");
}

#[test]
fn thinning_keeps_each_reason_for_which_a_rollup_was_degraded() {
    let degraded = |(number, reason): (usize, &str)| {
        let mut record = Record { decision: DecisionKind::Conditions, ..record(0, 1) };
        record.subject.name = "rollup".into();
        record.request["sources"] = json!([number]);
        let condition = json!({"type": "Degraded", "status": "True", "reason": reason, "message": number.to_string()});
        record.answer = Some(json!({"conditions": [condition], "why": {"reason": "FirstFailing"}}));
        record
    };
    let state = tempfile::tempdir().unwrap();
    let incident = ["DiskFull", "DiskFull", "QuorumLost"].into_iter().enumerate().map(degraded);
    write(state.path(), 200_000, incident.chain(busy_rollout()));
    let mut kept = Vec::new();
    journal::read_folder(state.path(), &mut Damage::default(), |record| {
        kept.extend(record.request["sources"][0].as_u64());
    })
    .unwrap();
    assert_eq!(kept, [1, 2]);
}

#[test]
fn a_file_in_both_forms_is_read_once_and_a_damaged_one_costs_only_itself() {
    let state = tempfile::tempdir().unwrap();
    write(state.path(), 200_000, busy_rollout());
    let (before, _) = replicas_in(state.path());
    let first = state.path().join("journal/0000000001.jsonl.gz");
    let compressed = fs::read(&first).unwrap();

    let mut alone = Vec::new();
    journal::read_file(&first, &mut Damage::default(), |it| alone.push(it.subject.name)).unwrap();
    assert_eq!(alone, ["quiet", "db"]);

    // A host was killed just before it deleted the plain file.
    let plain = state.path().join("journal/0000000001.jsonl");
    fs::write(&plain, VERSION_1).unwrap();
    let (once, damage) = replicas_in(state.path());
    assert_eq!((once.len(), damage), (before.len() - 1, Damage::default()));

    fs::remove_file(plain).unwrap();
    fs::write(&first, &compressed[..5]).unwrap();
    let (rest, damage) = replicas_in(state.path());
    assert_eq!((rest.len(), damage.unreadable), (before.len() - 2, 1));
}

#[test]
fn a_disk_that_refuses_is_reported_once() {
    let (not_a_folder, (sender, troubles)) =
        (tempfile::NamedTempFile::new().unwrap(), mpsc::channel());
    let journal = Journal::start(not_a_folder.path().into(), 1 << 20, move |error| {
        sender.send(error).unwrap()
    })
    .unwrap();
    (0..5000).for_each(|replicas| journal.add(move || record(0, replicas)));
    journal.close();
    assert_eq!(troubles.iter().count(), 1);
}

#[test]
fn a_writer_that_is_behind_holds_16_mib_and_counts_what_it_drops() {
    let (state, (dropped, drops)) = (tempfile::tempdir().unwrap(), mpsc::channel());
    let (trouble, count) = (|error| panic!("{error}"), move || dropped.send(()).unwrap());
    let journal = Journal::start_counting(state.path().into(), 1 << 20, trouble, count).unwrap();
    let (resume, stalled) = mpsc::channel::<()>();
    journal.add_sized(1 << 20, move || {
        let _ = stalled.recv();
        record(0, 0)
    });
    for replicas in 1..100 {
        journal.add_sized(1 << 20, move || record(0, replicas));
    }
    drop(resume);
    journal.close();
    assert_eq!((replicas_in(state.path()).0.len(), drops.iter().count()), (16, 84));
}

#[test]
fn records_that_the_disk_refuses_count_as_dropped() {
    let (not_a_folder, (dropped, drops)) =
        (tempfile::NamedTempFile::new().unwrap(), mpsc::channel());
    let count = move || dropped.send(()).unwrap();
    let journal =
        Journal::start_counting(not_a_folder.path().into(), 1 << 20, drop, count).unwrap();
    (0..3).for_each(|replicas| journal.add(move || record(0, replicas)));
    journal.close();
    assert_eq!(drops.iter().count(), 3);
}

#[test]
fn a_record_that_is_too_large_or_cannot_be_made_is_counted_and_costs_only_itself() {
    let (state, (dropped, drops)) = (tempfile::tempdir().unwrap(), mpsc::channel());
    let count = move || dropped.send(()).unwrap();
    let journal = Journal::start_counting(state.path().into(), 1 << 20, drop, count).unwrap();
    journal.add(|| Record { log: vec!["x".repeat(1 << 20)], ..record(0, 1) });
    journal.add(|| Record { request: json!(Json::from("{".to_owned())), ..record(0, 2) });
    journal.add(|| record(0, 3));
    let repeat = record(1, 3);
    journal.add(|| repeat);
    journal.close();
    assert_eq!((replicas_in(state.path()).0, drops.iter().count()), (vec![json!(3)], 2));
}

#[test]
fn wording_and_order_are_no_change_but_a_time_to_ask_again_is() {
    let answering = |answer| Record {
        decision: DecisionKind::Conditions,
        answer: from_value(answer).unwrap(),
        ..record(0, 1)
    };
    let condition = |type_, reason| json!({"type": type_, "status": "True", "reason": reason});
    let old = answering(
        json!({"conditions": [condition("A", "One"), condition("B", "One")], "why": {"reason": "One"}}),
    );
    let reworded = json!({"conditions": [condition("B", "Two"), condition("A", "Two")], "why": {"message": "two"}});
    assert!(old.agrees_with(&answering(reworded.clone())));
    let mut timed = reworded;
    timed["why"]["recheckAt"] = "2026-01-10T15:00:00Z".into();
    assert!(!old.agrees_with(&answering(timed)));
}

#[test]
fn samples_that_change_no_answer_are_left_out_and_each_guard_is_compared_with_itself() {
    let sampled = |guard: &str, second: u32, gate: &str| {
        let mut record = record(second, 1);
        record.author.policy = Some(guard.into());
        let context = &mut record.request["context"];
        context["extra"] = json!({"mode": "Guard", "metrics": r#"["errors"]"#});
        context["references"] = json!({"errors": {"series": [{"value": second}]}});
        let why = json!({"message": second.to_string(), "recheckAt": format!("2026-01-10T14:01:{second:02}Z")});
        record.answer = Some(json!({"targets": [1], "gate": gate, "why": why}));
        record
    };
    let state = tempfile::tempdir().unwrap();
    let decisions = (0..50).flat_map(|second| {
        let gate = if second < 30 { "proceed" } else { "abort" };
        [record(second, 1), sampled("a", second, "wait"), sampled("b", second, gate)]
    });
    write(state.path(), 1 << 20, decisions);

    let mut kept = Vec::new();
    journal::read_folder(state.path(), &mut Damage::default(), |record| {
        let value = &record.request["context"]["references"]["errors"]["series"][0]["value"];
        kept.push(json!([record.author.policy, value]));
    })
    .unwrap();
    assert_eq!(json!(kept), json!([["p", null], ["a", 0], ["b", 0], ["b", 30]]));
}

#[test]
fn writes_to_a_selector_s_objects_are_left_out_until_the_answer_changes() {
    let listing = |second: u32| {
        let mut record = record(second, 1);
        record.request["context"]["references"] = json!({"all": [{"version": second}]});
        record.answer =
            Some(json!({"targets": [1], "gate": if second < 9 { "wait" } else { "proceed" }}));
        record
    };
    let state = tempfile::tempdir().unwrap();
    write(state.path(), 1 << 20, (0..20).map(listing));

    let mut kept = Vec::new();
    journal::read_folder(state.path(), &mut Damage::default(), |record| {
        kept.push(record.request["context"]["references"]["all"][0]["version"].clone());
    })
    .unwrap();
    assert_eq!(kept, [0, 9]);
}

proptest::proptest! {
    #[test]
    fn a_sample_s_value_is_read_back_to_the_last_bit(value in proptest::num::f64::NORMAL) {
        let shown = Json::from(json!({"value": value}));
        let line = serde_json::to_string(&shown).unwrap();
        proptest::prop_assert_eq!(serde_json::from_str::<Json>(&line).unwrap(), shown);
    }
}
