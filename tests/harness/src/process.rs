use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;

/// A child that logs to a file, and is killed when this is dropped.
pub struct Process {
    child: Mutex<Child>,
    command: Mutex<Command>,
    log: PathBuf,
}

impl Process {
    pub fn start(mut command: Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log)?;
        let child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn();
        let child =
            child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { child: Mutex::new(child), command: Mutex::new(command), log })
    }

    /// `kill -9`, if it still runs.
    pub fn stop(&self) -> Result<()> {
        let mut child = self.child.lock();
        child.kill()?;
        child.wait()?;
        Ok(())
    }

    /// `kill -9`, and the same command again.
    pub fn restart(&self) -> Result<()> {
        self.stop()?;
        *self.child.lock() = self.command.lock().spawn()?;
        Ok(())
    }

    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }

    pub fn ensure_running(&self) -> Result<()> {
        let ended = self.child.lock().try_wait()?;
        match ended {
            Some(status) => bail!("{} ended ({status}):\n{}", self.log.display(), self.log_tail()),
            None => Ok(()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let child = self.child.get_mut();
        let _ = child.kill();
        let _ = child.wait();
    }
}
