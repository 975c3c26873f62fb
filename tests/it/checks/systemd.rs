//! procman as a `Type=notify` service, with the test in systemd's place.

use super::*;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, UnixCredentials, recvmsg, setsockopt, sockopt};
use std::io::IoSliceMut;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

/// The sender's pid and the text.
fn receive(socket: &UnixDatagram) -> Option<(i32, String)> {
    let (mut text, mut space) = ([0; 256], nix::cmsg_space!(UnixCredentials));
    let mut buffers = [IoSliceMut::new(&mut text)];
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut space), MsgFlags::MSG_DONTWAIT).ok()?;
    let Some(ControlMessageOwned::ScmCredentials(sender)) = message.cmsgs().unwrap().next() else {
        panic!("the message has no sender")
    };
    let length = message.bytes;
    Some((sender.pid(), String::from_utf8_lossy(&text[..length]).into()))
}

#[test]
fn the_started_process_reports_each_stage_and_apps_get_none_of_systemds_variables() {
    let site = Site::new("[apps.a]\ncommand = 'env > draft; mv draft seen; exec sleep 600'\nready.command = 'true'");
    let socket = UnixDatagram::bind(site.path("notify")).unwrap();
    setsockopt(&socket, sockopt::PassCred, &true).unwrap();
    let withheld = ["WATCHDOG_USEC", "WATCHDOG_PID", "LISTEN_FDS", "LISTEN_PID", "LISTEN_FDNAMES"];
    let mut command = site.foreground();
    command.env("NOTIFY_SOCKET", site.path("notify")).envs(withheld.map(|name| (name, "0")));
    let mut procman = site.spawn(&mut command);
    let expect = |start: &str| {
        let (sender, text) = wait_for(&format!("procman says {start}"), || receive(&socket));
        assert!(text.starts_with(start), "{text:?} came in place of {start:?}");
        assert_eq!(sender, procman.pid());
    };
    expect("READY=1");
    let seen = site.wait_for_text("seen", "PROCMAN_APP");
    for name in withheld.iter().chain(&["NOTIFY_SOCKET"]) {
        assert!(!seen.contains(&format!("{name}=")), "the app has {name}");
    }
    for config in [site.read("apps.toml").replace("600", "601"), "not TOML".into()] {
        site.write("apps.toml", &config);
        procman.signal(SIGHUP);
        expect("RELOADING=1\nMONOTONIC_USEC=");
        expect("READY=1");
    }
    procman.signal(SIGTERM);
    expect("STOPPING=1");
    assert_eq!(procman.wait().code(), Some(0));
}
