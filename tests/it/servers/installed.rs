//! What the script `tests/servers` has installed, and sites that use it.

use crate::support::*;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub const NODES: [Node; 4] = [Node("20"), Node("22"), Node("24"), Node::NEWEST];

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this test through tests/servers"))
}

pub fn restarts() -> u32 {
    setting("TEST_RESTARTS").parse().unwrap()
}

/// The absolute path of something that must be installed.
pub fn installed(name: &str) -> String {
    let path = format!("{}/{name}", setting("TEST_SERVERS"));
    assert!(Path::new(&path).exists(), "{path} is missing: run this test through tests/servers");
    path
}

/// A site with a copy of `tests/fixture/FOLDER`, whose app `web` has these keys.
pub fn site_with(folder: &str, keys: &str) -> Site {
    let site = Site::new(&format!("[defaults]\nrollout_soak = '50ms'\n[apps.web]\n{keys}\n"));
    let source: PathBuf = [env!("CARGO_MANIFEST_DIR"), "tests/fixture", folder].iter().collect();
    for file in fs::read_dir(source).unwrap().flatten().filter(|entry| entry.path().is_file()) {
        site.write(file.file_name().to_str().unwrap(), &fs::read_to_string(file.path()).unwrap());
    }
    site
}

/// A major version.
#[derive(Clone, Copy)]
pub struct Node(pub &'static str);

impl Node {
    pub const NEWEST: Self = Self("26");

    pub fn folder(self) -> String {
        installed(&format!("node-{}", self.0))
    }

    /// A site in which `node` and `npm` are this version's.
    pub fn site(self, keys: &str) -> Site {
        println!("with Node {}", self.0);
        let site = site_with("node", keys);
        let variables = format!(
            "[defaults]\nenv.PATH = '{}/bin:${{PATH}}'\nenv.npm_config_cache = {:?}\nenv.npm_config_update_notifier = false",
            self.folder(),
            site.path("npm-cache"),
        );
        site.edit("[defaults]", &variables);
        site
    }

    /// Node in the site's folder, without procman.
    pub fn plain(self, site: &Site, args: &str) -> Command {
        let mut command = site.program(&format!("{}/bin/node", self.folder()));
        command.args(args.split(' '));
        command
    }
}
