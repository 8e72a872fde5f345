//! Follows a rollout to its end. On a terminal the view is redrawn; elsewhere each change is a line.

use std::time::Duration;

use console::Term;
use kube::{Client, ResourceExt};
use trimtab_api::{find_condition, rollout::Phase};
use trimtab_decision::text::printable;
use trimtab_operator::duration;

use super::{
    read::{self, Snapshot},
    view,
};
use crate::{failure::Failure, follow, output};

/// How many lines `rollout status` has below its headline.
const STATUS_LINES: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// The BatchRollout
    #[arg(value_parser = crate::input::object_name)]
    name: String,
    /// Stop waiting after this long, with status 1
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    timeout: Option<Duration>,
}

pub async fn run(Args { name, timeout }: Args, client: &Client) -> Result<(), Failure> {
    follow::within(timeout, &name, to_its_end(client, &name)).await
}

/// Prints the view once, whatever state the rollout is in.
pub async fn show_once(name: &str, client: &Client) -> Result<(), Failure> {
    let snapshot = Snapshot::around(client, read::rollout(client, name).await?).await;
    let mut lines = vec![view::headline(&snapshot)];
    lines.extend(snapshot.why_out_of_date().map(|why| format!("the status is out of date: {why}")));
    lines.extend(view::details(&snapshot, STATUS_LINES));
    output::result(&Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n"))
}

async fn to_its_end(client: &Client, name: &str) -> Result<(), Failure> {
    let mut screen = Screen { terminal: Term::stderr(), shown: Vec::new() };
    let mut snapshot = Snapshot::read(client, name).await?;
    loop {
        if screen.terminal.is_term() {
            // No outcome depends on the pods, so the view does without them if it must.
            let _ = snapshot.read_pods(client).await;
        }
        screen.show(&snapshot)?;
        if let Some(outcome) = outcome(&snapshot) {
            return outcome;
        }
        let found = follow::next(name, async || Snapshot::find(client, name).await).await?;
        snapshot = found.ok_or_else(|| read::missing(client, name))?;
    }
}

fn outcome(snapshot: &Snapshot) -> Option<Result<(), Failure>> {
    // A workload that does not exist may yet be applied.
    snapshot.set()?;
    let (rollout, status) = (&snapshot.rollout, snapshot.current_status()?);
    let is = |type_, wanted| {
        find_condition(&status.conditions, type_)
            .is_some_and(|condition| condition.status == wanted)
    };
    let summary = format!("{}: {}", rollout.name_any(), view::summary(status));
    if status.phase == Phase::Failed || (is("Claimed", "False") && is("Stalled", "True")) {
        return Some(Err(Failure::failed(summary)));
    }
    if is("Ready", "True") {
        return Some(output::result(&printable(&summary)));
    }
    None
}

struct Screen {
    terminal: Term,
    shown: Vec<String>,
}

impl Screen {
    fn show(&mut self, snapshot: &Snapshot) -> Result<(), Failure> {
        let headline = view::headline(snapshot);
        if !self.terminal.is_term() {
            let lines = [vec![headline], view::fact_lines(snapshot)].concat();
            for line in lines.iter().filter(|line| !self.shown.contains(line)) {
                output::note(line);
            }
            self.shown = lines;
            return Ok(());
        }

        let (height, width) = self.terminal.size();
        let (height, width) = (usize::from(height).saturating_sub(1), usize::from(width).max(1));
        // Wrapped here, since a line that the terminal wraps cannot be counted to be cleared.
        let characters: Vec<char> = printable(&headline).chars().collect();
        let mut lines: Vec<String> = characters.chunks(width).map(String::from_iter).collect();
        let details = view::details(snapshot, height.saturating_sub(lines.len()));
        lines.extend(
            details.iter().map(|line| printable(line).chars().take(width).collect::<String>()),
        );
        if lines != self.shown {
            self.terminal.clear_last_lines(self.shown.len())?;
            self.terminal.write_line(&lines.join("\n"))?;
            self.shown = lines;
        }
        Ok(())
    }
}
