//! What is remembered of events: a bounded file, and each app's recent exits.

mod annals;
mod history;

pub use annals::Annals;
pub use history::History;
