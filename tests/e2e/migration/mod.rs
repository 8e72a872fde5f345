mod commands;
mod guards;
mod promotion;
mod refusals;
mod renames;
mod rewriting;
mod upgrading;
