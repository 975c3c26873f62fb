use super::{Mode, Site};
use crate::config::shell::{self, Shape};
use crate::config::{env_file, expand, mask};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// Text made of pieces that mean something to a parser, which random characters rarely do.
fn jumble(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    vec(select(pieces), 0..14).prop_map(|pieces| pieces.concat())
}

const SHELL: &[&str] = &["a", "é", " ", " ", "'", "\"", "\\", "\n", "#", "=", "$", "{", "}", "(", ")", ";", "2", "`"];
const TOML: &[&str] = &[
    "[apps.a]\n",
    "[",
    "]",
    "{",
    "}",
    "\n",
    "\r\n",
    "=",
    " = ",
    ",",
    ".",
    "\"",
    "'",
    "\"\"\"",
    "\\",
    "#",
    "é",
    "1",
    "env",
    "command",
    "env.A = ",
    "command = ",
    "include",
    "${A}",
    "A=b ",
];

fn unset(_: &str, _: bool) -> Result<Option<String>, expand::Failure> {
    Ok(None)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn escaped_text_expands_to_itself(text in "[a${}:-]{0,12}") {
        prop_assert_eq!(expand::expand(&expand::escape(&text), &unset).unwrap().into_owned(), text);
    }

    #[test]
    fn quoted_words_come_back_as_they_were(words in vec("[a-z $*'\"\\\\#;|~\n]{0,6}", 0..5)) {
        let words = [vec!["program".to_string()], words].concat();
        prop_assert_eq!(shell::analyse(&shell_words::join(&words), false).unwrap().shape, Shape::Words(words));
    }

    #[test]
    fn plain_words_are_what_the_shell_would_pass(text in jumble(SHELL)) {
        if let Ok(Shape::Words(words)) = shell::analyse(&format!("show {text}"), false).map(|found| found.shape) {
            let script = format!("show() {{ printf '<%s>' show \"$@\"; }}; show {text}");
            let output = std::process::Command::new("/bin/sh").args(["-c", &script]).output().unwrap();
            prop_assume!(output.status.success());
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("<{}>", words.join("><")));
        }
    }

    #[test]
    fn a_quoted_env_value_survives(value in "[a-c $#={}\"\\\\\n]{0,12}") {
        let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$");
        let parsed = env_file::parse(&format!("A='{value}'\nB=\"{escaped}\"\n"));
        let read = |entry: &env_file::Entry| expand::expand(&entry.value, &unset).unwrap().into_owned();
        prop_assert_eq!(parsed.entries.iter().map(read).collect::<Vec<_>>(), [value.clone(), value]);
    }

    #[test]
    fn masking_keeps_every_offset(text in jumble(TOML)) {
        for masked in [mask::toml(&text), mask::env_file(&text)] {
            prop_assert_eq!(masked.len(), text.len());
            prop_assert!(masked.match_indices('\n').eq(text.match_indices('\n')));
        }
    }

    #[test]
    fn any_text_gives_apps_or_a_problem_with_a_fix(text in jumble(TOML), env in jumble(SHELL)) {
        let site = Site::new();
        match site.file(".env", &env).load_app(&format!("env_file = '.env'\n{text}"), Mode::SyntaxOnly) {
            Ok(loaded) => prop_assert!(!loaded.plan.apps.is_empty()),
            Err(problems) => prop_assert!(problems.render(false).contains("= help: ")),
        }
    }
}
