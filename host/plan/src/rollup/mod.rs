//! Plans of the rollup controller.
