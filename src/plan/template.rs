//! Text that is expanded but for the variables that differ between an app's instances.

use serde::{Deserialize, Serialize};

/// What sets one instance apart from its siblings.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Identity {
    pub index: u32,
    pub port: Option<u16>,
}

/// The holes are marked with NUL, which no argument, path or variable can hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Template(Box<str>);

impl Template {
    /// Stands for `${PROCMAN_INSTANCE}`.
    pub const INDEX: &str = "\0i";
    /// Stands for `${PORT}` where each instance has a port of its own.
    pub const PORT: &str = "\0p";

    /// The text with its holes still marked.
    pub fn as_marked(&self) -> &str {
        &self.0
    }

    pub fn is_per_instance(&self) -> bool {
        self.0.contains('\0')
    }

    pub fn render(&self, identity: Identity) -> String {
        if !self.is_per_instance() {
            return self.0.to_string();
        }
        let port = identity.port.map_or_default(|port| port.to_string());
        self.0.replace(Self::INDEX, &identity.index.to_string()).replace(Self::PORT, &port)
    }
}

impl From<&str> for Template {
    fn from(marked: &str) -> Self {
        Self(marked.into())
    }
}

impl From<String> for Template {
    fn from(marked: String) -> Self {
        Self(marked.into())
    }
}
