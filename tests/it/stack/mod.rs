//! Apps that belong together: their order, their jobs, their schedules, and the ones that all rests on.

mod essential;
mod jobs;
mod mistakes;
mod order;
mod schedules;
mod story;
