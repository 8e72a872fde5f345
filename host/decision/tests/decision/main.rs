#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod cases;
mod checks;
mod documents;
mod json_form;
