//! Hooks: when a Job is made, what it is made of, and what its end does to the revision.

use kube_core::DynamicObject;
use serde_json::{Value, from_value, json};
use trimtab_api::{
    Reason,
    rollout::{ABORT, HOLD, HOOK_FOR, HookPoint, HookState, RETRY, SKIP_HOOKS},
};
use trimtab_decision::{Timestamp, batch::Gate};

use super::scene::{NOW, Scene, budgets};
use crate::{
    Cause,
    effect::Change,
    rollout::{
        jobs::{self, JobReading},
        plan::missing,
        pods::Pod,
    },
};

const TARGETS: [u32; 2] = [2, 4];

pub fn cron_job(meant_for: &str) -> DynamicObject {
    let env = json!([{"name": "TRIMTAB_PODS", "value": "by hand"}, {"name": "OWN", "value": "1"}]);
    let pod = json!({"initContainers": [{"name": "first"}], "containers": [{"name": "main", "env": env}]});
    let spec = json!({"ttlSecondsAfterFinished": 0, "suspend": true, "newField": 1, "template": {"spec": pod}});
    let template = json!({"metadata": {"labels": {"team": "db"}}, "spec": spec});
    let metadata = json!({"name": "drain", "annotations": {HOOK_FOR: meant_for}});
    from_value(json!({"metadata": metadata, "spec": {"jobTemplate": template}})).unwrap()
}

/// One of the rollout's Jobs, with this condition unless it is empty.
pub fn job(condition: &str) -> DynamicObject {
    let owner = json!({"apiVersion": "", "kind": "", "name": "db", "uid": "rollout"});
    let conditions =
        json!([{"type": condition, "status": "True", "reason": "Why", "message": "Because."}]);
    let metadata = json!({"name": "job", "ownerReferences": [owner]});
    from_value(json!({"metadata": metadata, "status": {"conditions": conditions}})).unwrap()
}

fn hooked() -> Scene {
    let hooks = json!({"beforeBatch": {"cronJob": "drain"}, "afterBatch": {"cronJob": "test"}});
    Scene::new("oooo", json!({"numBatches": 2, "hooks": hooks}), 0, 0)
}

impl Scene {
    /// Plans with this reading of the hook's Job, and returns the Job that the plan creates.
    fn reading(&mut self, reading: JobReading, now: i64) -> Option<Value> {
        self.readings.job = Some(reading);
        let plan = self.proceed(&TARGETS, now);
        self.readings.job = None;
        match plan.job?.change {
            Change::Create { object, .. } => Some(object),
            other => panic!("{other:?}"),
        }
    }

    /// Takes the two passes that start the next hook.
    fn start_hook(&mut self) -> Value {
        assert!(self.proceed(&TARGETS, NOW).job.is_none(), "its name is not stored yet");
        self.reading(JobReading::Absent(Ok(cron_job("cache, db"))), NOW).unwrap()
    }

    fn end_hook(&mut self, condition: &str) {
        assert_eq!(self.reading(JobReading::Found(job(condition)), NOW), None);
    }

    fn job_name(&self) -> String {
        self.status().hook.as_ref().unwrap().job.clone()
    }
}

fn variable<'a>(job: &'a Value, name: &str) -> &'a Value {
    let env = job["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
    &env.iter().find(|entry| entry["name"] == name).unwrap()["value"]
}

#[test]
fn each_batch_lies_between_its_two_hooks() {
    let mut scene = hooked();
    for (batch, pods, names) in [(0, "oonn", "db-3 db-2"), (1, "nnnn", "db-1 db-0")] {
        let before = scene.start_hook();
        scene.end_hook("SuccessCriteriaMet");
        assert_eq!((scene.says().0, scene.status().released), ("RunningHook", 2 * batch));
        scene.end_hook("Complete");
        assert_eq!(scene.status().released, 2 * batch + 2);
        assert_eq!(scene.proceed(&TARGETS, NOW).status.hook, None);

        scene.pods = pods.into();
        let after = scene.start_hook();
        for (job, hook) in [(&before, "beforeBatch"), (&after, "afterBatch")] {
            assert_eq!(variable(job, "TRIMTAB_HOOK"), hook);
            assert_eq!(variable(job, "TRIMTAB_PODS"), names);
            assert_eq!(*variable(job, "TRIMTAB_BATCH"), batch.to_string());
        }
        if batch == 1 {
            scene.set["status"]["currentRevision"] = "new".into();
            scene.end_hook("");
            assert_eq!(scene.says().0, "RunningHook");
        }
        scene.end_hook("Complete");
    }
    assert_eq!(scene.says().0, "RolledOut");
}

