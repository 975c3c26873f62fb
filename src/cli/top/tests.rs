use super::board::Board;
use super::keys::{Order, Reaction, Verb, press};
use super::view::draw;
use crate::logs::read::{Audience, Feed, Line};
use crate::report::{AppStatus, InstanceStatus, StateName, Status, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;
use std::time::{Duration, UNIX_EPOCH};

/// `web`, whose instances use more CPU the higher their number, and a stopped `mail`.
fn status(instances: u32, load: f64) -> Status {
    let running = |index| InstanceStatus {
        index,
        state: StateName::Running,
        pid: Some(4100 + index as i32),
        started_at: Some(Timestamp::default()),
        cpu_percent: Some(load + f64::from(index % 4)),
        memory_bytes: Some(48_000_000),
        ..InstanceStatus::default()
    };
    let stopped = InstanceStatus { detail: Some("gave up\x1b[2J".into()), restarts: 5, ..InstanceStatus::default() };
    let app = |name: &str, instances| AppStatus {
        name: name.into(),
        number: 0,
        wanted: 1,
        down: 0,
        details: None,
        notes: vec![],
        instances,
    };
    let apps = vec![app("web", (0..instances).map(running).collect()), app("mail", vec![stopped])];
    Status { pid: 4000, config: "apps.toml".into(), last_reload: None.into(), apps }
}

fn board(instances: u32) -> Board {
    let mut board = Board::default();
    [1.0, 9.0, 20.0, 4.0].into_iter().for_each(|load| board.update(status(instances, load)));
    board
}

fn screen(board: &mut Board, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| draw(frame, board, (UNIX_EPOCH + Duration::from_secs(300)).into(), true)).unwrap();
    terminal.backend().to_string()
}

/// Returns the reaction to the last key.
fn type_in(board: &mut Board, keys: &str) -> Option<Reaction> {
    let code = |key| if key == '\n' { KeyCode::Enter } else { KeyCode::Char(key) };
    keys.chars().fold(None, |_, key| press(board, code(key).into()))
}

#[test]
fn a_small_site_with_unruly_output() {
    let mut board = board(2);
    board.log.name = "web.0".into();
    for line in [&b"2027-01-02T10:00:00.000Z web.0 stdout | \x1b[32mlistening\x1b[0m"[..], b"\x1b[2J\x1b[Ha\rb\tc\xff"]
    {
        board.log.line(&Feed::of_events("log".into(), None), &Line::parse(line)).unwrap();
    }
    insta::assert_snapshot!(screen(&mut board, 80, 24));
}

#[test]
fn the_end_of_a_thousand_with_the_supervisor_gone() {
    let mut board = board(1000);
    type_in(&mut board, "G");
    board.absence = Some("no supervisor is running".into());
    insta::assert_snapshot!(screen(&mut board, 80, 24));
}

#[test]
fn keys_act_on_the_selection() {
    for (keys, verb, target) in [
        ("jr", Verb::Restart, "web.1"),
        ("R", Verb::Restart, "web"),
        ("os", Verb::Stop, "web.2"),
        ("/stopped\nS", Verb::Start, "mail"),
        ("/MA\n-", Verb::ScaleBy(-1), "mail"),
    ] {
        assert_eq!(type_in(&mut board(3), keys), Some(Reaction::Order(Order { verb, target: target.into() })));
    }
    assert_eq!(type_in(&mut board(3), "/nothing\nr"), None);
    assert_eq!(type_in(&mut board(3), "/q"), None);
}

#[test]
fn the_selection_stays_with_its_instance() {
    let mut board = board(2);
    type_in(&mut board, "G");
    board.update(status(9, 0.0));
    assert_eq!(board.selected().unwrap().name, "mail.0");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_keys_at_any_size_keep_the_selection_in_sight(
        keys in "[jkgGo/w1\nrs]{0,12}", instances in 0..40u32, width in 1..100u16, height in 0..30u16,
    ) {
        let mut board = board(30);
        type_in(&mut board, &keys);
        board.update(status(instances, 0.0));
        screen(&mut board, width, height);
        prop_assert!((board.first_in_sight..board.first_in_sight + board.page).contains(&board.selection));
    }
}
