use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub const MAX_PLUGIN_BYTES: u64 = 64 << 20;
pub(crate) const MAX_ANSWER_BYTES: usize = 4 << 20;
pub(crate) const MAX_LOG_BYTES: usize = 64 << 10;

const BASE_FUEL: u64 = 500_000_000;
/// The fuel that each byte of a request adds, so that a plugin which works on ten items does not
/// fail on ten thousand.
const FUEL_PER_REQUEST_BYTE: u64 = 2_000;

/// What one call may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// The most bytes that all of the plugin's memories may have together.
    pub memory: u64,
    /// The fuel for the whole call. If it is None, the fuel grows with the request.
    pub fuel: Option<u64>,
    #[serde(
        rename = "timeoutMillis",
        serialize_with = "to_millis",
        deserialize_with = "from_millis"
    )]
    pub timeout: Duration,
}

fn to_millis<S: Serializer>(timeout: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX).serialize(serializer)
}

fn from_millis<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    u64::deserialize(deserializer).map(Duration::from_millis)
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 64 << 20, fuel: None, timeout: Duration::from_secs(2) }
    }
}

impl Limits {
    pub(crate) fn fuel_for(&self, request_bytes: usize) -> u64 {
        let allowance = FUEL_PER_REQUEST_BYTE.saturating_mul(request_bytes as u64);
        self.fuel.unwrap_or(BASE_FUEL.saturating_add(allowance))
    }

    /// For `describe` and `check-settings`: limits tightened for decisions do not apply to them.
    pub(crate) fn at_least_default(&self) -> Self {
        let default = Self::default();
        Self {
            memory: self.memory.max(default.memory),
            fuel: self.fuel.filter(|fuel| *fuel > BASE_FUEL),
            timeout: self.timeout.max(default.timeout),
        }
    }
}
