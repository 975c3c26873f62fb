//! Tests of the real program.

mod check;
mod examples;
mod manual;
