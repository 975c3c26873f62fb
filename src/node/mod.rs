//! What procman does for Node: its IPC channel, and two small scripts that run before the app.

mod channel;
mod message;
mod preload;

pub use channel::{Channel, Grant};
pub use message::Message;
pub use preload::{Preloads, listen_for_drain_links, tell_to_drain};
