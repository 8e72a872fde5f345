#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod any_answer;
mod cases;
mod checks;
mod documents;
mod json_form;
mod simulation;
mod streams;
mod traits;