#[test]
fn a_job_is_its_template_with_our_variables_a_deadline_and_no_ttl() {
    let job = hooked().start_hook();
    assert_eq!(job["metadata"]["labels"], json!({"team": "db", "trimtab.dev/rollout": "rollout"}));
    assert_eq!(job["metadata"]["ownerReferences"][0]["uid"], "rollout");
    let mut spec = job["spec"].as_object().unwrap().clone();
    let pod = spec.remove("template").unwrap()["spec"].take();
    assert_eq!(json!(spec), json!({"activeDeadlineSeconds": 600, "newField": 1}));
    let (ours, all) = (&pod["initContainers"][0]["env"], &pod["containers"][0]["env"]);
    let own = json!({"name": "OWN", "value": "1"});
    assert_eq!(*all.as_array().unwrap(), [ours.as_array().unwrap().clone(), vec![own]].concat());
    assert_eq!(variable(&job, "TRIMTAB_REVISION"), "new");
}

#[test]
fn a_job_without_labels_has_those_of_its_pods_and_its_pods_use_up_no_budget() {
    let (mut scene, mut cron_job) = (hooked(), cron_job("db"));
    let template = &mut cron_job.data["spec"]["jobTemplate"];
    template["metadata"].take();
    template["spec"]["template"]["metadata"] = json!({"labels": {"app": "db"}});
    scene.proceed(&TARGETS, NOW);
    let job = scene.reading(JobReading::Absent(Ok(cron_job)), NOW).unwrap();
    assert_eq!(job["metadata"]["labels"], json!({"app": "db", "trimtab.dev/rollout": "rollout"}));

    for (pod, used_up) in [(job["spec"]["template"].clone(), 0), (json!({}), 1)] {
        let mut pods = scene.observed().pods;
        pods.push(from_value::<Pod>(pod).unwrap().into());
        assert_eq!(budgets(Some(&json!({"maxUnavailable": 1})), &pods, &[]).used_up.len(), used_up);
    }
}

#[test]
fn pods_that_the_hook_has_drained_neither_block_nor_split_their_batch() {
    for budget in [None, Some(json!({"maxUnavailable": 1}))] {
        for (pods, released) in [("oooO", 2), ("ooOo", 2), ("oOOo", 0)] {
            let mut scene = hooked();
            scene.budget = budget.clone();
            scene.start_hook();
            scene.pods = pods.into();
            scene.end_hook("Complete");
            assert_eq!(scene.status().released, released, "{pods}: {:?}", scene.says());
        }
    }
}

#[test]
fn a_hook_that_fails_half_way_names_what_it_left_down_and_can_run_again() {
    let mut scene = hooked();
    scene.start_hook();
    scene.pods = "ooOo".into();
    scene.end_hook("Failed");
    let words = "Nothing undoes what the beforeBatch hook did to db-2 (not ready)";
    assert!(scene.says().1.contains(words), "{:?}", scene.says());
    scene.annotate(RETRY, "new@1");
    assert_eq!(variable(&scene.start_hook(), "TRIMTAB_PODS"), "db-3 db-2");
}

#[test]
fn a_drained_pod_that_a_failed_batch_never_replaced_is_named_too() {
    let mut scene = hooked();
    scene.start_hook();
    scene.pods = "ooOO".into();
    scene.end_hook("Complete");
    scene.pods = "ooON".into();
    scene.annotate(ABORT, "new@1");
    scene.proceed(&TARGETS, NOW);
    assert!(scene.says().1.contains("hook did to db-2 (not ready). "), "{:?}", scene.says());
}

