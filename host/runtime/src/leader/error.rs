//! What can go wrong with the Lease.

use crate::error::{describe, status_code};

/// Why the Lease could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum LeaseError {
    #[error("{}", describe(.0))]
    Api(#[from] kube::Error),
    #[error("the API server does not answer")]
    NoAnswer,
    /// No request failed, so the process must have been frozen or starved.
    #[error("the process did not run")]
    ProcessPaused,
}

impl LeaseError {
    /// Whether another host wrote the Lease first.
    pub(super) fn is_conflict(&self) -> bool {
        matches!(self, Self::Api(error) if status_code(error) == Some(409))
    }
}

/// Why a host stopped leading.
#[derive(Debug, thiserror::Error)]
pub enum LeadershipLost {
    #[error("the Lease was taken")]
    LeaseTaken,
    #[error("another host has taken one of its controllers")]
    ControllerTaken,
    /// Watches would wait in silence for versions that are yet to come. A new term lists afresh.
    #[error("the Lease has gone back in time, so etcd seems to have been restored")]
    EtcdRestored,
    #[error("the Lease was not renewed in time: {0}")]
    NotRenewed(LeaseError),
}
