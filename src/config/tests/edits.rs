use super::{Mode, Site};
use crate::config::{edit, load};
use crate::plan::{App, Edit, Instances, Sketch};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// Ways to write the app `@`, below `[apps]`.
const KEYS: &[&str] = &[
    "@.cwd = '.' # own @\n",
    "'@' . env.A = '#'\n@.instances = 2 # own @\n@.env.B = '='\n",
    "@ = { instances = 2, env = { A = ']' } } # own @\n",
    "@ = {} # own @\n",
];
const TABLES: &[&str] = &[
    "[apps.@] # own @\n",
    "[ apps . \"@\" ]\n# own @\n  instances = 2\n  args = [\n 'x', # ]\n]\n",
    "[apps.@.env] # own @\ninstances = 'A'\n",
    "[apps.@]\nenv.A = '''\n[apps.a0]\n# text'''\n\n[apps.@.log]\nkeep = 1 # own @\n",
];

fn apps(site: &Site) -> Vec<App> {
    let plan = load(site.path("apps.toml").as_ref(), Mode::Run).unwrap().plan;
    plan.apps.iter().map(|app| App::clone(app)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 100, ..Default::default() })]

    #[test]
    fn an_edit_changes_the_plan_by_just_that_and_keeps_the_comments(
        keys in vec(select(KEYS), 1..3),
        tables in vec(select(TABLES), 1..4),
        (is_crlf, has_last_newline, kind, target) in (any::<bool>(), any::<bool>(), 0..3, any::<Index>()),
    ) {
        let styles = keys.iter().chain(&tables).enumerate();
        let parts = styles.map(|(n, style)| format!("# apart {n}\n\n# above a{n}\n{}", style.replace('@', &format!("a{n}"))));
        let text = format!("[defaults]\ncommand = 'sleep 9'\n[apps]\n{}", parts.collect::<String>());
        let text = if has_last_newline { &text } else { text.trim_end() }.replace('\n', if is_crlf { "\r\n" } else { "\n" });
        let site = Site::new();
        site.file("apps.toml", &text).file("new.sh", "");
        let mut expected = apps(&site);
        let place = target.index(expected.len());
        let app = expected[place].name.clone();
        let change = match kind {
            0 => {
                expected[place].instances = 7;
                Edit::Scale { app: app.clone(), instances: Instances::Count(7) }
            }
            1 => Edit::Delete { apps: vec![expected.remove(place).name] },
            _ => Edit::Add(Sketch { script: "new.sh".into(), cwd: site.root.clone(), ..Sketch::default() }),
        };
        prop_assert!(edit(site.path("apps.toml").as_ref(), &change).is_ok());

        let (mut actual, edited) = (apps(&site), std::fs::read_to_string(site.path("apps.toml")).unwrap());
        if let Edit::Add(_) = change {
            prop_assert_eq!(actual.pop().unwrap().shown_command, "new.sh");
            prop_assert!(edited.starts_with(&text));
        }
        actual.sort_by(|a, b| a.name.cmp(&b.name));
        prop_assert_eq!(actual, expected);
        for comment in text.lines().filter_map(|line| line.find("# a").or(line.find("# own")).map(|at| &line[at..])) {
            let is_deleted = matches!(change, Edit::Delete { .. }) && comment.ends_with(&app);
            prop_assert_eq!(edited.contains(comment), !is_deleted, "{} in {}", comment, edited);
        }
        prop_assert_eq!(edited.matches("\r\n").count(), if is_crlf { edited.matches('\n').count() } else { 0 });
    }
}
