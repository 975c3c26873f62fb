//! Asking an instance over the network whether it is well, and the threads on which slow things wait.

mod net;
mod pool;

pub use net::{connect, http, is_accepted};
pub use pool::Pool;
