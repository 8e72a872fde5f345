//! Plans of the driver controller.
