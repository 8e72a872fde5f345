//! Plans of the policy controller.
