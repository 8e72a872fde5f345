//! What an operator sees when the journal loses records.

use trimtab_runtime::metrics::METRICS;

use super::fixture::CapturedLog;

#[test]
fn each_dropped_record_is_counted_and_a_burst_is_logged_once() {
    let (log, folder) = (CapturedLog::start(), tempfile::tempdir().unwrap());
    let journal = crate::journal::start(folder.path().into(), 64 << 20).unwrap();
    // This record fills the queue, and the writer never gets past it.
    journal.add_sized(1 << 30, || {
        loop {
            std::thread::park();
        }
    });
    for _ in 0..3 {
        journal.add(|| unreachable!("the queue is full"));
    }
    assert!(METRICS.render().unwrap().contains("trimtab_journal_records_dropped_total 3\n"));
    assert_eq!(log.text().matches("the journal is dropping records").count(), 1, "{}", log.text());
}
