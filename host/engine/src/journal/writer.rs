//! Writes on a thread of its own, so that no decision waits for the disk.

use std::{
    collections::HashMap,
    io::{self, Write},
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
    sync::{Arc, mpsc},
    thread,
};

use cap_std::fs::{Dir, File};
use serde_json::json;

use super::{
    Record, Series, history,
    segments::{self, Segment},
};
use crate::{Backlog, Digest, Reservation};

/// How many bytes of records may wait to be written. Records beyond that are dropped.
const QUEUE_BYTES: usize = 16 << 20;
/// The least that a record counts for in the queue. It covers all but the request and the outcome.
const LEAST_BYTES: usize = 4 << 10;
/// A file takes no more than one in so many of the journal's bytes.
const SEGMENTS: u64 = 8;
/// A file is in memory while it is served, and nothing is written while one is compressed.
const LARGEST_SEGMENT: u64 = 8 << 20;
/// For how many subjects the latest decision is remembered, so that repeats can be left out.
const SUBJECTS: usize = 50_000;

/// Makes a record. It runs on the writer's thread, so that no decision waits for the JSON either.
type Pending = Box<dyn FnOnce() -> Record + Send>;

/// The writing end of a journal: a bounded queue, and the thread that empties it.
pub struct Journal {
    queue: mpsc::Sender<(Pending, Reservation)>,
    backlog: Backlog,
    on_drop: Arc<dyn Fn() + Send + Sync>,
    thread: thread::JoinHandle<()>,
}

impl Journal {
    /// Starts a writer that keeps at most `max_bytes` of records under `state_dir`.
    ///
    /// `on_trouble` is called when writing starts to fail, and not again until a write has worked.
    pub fn start(
        state_dir: PathBuf,
        max_bytes: u64,
        on_trouble: impl Fn(io::Error) + Send + 'static,
    ) -> io::Result<Self> {
        Self::start_counting(state_dir, max_bytes, on_trouble, || {})
    }

    /// Starts a writer as [`Self::start`] does, and calls `on_drop` once for each lost record.
    ///
    /// A record is lost if the queue is full, if it is too large or has no JSON form, or if the disk
    /// refuses it. Repeats that are left out, and old records that make room, do not count.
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
            let mut writer = Writer { state_dir, max_bytes, segment: None, latest: HashMap::new() };
            let mut is_failing = false;
            for (record, _room) in pending {
                match writer.make_and_append(record) {
                    Ok(()) => is_failing = false,
                    Err(error) => {
                        on_failed_write();
                        if !is_failing {
                            on_trouble(error);
                        }
                        is_failing = true;
                    }
                }
            }
        })?;
        Ok(Self { queue, backlog: Backlog::new(QUEUE_BYTES), on_drop, thread })
    }

    /// Queues a record that is known to be small.
    pub fn add(&self, record: impl FnOnce() -> Record + Send + 'static) {
        self.add_sized(0, record);
    }

    /// Queues a record that holds roughly `bytes` of memory, or drops it if the queue is full.
    ///
    /// This never blocks, because a decision matters more than its record.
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
    /// The open file and its size. A start or a failure leaves none, so nothing follows a torn line.
    segment: Option<(File, u64)>,
    /// The latest record of each subject's deciding policy, and of each of its guards by name.
    latest: HashMap<Series, Digest>,
}

impl Writer {
    /// Turns a panic into an error. It would otherwise end the thread, and the records in the queue
    /// would be lost without being counted.
    fn make_and_append(&mut self, record: Pending) -> io::Result<()> {
        match panic::catch_unwind(AssertUnwindSafe(|| self.append(record()))) {
            Ok(result) => result,
            Err(_) => Err(io::Error::other("a decision has no JSON form, and is left out")),
        }
    }

    fn append(&mut self, record: Record) -> io::Result<()> {
        let mut line = serde_json::to_vec(&record)?;
        line.push(b'\n');
        let essence =
            json!([record.author, record.others, record.steady_request(), record.steady_answer()]);
        let essence = Digest::of(essence.to_string().as_bytes());
        let key = record.series();
        if self.latest.get(&key) == Some(&essence) {
            return Ok(());
        }

        let (length, segment_bytes) =
            (line.len() as u64, LARGEST_SEGMENT.min(self.max_bytes / SEGMENTS));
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
        self.latest.insert(key, essence);
        Ok(())
    }

    fn next_segment(&mut self, room: u64) -> io::Result<File> {
        let dir = segments::create(&self.state_dir)?;
        let existing = segments::list(&dir)?;
        let number = existing.last().map_or(0, |last| last.number).saturating_add(1);
        let existing = self.compress_oldest(&dir, existing, room)?;
        let mut total = existing.iter().map(|segment| segment.bytes).sum::<u64>() + room;
        for segment in existing {
            // A full disk leaves empty ones.
            if total > self.max_bytes || segment.bytes == 0 {
                dir.remove_file(segment.name())?;
                total -= segment.bytes;
                // A quiet subject's only record may have been in it.
                self.latest.clear();
            }
        }
        segments::create_file(&dir, &Segment { number, is_compressed: false, bytes: 0 }.name())
    }

    /// Leaves a quarter of the journal to compressed files. Returns the segments as they are then.
    fn compress_oldest(
        &mut self,
        dir: &Dir,
        mut segments: Vec<Segment>,
        room: u64,
    ) -> io::Result<Vec<Segment>> {
        // A host that was killed may have left both forms of one.
        segments.dedup_by_key(|segment| segment.number);
        let plain: Vec<_> = segments.iter_mut().filter(|segment| !segment.is_compressed).collect();
        let mut total = plain.iter().map(|segment| segment.bytes).sum::<u64>() + room;
        for segment in plain {
            if total <= self.max_bytes - self.max_bytes / 4 {
                break;
            }
            total -= segment.bytes;
            match history::compress(dir, segment) {
                Ok(compressed) => dir.remove_file(std::mem::replace(segment, compressed).name())?,
                // The disk may be full, so the file must still go. It does, as an empty one.
                Err(_) => segment.bytes = 0,
            }
        }
        Ok(segments)
    }
}
