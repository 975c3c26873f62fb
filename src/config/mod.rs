//! From text to a [`Plan`](crate::plan::Plan).
