//! What is remembered of events: a bounded file, and each app's recent exits.

mod annals;
mod history;
mod metrics;

pub use annals::Annals;
pub use history::History;
pub use metrics::Metrics;
