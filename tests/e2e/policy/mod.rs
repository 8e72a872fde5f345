mod faults;
mod history;
mod holding;
mod swapping;
