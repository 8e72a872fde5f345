//! The commands that take a rollout further from where it stands.

use kube::ResourceExt;
use trimtab_api::{
    Reason, find_condition, is_true,
    rollout::{HookState, Phase, RolloutStatus},
};
use trimtab_plan::rollout::jobs;

use super::read::Snapshot;

/// Lines that can be pasted into a shell: each a command and a comment. Those that look come before
/// those that change something.
pub fn next_commands(snapshot: &Snapshot) -> Vec<String> {
    let mut advice = Advice { snapshot, lines: Vec::new() };
    match snapshot.current_status() {
        None => advice.trimtab("watch", "", "if this lasts, see whether the host is running"),
        Some(status) => {
            advice.look_at_hook(status);
            advice.look_at_pod(status);
            advice.steer(status);
        }
    }
    advice.lines
}

struct Advice<'a> {
    snapshot: &'a Snapshot,
    lines: Vec<String>,
}

impl Advice<'_> {
    fn add(&mut self, command: &str, purpose: &str) {
        let namespace = self.snapshot.rollout.namespace().unwrap_or_default();
        self.lines.push(format!("{command} -n {namespace}  # {purpose}"));
    }

    fn trimtab(&mut self, verb: &str, flags: &str, purpose: &str) {
        let command =
            format!("trimtab rollout {verb} {} {flags}", self.snapshot.rollout.name_any());
        self.add(command.trim_end(), purpose);
    }

    fn look_at_hook(&mut self, status: &RolloutStatus) {
        let Some(hook) = &status.hook else { return };
        let cron_job = self.snapshot.rollout.spec.hooks.get(hook.name).map(|hook| &hook.cron_job);
        if reason(status, "Ready") == Reason::HookUnavailable
            && let Some(cron_job) = cron_job
        {
            self.add(&format!("kubectl describe cronjob/{cron_job}"), "the hook that cannot start");
        } else if matches!(hook.state, HookState::Running | HookState::Failed)
            && ![jobs::VANISHED, jobs::STOPPED].contains(&hook.message.as_str())
        {
            self.add(&format!("kubectl logs job/{}", hook.job), "what the hook has printed");
        }
    }

    fn look_at_pod(&mut self, status: &RolloutStatus) {
        if is_true(&status.conditions, "Ready") {
            return;
        }
        let Some(members) = self.snapshot.members() else { return };
        // A pod of the new revision says most about it.
        let unready = members.pods.values().filter(|pod| pod.is_unready());
        if let Some(pod) = unready.max_by_key(|pod| members.is_updated(pod)) {
            self.add(&format!("kubectl describe pod/{}", pod.name_any()), "why it is not ready");
        }
    }

    fn steer(&mut self, status: &RolloutStatus) {
        let ready = reason(status, "Ready");
        let is_paused = self.snapshot.rollout.spec.paused;
        if is_paused {
            self.trimtab("resume", "", "no pod is released or deleted until then");
        }
        if status.phase == Phase::Failed {
            self.trimtab(
                "history",
                "",
                "what ran before; a fixed or reverted template starts anew",
            );
            self.trimtab("retry", "", "tries the same revision again");
            if reason(status, "Failed") == Reason::HookFailed {
                self.trimtab("retry", "--skip-hooks", "tries it without hooks");
            }
            return;
        }
        if is_paused || is_true(&status.conditions, "Ready") {
            return;
        }
        match ready {
            Reason::AwaitingApproval => {
                // With the revision, a line that is pasted later approves no other.
                let flags =
                    format!("--revision {}", status.revision.as_deref().unwrap_or_default());
                self.trimtab("approve", &flags, "lets the other batches out");
                self.trimtab("abort", &flags, "fails the revision");
            }
            Reason::WaitingForStatefulSet => {
                self.add("kubectl get statefulsets", "those that spec.statefulSet could name");
            }
            Reason::WaitingForDaemonSet => {
                self.add("kubectl get daemonsets", "those that spec.daemonSet could name");
            }
            Reason::BlockedByBudget | Reason::BudgetNeverAllows => {
                self.add("kubectl get poddisruptionbudgets", "what each of them allows");
            }
            Reason::NodesLost | Reason::MostPodsSkipped => {
                self.add("kubectl get nodes", "which of them are not ready");
                self.trimtab("unblock", "", "goes on although nodes are down");
            }
            Reason::BlockedByPod => self.trimtab("unblock", "", "goes on although pods are down"),
            Reason::RunningHook | Reason::HookUnavailable => {
                self.trimtab("retry", "--skip-hooks", "goes on without hooks");
            }
            _ if is_true(&status.conditions, "Stalled") => {
                self.trimtab("watch", "", "it goes on by itself once the cause is fixed");
            }
            _ => self.trimtab("watch", "", "follows it to its end"),
        }
    }
}

fn reason(status: &RolloutStatus, condition: &str) -> Reason {
    find_condition(&status.conditions, condition).map_or("", |found| &found.reason).into()
}
