//! Becoming the keeper.

use super::error::{Error, Result};
use crate::store::{Home, Lock, LockError, spelled_absolute};
use crate::supervisor::{self, Options};
use crate::{keeper, os};
use std::path::Path;

pub fn in_foreground(file: &Path) -> Result {
    let config = spelled_absolute(file)?;
    if let Err(error) = config.metadata() {
        let cause = os::describe(&error);
        return Err(Error::failed(format!("cannot read {}: {cause}\nName the file with -c FILE.", config.display())));
    }
    if !os::proc::is_mounted() {
        return Err(Error::failed("procman needs /proc, mounted for its own pid namespace"));
    }
    let place = Home::find()?.place_of(&config);
    let lock = Lock::acquire(&place, &config).map_err(|error| match error {
        LockError::Held(pid) => {
            let pid = pid.map_or("unknown".into(), |pid| pid.to_string());
            Error::failed(format!(
                "procman already runs {}, with pid {pid}\nTo apply an edit, run `procman reload`.",
                config.display()
            ))
        }
        LockError::Io(error) => Error::failed(format!(
            "cannot use {}: {}\nSet PROCMAN_HOME to a folder that you can write to.",
            place.path().display(),
            os::describe(&error)
        )),
    })?;
    let options = Options { config, place };
    Ok(keeper::run(lock, |table, inheritance| supervisor::run(table, inheritance, &options))?.into())
}
