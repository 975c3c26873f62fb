//! However output is cut into writes, each line lands once, whole and in order.

use super::file::{LogFile, Target, Terms, rotated_name};
use super::format::{Formatter, Origin, Stream};
use crate::plan::{LogFormat, Rotation};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::time::SystemTime;

/// Appends each writer's text in turn. Returns the files, oldest first.
fn files_after<'a>(writes: impl IntoIterator<Item = (u64, &'a [u8])>, rotation: Rotation) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let (target, terms) =
        (Target::Path(path.clone()), Terms { rotation, account: None, is_private: false, shown: None });
    let mut file = LogFile::default();
    for (writer, text) in writes {
        file.append(&target, &terms, writer, text).map_err(|loss| loss.error).unwrap();
    }
    let count = std::fs::read_dir(&folder).unwrap().count() as u32;
    let names = (1..count).rev().map(|number| rotated_name(&path, number)).chain([path.clone()]);
    names.map(|name| std::fs::read_to_string(name).unwrap()).collect()
}

fn text() -> impl Strategy<Value = String> {
    let line = |(number, length)| format!("{number}{}\n", "x".repeat(length));
    vec(0..30usize, 1..25).prop_map(move |lengths| lengths.into_iter().enumerate().map(line).collect())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn rotation_falls_between_lines_and_drops_only_the_oldest(text in text(), chunk in 1..200usize, size in 1..120u64, keep in 0..30u32) {
        let files = files_after(text.as_bytes().chunks(chunk).map(|piece| (0, piece)), Rotation { max_size: Some(size), keep });
        prop_assert!(files.len() <= keep as usize + 1);
        let kept = files.concat();
        let dropped = text.strip_suffix(&kept).expect("what is kept is the newest");
        prop_assert!(dropped.is_empty() || (dropped.ends_with('\n') && files.len() == keep as usize + 1));
        for file in files {
            let last_line = file.strip_suffix('\n').expect("it ends a line").rfind('\n').map_or(0, |end| end + 1);
            prop_assert!(last_line as u64 <= size, "only a last line may pass the limit: {file:?}");
        }
    }

    #[test]
    fn one_writer_never_continues_the_line_of_another(writes in vec((0..3u8, any::<bool>()), 1..30), size in 1..40u64) {
        let piece = |&(writer, ends): &(u8, bool)| (u64::from(writer), format!("{writer}{}", if ends { "\n" } else { "" }));
        let pieces: Vec<_> = writes.iter().map(piece).collect();
        let rotation = Rotation { max_size: Some(size), keep: 100 };
        let text = files_after(pieces.iter().map(|(writer, text)| (*writer, text.as_bytes())), rotation).concat();
        prop_assert!(text.lines().all(|line| !line.is_empty() && line.bytes().all(|byte| byte == line.as_bytes()[0])), "{text:?}");
        prop_assert_eq!(text.replace('\n', ""), writes.iter().map(|(writer, _)| writer.to_string()).collect::<String>());
    }

    #[test]
    fn json_is_an_object_a_line_whatever_the_bytes(bytes in vec(prop_oneof![4 => any::<u8>(), 1 => Just(b'\n')], 1..80)) {
        let origin = Origin { app: "a", index: 0, stream: Stream::Stdout, time: SystemTime::UNIX_EPOCH, tint: None };
        let mut output = Vec::new();
        Formatter::new(LogFormat::Json, origin).run(&bytes, &mut Vec::new(), |batch| output.extend_from_slice(batch));
        let restore = |line: &str| {
            let object: serde_json::Value = serde_json::from_str(line).unwrap();
            object["message"].as_str().unwrap().to_owned() + if object["partial"] == true { "" } else { "\n" }
        };
        let restored: String = str::from_utf8(&output).unwrap().lines().map(restore).collect();
        prop_assert_eq!(restored, String::from_utf8_lossy(&bytes));
    }
}
