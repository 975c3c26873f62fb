//! Apps that belong together: their order, their jobs, their schedules, and the ones that all rests on.

mod essential;
mod example;
mod jobs;
mod mistakes;
mod order;
mod recipes;
mod schedules;
mod story;
