//! `top` on a real terminal. What it draws is tested beside its code.

use crate::support::*;
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};
use std::fs::File;
use std::io::Write;

#[test]
fn top_refuses_without_a_terminal() {
    assert_contains(&Site::new("[apps.web]\ncommand = 'sleep 600'\n").fails("top"), "top needs a terminal");
}

#[test]
fn top_outlives_a_supervisor_obeys_keys_and_restores_the_terminal() {
    let site = Site::new("[apps.web]\ncommand = 'sleep 600'\n");
    let first = site.start();
    let pty = openpty(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
    let mut keyboard = File::from(pty.master);
    let (mut screen, mut record) = (keyboard.try_clone().unwrap(), File::create(site.path("screen")).unwrap());
    std::thread::spawn(move || std::io::copy(&mut screen, &mut record));
    let mut command = site.program(env!("CARGO_BIN_EXE_procman"));
    command.args(["top", "-d", "100ms"]).stdin(pty.slave.try_clone().unwrap()).stdout(pty.slave.try_clone().unwrap());
    let mut top = Procman::unchecked(&site, &mut command);
    let is_cooked = || tcgetattr(&pty.slave).unwrap().local_flags.contains(LocalFlags::ICANON);
    site.wait_for_text("screen", "web.0");
    assert!(!is_cooked());

    drop(first);
    site.wait_for_text("screen", "trying");
    let _second = site.start();
    keyboard.write_all(b"++").unwrap();
    site.wait_for_text("apps.toml", "instances = 3");

    top.signal(SIGTERM);
    assert!(top.wait().success());
    assert!(is_cooked());
    site.wait_for_text("screen", "\x1b[?1049l");
}
