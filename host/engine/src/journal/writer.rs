//! Writes on a thread of its own, so that no decision waits for the disk.

use std::{
    collections::HashMap,
    io::{self, Write},
    path::PathBuf,
    sync::{Arc, mpsc},
    thread,
};

use cap_std::fs::{File, OpenOptions, OpenOptionsExt};
use serde_json::json;

use super::{About, Record, segments};
use crate::{Backlog, Digest, Reservation};

/// What may wait to be written. Any more is dropped.
const QUEUE_BYTES: usize = 16 << 20;
/// Each decision counts as at least this, for what it holds besides its request and its outcome.
const LEAST_BYTES: usize = 4 << 10;
/// The oldest of these is deleted as a whole when the journal is full.
const SEGMENTS: u64 = 8;
/// Subjects whose latest decision is remembered, to leave out repeats.
const SUBJECTS: usize = 50_000;

/// Even turning a decision into JSON is left to the writer.
type Pending = Box<dyn FnOnce() -> Record + Send>;

pub struct Journal {
    queue: mpsc::Sender<(Pending, Reservation)>,
    backlog: Backlog,
    on_drop: Arc<dyn Fn() + Send + Sync>,
    thread: thread::JoinHandle<()>,
}

impl Journal {
    /// `on_trouble` hears when writing starts to fail, and not again until it has worked.
    pub fn start(
        state_dir: PathBuf,
        max_bytes: u64,
        on_trouble: impl Fn(io::Error) + Send + 'static,
    ) -> io::Result<Self> {
        Self::start_counting(state_dir, max_bytes, on_trouble, || {})
    }

    /// As [`Self::start`]. `on_drop` hears of each record that is lost to a full queue or to the disk.
    pub fn start_counting(
        state_dir: PathBuf,
        max_bytes: u64,
        on_trouble: impl Fn(io::Error) + Send + 'static,
        on_drop: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let (queue, pending) = mpsc::channel::<(Pending, Reservation)>();
        let on_drop = Arc::new(on_drop);
        let on_failed_write = on_drop.clone();
        let thread = thread::Builder::new().name("journal".into()).spawn(move || {
            let (mut writer, mut is_failing) =
                (Writer { state_dir, max_bytes, segment: None, latest: HashMap::new() }, false);
            for (record, _room) in pending {
                let outcome = writer.append(record());
                if outcome.is_err() {
                    on_failed_write();
                }
                let was_failing = std::mem::replace(&mut is_failing, outcome.is_err());
                outcome.err().filter(|_| !was_failing).into_iter().for_each(&on_trouble);
            }
        })?;
        Ok(Self { queue, backlog: Backlog::new(QUEUE_BYTES), on_drop, thread })
    }

    /// As [`Self::add_sized`], for a record that is known to be small.
    pub fn add(&self, record: impl FnOnce() -> Record + Send + 'static) {
        self.add_sized(0, record);
    }

    /// `bytes` is roughly the memory that `record` holds. Never blocks: a decision matters more than
    /// its record.
    pub fn add_sized(&self, bytes: usize, record: impl FnOnce() -> Record + Send + 'static) {
        let is_queued = match self.backlog.reserve(bytes.max(LEAST_BYTES)) {
            Some(room) => self.queue.send((Box::new(record), room)).is_ok(),
            None => false,
        };
        if !is_queued {
            (self.on_drop)();
        }
    }

    /// Waits until everything added is written.
    pub fn close(self) {
        drop(self.queue);
        let _ = self.thread.join();
    }
}

struct Writer {
    state_dir: PathBuf,
    max_bytes: u64,
    /// With its size. After a start or a failure there is none, so nothing follows a torn line.
    segment: Option<(File, u64)>,
    latest: HashMap<About, Digest>,
}

impl Writer {
    fn append(&mut self, mut record: Record) -> io::Result<()> {
        let mut line = serde_json::to_vec(&record)?;
        line.push(b'\n');
        record.request["context"]["now"].take();
        let essence = json!([
            record.author,
            record.request,
            record.substance(),
            record.fault.map(|fault| fault.reason)
        ]);
        let essence = Digest::of(essence.to_string().as_bytes());
        if self.latest.get(&record.subject) == Some(&essence) {
            return Ok(());
        }

        let (length, segment_bytes) = (line.len() as u64, self.max_bytes / SEGMENTS);
        if length > self.max_bytes / 2 {
            return Err(io::Error::other(format!(
                "a decision about {} takes {length} bytes, and is left out",
                record.subject
            )));
        }
        let (mut file, size) =
            match self.segment.take().filter(|(_, size)| size + length <= segment_bytes) {
                Some(open) => open,
                None => (self.next_segment(length.max(segment_bytes))?, 0),
            };
        file.write_all(&line)?;
        self.segment = Some((file, size + length));
        if self.latest.len() >= SUBJECTS {
            self.latest.clear();
        }
        self.latest.insert(record.subject, essence);
        Ok(())
    }

    fn next_segment(&mut self, room: u64) -> io::Result<File> {
        let dir = segments::create(&self.state_dir)?;
        let existing = segments::list(&dir)?;
        let mut total = existing.iter().map(|(_, size)| size).sum::<u64>() + room;
        for (number, size) in &existing {
            // A full disk leaves empty ones.
            if total > self.max_bytes || *size == 0 {
                dir.remove_file(segments::name(*number))?;
                total -= size;
                // A quiet subject's only record may have been in it.
                self.latest.clear();
            }
        }
        let next = existing.last().map_or(0, |(number, _)| *number).saturating_add(1);
        // Requests hold the labels and annotations of tenants' objects.
        dir.open_with(
            segments::name(next),
            OpenOptions::new().write(true).create_new(true).mode(0o600),
        )
    }
}
