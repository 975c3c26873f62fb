//! `PARSER=file cargo fuzz run parsers -- -dict=fuzz/words`. The others are `control`, `channel` and `log`.
#![no_main]

use procman::fuzzing;
use std::sync::LazyLock;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("file") => fuzzing::file,
    Ok("control") => fuzzing::control,
    Ok("channel") => fuzzing::channel,
    Ok("log") => fuzzing::log,
    _ => panic!("set PARSER to file, control, channel or log"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));
