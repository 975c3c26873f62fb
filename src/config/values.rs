//! From a value's text to its type. Pure. No error quotes the text, which may come from a variable.

use bytesize::ByteSize;
use std::time::Duration;

/// Far enough for any use, and near enough to add to a clock.
const MAX_DURATION: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

pub fn duration(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok().filter(|duration| *duration <= MAX_DURATION)
}

/// Needs a unit.
pub fn size(text: &str) -> Option<u64> {
    let size = text.parse::<ByteSize>().ok()?.as_u64();
    (text.ends_with(char::is_alphabetic) && size < u64::MAX).then_some(size)
}

pub fn boolean(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

pub fn umask(text: &str) -> Option<u32> {
    u32::from_str_radix(text.trim_prefix("0o"), 8).ok().filter(|mask| *mask <= 0o777)
}

/// `u64::MAX` is unlimited.
pub fn limit(text: &str) -> Option<u64> {
    let unlimited = ["unlimited", "infinity"].iter().any(|word| text.eq_ignore_ascii_case(word));
    unlimited.then_some(u64::MAX).or_else(|| text.parse().ok()).or_else(|| size(text))
}

pub fn is_app_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
        && name.contains(|c: char| !c.is_ascii_digit())
}
