mod faults;
mod holding;
mod swapping;
