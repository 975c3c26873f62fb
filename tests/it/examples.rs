//! The files that the project shows to users must load.

use procman::config::{Mode, load};
use std::fs;
use std::path::{Path, PathBuf};

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn assert_clean(file: &Path, mode: Mode) {
    let problems = load(file, mode).map_or_else(|errors| errors, |loaded| loaded.warnings);
    assert!(problems.is_empty(), "{}", problems.render(false));
}

#[test]
fn every_example_is_valid() {
    let files: Vec<_> = fs::read_dir(in_project("examples/configs")).unwrap().map(|e| e.unwrap().path()).collect();
    let examples: Vec<_> = files.iter().filter(|file| file.extension().is_some_and(|ext| ext == "toml")).collect();
    assert!(!examples.is_empty());
    examples.iter().for_each(|file| assert_clean(file, Mode::SyntaxOnly));
}

#[test]
fn the_shell_examples_can_run_anywhere() {
    assert_clean(&in_project("examples/configs/hello.toml"), Mode::Check);
    assert_clean(&in_project("examples/configs/logs.toml"), Mode::Check);
}

#[test]
fn the_samples_in_the_manual_are_valid() {
    let manual = fs::read_to_string(in_project("docs/configuration.md")).unwrap();
    let sample = |language| manual.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("apps.toml"), sample("toml")).unwrap();
    fs::write(folder.path().join(".env"), sample("sh")).unwrap();
    assert_clean(&folder.path().join("apps.toml"), Mode::SyntaxOnly);
}