#[test]
fn a_running_job_is_stopped_once_nothing_waits_for_it() {
    type Edit = fn(&mut Scene);
    let changes: [(Edit, bool); 6] = [
        (|scene| scene.annotate(ABORT, "new@1"), true),
        (|scene| scene.annotate(SKIP_HOOKS, "new"), true),
        (|scene| scene.set_revisions("old", "old"), true),
        (|scene| scene.set_revisions("old", "newer"), true),
        (|scene| scene.rollout.spec.paused = true, false),
        (|_| (), false),
    ];
    for (change, is_stopped) in changes {
        for condition in ["", "Failed"] {
            let mut scene = hooked();
            scene.start_hook();
            let mut job = job(condition);
            job.metadata.name = Some(scene.job_name());
            scene.readings.job = Some(JobReading::Found(job));
            let without_set = missing(&scene.rollout, &scene.readings, Timestamp(NOW));
            let stop = without_set.unwanted_job(&scene.rollout, &scene.readings);
            assert_eq!(stop.is_some(), condition.is_empty());

            change(&mut scene);
            let stop = scene.proceed(&TARGETS, NOW).unwanted_job(&scene.rollout, &scene.readings);
            assert_eq!(stop.is_some(), is_stopped && condition.is_empty());
        }
    }
}

#[test]
fn a_job_s_name_is_legal_for_any_rollout() {
    let mut rollout = hooked().rollout;
    rollout.metadata.name = Some(format!("{}.{}", "a".repeat(35), "b".repeat(200)));
    let name = jobs::name(&rollout, "new", HookPoint::BeforeBatch, 1);
    assert!(name.starts_with(&format!("{}-before-", "a".repeat(35))) && name.len() < 56, "{name}");
}

#[test]
fn a_hook_that_cannot_start_holds_the_batch_and_fails_nothing() {
    let forbidden = Cause::new(Reason::Forbidden, "no; the RBAC rule to add is {}");
    for (reading, words) in [
        (
            JobReading::Absent(Ok(cron_job("db2,d"))),
            "lacks the annotation trimtab.dev/hook-for: db",
        ),
        (JobReading::Absent(Err(forbidden.clone())), "rbac.hooks"),
        (JobReading::Unknown(forbidden), "rbac.hooks"),
    ] {
        let mut scene = hooked();
        scene.proceed(&TARGETS, NOW);
        assert_eq!(scene.reading(reading, NOW + 100_000), None);
        assert_eq!((scene.says().0, scene.status().released), ("HookUnavailable", 0));
        assert!(scene.says().1.contains(words), "{:?}", scene.says());
    }
}

#[test]
fn a_job_that_fails_is_late_or_vanishes_fails_the_revision_and_a_retry_makes_another() {
    let mut foreign = job("Complete");
    foreign.metadata.owner_references = None;
    for (reading, seconds, why) in [
        (JobReading::Found(job("Failed")), 0, "failed with Why: Because. The"),
        (JobReading::Found(job("FailureTarget")), 0, "failed with Why"),
        (JobReading::Found(job("Suspended")), 605, "did not end within 600 seconds"),
        (JobReading::Found(foreign), 0, "was not made by this rollout"),
        (JobReading::Absent(Ok(cron_job("db"))), 0, "has gone"),
    ] {
        let mut scene = hooked();
        scene.start_hook();
        let first = scene.job_name();
        assert_eq!(scene.reading(reading, NOW + seconds), None);
        assert_eq!((scene.says().0, scene.status().released), ("HookFailed", 0));
        let start = format!("the Job {first} of the beforeBatch hook {why}");
        assert!(scene.says().1.starts_with(&start), "{:?}", scene.says());

        scene.annotate(RETRY, "new@1");
        scene.start_hook();
        assert_ne!(scene.job_name(), first);
    }
}

#[test]
fn a_job_that_ended_in_time_counts_however_late_the_host_looks() {
    let mut scene = hooked();
    scene.proceed(&TARGETS, NOW);
    // The host was killed after the create, and before the status said so.
    assert_eq!(scene.reading(JobReading::Found(job("Complete")), NOW + 100_000), None);
    assert_eq!(scene.status().released, 2);
}

#[test]
fn a_failed_after_hook_is_retried_alone_or_skipped_for_this_revision() {
    let mut scene = hooked();
    scene.start_hook();
    scene.end_hook("Complete");
    scene.pods = "oonn".into();
    for attempt in 1..3 {
        assert_eq!(variable(&scene.start_hook(), "TRIMTAB_HOOK"), "afterBatch");
        scene.end_hook("Failed");
        scene.annotate(SKIP_HOOKS, "another");
        scene.annotate(RETRY, &format!("new@{attempt}"));
    }
    scene.annotate(SKIP_HOOKS, "new");
    assert_eq!(scene.proceed(&TARGETS, NOW).status.released, 4);
}

