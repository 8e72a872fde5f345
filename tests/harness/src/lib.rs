//! A real, throwaway Kubernetes control plane on loopback, and a host to run against it.
//!
//! Everything started here ends when its value is dropped. Nothing reads the user's kubeconfig.

mod api;
mod control_plane;
pub mod costly;
pub mod daemon_set;
pub mod faulty_link;
pub mod history;
mod host;
mod https;
pub mod issuer;
pub mod kubelet;
pub mod node;
pub mod pki;
mod process;
pub mod prometheus;
pub mod proxy;
pub mod registry;
mod roles;
pub mod stateful_set;
mod wait;
pub mod webhook;
pub mod widgets;

pub use api::{CRDS, DRIVERS, MIGRATIONS, POLICIES, ROLLUPS, STANDBYS, condition};
pub use control_plane::{ControlPlane, Setup};
pub use host::Host;
pub use roles::HOST_USER;
pub use trimtab_programs as binaries;
pub use wait::{until, until_within};

#[cfg(feature = "plugins")]
static PLUGINS: &[(&str, &[u8])] = &include!(concat!(env!("OUT_DIR"), "/plugins.rs"));

/// The Wasm of a plugin crate under `tests/` or `examples/`.
#[cfg(feature = "plugins")]
pub fn test_plugin(name: &str) -> &'static [u8] {
    let found = PLUGINS.iter().find(|(other, _)| *other == name);
    found.unwrap_or_else(|| panic!("there is no test plugin {name}")).1
}
