use super::burst::{Burst, Clue};
use super::own_files::OwnFiles;
use super::rules::{Rules, patterns};
use crate::plan::WatchPolicy;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const BASE: &str = "/app";

/// Whether a walk from the root would come to count this file.
fn counts(entry: &str, ignore: &[&str], gitignore: &str, file: &str) -> bool {
    let (named, glob) = WatchPolicy::split(entry);
    let ignore: Vec<String> = ignore.iter().map(|&line| line.into()).collect();
    let rules = Rules::new(Path::new(BASE), named, glob, &ignore);
    let (file, gitignore) = (Path::new(BASE).join(file), patterns(Path::new(BASE), gitignore.lines()));
    let mut way = file.ancestors().take_while(|&step| step != rules.root);
    way.all(|step| rules.admits(step, step != file, [&gitignore].into_iter()))
}

#[test]
fn what_is_named_counts_whatever_would_ignore_it() {
    assert!(!counts(".", &[], "", "node_modules/a/b.js"));
    assert!(counts("node_modules/a", &[], "", "node_modules/a/b.js"));
    assert!(!counts("**/*.js", &[], "dist", "dist/b.js"));
    assert!(counts("*/dist/*.js", &[], "dist", "a/dist/b.js"));
    assert!(counts(".", &["!.env"], ".env", ".env"));
}

#[test]
fn watch_ignore_takes_paths_as_people_write_them() {
    for line in ["tmp", "tmp/", "./tmp", "/tmp", "/app/tmp", "tmp/**"] {
        assert!(!counts(".", &[line], "", "tmp/a"), "{line}");
        assert!(counts(".", &[line], "", "src/a"), "{line}");
    }
}

fn clue() -> impl Strategy<Value = Clue> {
    let path = || "[a-c]".prop_map(PathBuf::from);
    prop_oneof![path().prop_map(Clue::Written), path().prop_map(Clue::Removed), Just(Clue::Unknown)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn staying_out_of_folders_loses_no_match(
        parts in prop::collection::vec(select(&["a", "*", "**", "?", "{a,b}", "{a/b,c}", "[bc]"][..]), 1..4),
        file in "[a-c](/[a-c]){0,3}",
    ) {
        let entry = parts.join("/");
        let glob = globset::GlobBuilder::new(&entry).literal_separator(true).build().unwrap().compile_matcher();
        prop_assume!(Path::new(WatchPolicy::split(&entry).0) != Path::new(&file));
        let matches = Path::new(&file).ancestors().any(|part| !part.is_empty() && glob.is_match(part));
        prop_assert_eq!(counts(&entry, &[], "", &file), matches);
    }

    #[test]
    fn a_burst_ends_after_its_last_change_and_names_the_last_file_written(
        changes in prop::collection::vec((clue(), 0..500u64), 1..8),
    ) {
        let start = Instant::now();
        let at = |milliseconds| start + Duration::from_millis(milliseconds);
        let mut burst = Burst::new(changes[0].0.clone(), at(changes[0].1));
        changes[1..].iter().for_each(|(clue, time)| burst.add(clue.clone(), at(*time)));
        let last = changes.iter().map(|change| change.1).max().unwrap();
        prop_assert_eq!(burst.quiet_for(Duration::from_millis(100)), at(last + 100));
        let file = burst.into_file();
        prop_assert_eq!(file.is_none(), changes.iter().all(|change| change.0 == Clue::Unknown));
        if let Some((written, _)) = changes.iter().rfind(|change| matches!(change.0, Clue::Written(_))) {
            prop_assert_eq!(&Clue::Written(file.unwrap()), written);
        }
    }

    #[test]
    fn a_log_is_known_by_its_rotated_names_and_no_others(name in "[a-z]{1,3}(\\.[a-z0-9]{1,3})?", number: u32) {
        let log = Path::new(BASE).join(name);
        let mut own_files = OwnFiles::default();
        own_files.update(&[], std::slice::from_ref(&log));
        prop_assert!(own_files.contains(&log.with_added_extension(number.to_string())));
        prop_assert!(!own_files.contains(&log.with_added_extension("js")));
    }
}