#[test]
fn no_before_hook_starts_during_a_pause_or_a_freeze_or_after_an_abort() {
    let mut scene = hooked();
    scene.proceed(&TARGETS, NOW);
    scene.readings.job = Some(JobReading::Absent(Ok(cron_job("db"))));
    assert!(scene.answer(&TARGETS, Gate::Wait, NOW).job.is_none());
    scene.rollout.spec.paused = true;
    assert!(scene.proceed(&TARGETS, NOW).job.is_none());
    scene.rollout.spec.paused = false;
    scene.annotate(ABORT, "new@1");
    assert!(scene.proceed(&TARGETS, NOW).job.is_none());
}

#[test]
fn a_pause_keeps_a_job_s_result_for_afterwards() {
    let mut scene = hooked();
    scene.start_hook();
    scene.rollout.spec.paused = true;
    scene.end_hook("Failed");
    assert_eq!(scene.says().0, "Paused");
    scene.rollout.spec.paused = false;
    scene.proceed(&TARGETS, NOW);
    assert_eq!(scene.says().0, "HookFailed");
}

#[test]
fn only_the_pods_that_the_hook_was_told_of_are_released() {
    let mut scene = hooked();
    scene.start_hook();
    scene.rollout.spec.num_batches = Some(1);
    scene.readings.job = Some(JobReading::Found(job("Complete")));
    assert_eq!(scene.proceed(&[4], NOW).status.released, 2);

    let mut scene = hooked();
    scene.start_hook();
    (scene.pods, scene.set["spec"]["replicas"]) = ("ooooo".into(), 5.into());
    scene.readings.job = Some(JobReading::Found(job("Complete")));
    let status = scene.proceed(&[2, 5], NOW).status;
    let hook = status.hook.unwrap();
    assert_eq!((status.released, hook.state, hook.ordinals), (0, HookState::Starting, vec![4, 3]));
}

#[test]
fn the_after_hook_waits_for_an_old_pod_that_the_batch_would_tolerate() {
    let hooks = json!({"afterBatch": {"cronJob": "test"}});
    let batches = json!([{"replicas": 2, "maxUnavailable": 1}, {}]);
    let mut scene = Scene::new("oooo", json!({"batches": batches, "hooks": hooks}), 0, 0);
    for (pods, reason) in [("oooo", "Updating"), ("ooon", "Updating"), ("ooNn", "RunningHook")] {
        scene.pods = pods.into();
        scene.proceed(&TARGETS, NOW);
        assert_eq!((scene.says().0, scene.status().released), (reason, 2));
    }
}

#[test]
fn unready_pods_of_an_abandoned_revision_go_whatever_hooks_and_policies_say() {
    let mut scene = hooked();
    scene.pods = "oooA".into();
    scene.set_revisions("old", "old");
    scene.set_partition(HOLD);
    for gate in [Gate::Proceed, Gate::Wait, Gate::Abort] {
        scene.rollout.spec.paused = true;
        assert!(scene.answer(&TARGETS, gate, NOW).delete.is_empty());
        scene.rollout.spec.paused = false;
        assert_eq!(scene.answer(&TARGETS, gate, NOW).delete, [3], "{gate:?}");
    }
}

#[test]
fn tidying_leaves_nine_ended_jobs_and_what_is_not_ours() {
    let numbered = |number: i64, condition| {
        let mut job = job(condition);
        job.metadata.name = Some(format!("job-{number}"));
        job.metadata.creation_timestamp = Some(crate::time::time(Timestamp(number)));
        job
    };
    let mut all: Vec<_> = (0..12).map(|number| numbered(number, "Complete")).collect();
    all[0].metadata.owner_references = None;
    all.extend([numbered(12, ""), numbered(13, "")]);
    let deletes = jobs::tidy(&hooked().rollout, &all, "job-13");
    let names: Vec<_> = deletes.iter().map(|delete| delete.target.name.as_str()).collect();
    assert_eq!(names, ["job-12", "job-2", "job-1"]);
}

#[test]
fn a_pod_that_escapes_into_the_first_batch_must_pass_its_hook() {
    let mut scene = Scene::new("ooon", json!({"hooks": {"afterBatch": {"cronJob": "hook"}}}), 0, 0);
    scene.proceed(&[1, 4], NOW);
    scene.proceed(&[1, 4], NOW);
    assert_eq!((scene.says().0, scene.status().released), ("RunningHook", 1));
    assert_eq!(scene.status().hook.as_ref().unwrap().ordinals, [3]);
}
