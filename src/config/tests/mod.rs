//! Loads from real folders, and seeded properties of the pure parts.

mod commands;
mod edits;
mod files;
mod properties;
mod values;
mod variables;

use super::{Loaded, Mode, Problems, load};
use crate::plan::App;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

struct Site {
    root: PathBuf,
    _folder: tempfile::TempDir,
}

impl Site {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { root: folder.path().canonicalize().unwrap(), _folder: folder }
    }

    fn path(&self, name: &str) -> String {
        self.root.join(name).to_str().unwrap().into()
    }

    fn file(&self, name: &str, text: &str) -> &Self {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    fn executable(&self, name: &str, text: &str) -> &Self {
        fs::set_permissions(self.file(name, text).path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    fn link(&self, name: &str, target: &str) -> &Self {
        let _ = fs::remove_file(self.path(name));
        symlink(target, self.path(name)).unwrap();
        self
    }

    fn load(&self, text: &str, mode: Mode) -> Result<Loaded, Problems> {
        load(&self.file("apps.toml", text).root.join("apps.toml"), mode)
    }

    /// The app `a`, which sleeps unless `keys` has a command.
    fn load_app(&self, keys: &str, mode: Mode) -> Result<Loaded, Problems> {
        let command = if keys.contains("command =") { "" } else { "command = 'sleep 9'" };
        self.load(&format!("[apps.a]\n{command}\n{keys}"), mode)
    }

    fn app(&self, keys: &str) -> App {
        let loaded = self.load_app(keys, Mode::Run).unwrap_or_else(|problems| panic!("{}", problems.render(false)));
        App::clone(&loaded.plan.apps[0])
    }

    #[track_caller]
    fn assert_refused(&self, keys: &str, words: &str) {
        let output = self.load_app(keys, Mode::Check).expect_err(keys).render(false);
        assert!(output.contains(words), "{keys}\n{output}");
    }
}

/// As instance 1 sees it.
fn variable(app: &App, name: &str) -> String {
    app.launch.env.iter().find(|(key, _)| key == name).expect(name).1.render(app.identity(1))
}
