//! The program in `tests/fixture`, and ports for it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Not a Cargo target, so that `cargo install` never installs it.
pub static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    [include_str!("../../fixture/program.rs"), include_str!("../../fixture/server.rs")].hash(&mut hasher);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let program = folder.join(format!("fixture-{:x}", hasher.finish()));
    if !program.exists() {
        // Another run of the tests may be compiling it too.
        let workshop = tempfile::tempdir_in(folder).unwrap();
        let draft = workshop.path().join("fixture");
        let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.current_dir(env!("CARGO_MANIFEST_DIR")).args(["--edition=2024", "tests/fixture/program.rs", "-o"]);
        assert!(rustc.arg(&draft).status().unwrap().success(), "the fixture does not compile");
        std::fs::rename(draft, &program).unwrap();
    }
    program
});

/// From below the range that the kernel hands out, so that nothing takes it before the app does.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let candidates = (0..1000).map(|_| 20_000 + (std::process::id() * 97 + TAKEN.fetch_add(1, Relaxed)) % 12_000);
    candidates.map(|port| port as u16).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}
