mod candidates;
mod commands;
mod faults;
mod history;
mod holding;
mod registries;
mod safeguards;
mod swapping;
