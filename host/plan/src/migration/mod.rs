//! Plans of the migration controller.
