//! procman under faults. The long tests are short by default, and `tests/long` runs them at full size.

mod chaos;
mod exhaustion;
mod soak;
mod upgrade;

/// How many times larger than usual to run.
fn scale() -> u64 {
    std::env::var("TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}
