mod commands;
mod guards;
mod promotion;
mod refusals;
mod rewriting;
