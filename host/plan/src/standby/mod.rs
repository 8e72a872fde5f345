//! Plans of the standby controller.
