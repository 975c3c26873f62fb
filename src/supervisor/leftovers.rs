//! Processes that outlived a keeper.

use super::Supervisor;
use crate::os::{self, tree};
use crate::report::Happening;
use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

impl Supervisor {
    /// Those of an earlier keeper, or those of this one that it alone could tell for its own.
    pub(super) fn end_leftovers(&mut self, patience: Duration) {
        let table = self.table;
        if !table.header.has_leftovers.load(SeqCst) && table.keeper_is_alive() {
            return;
        }
        let (untagged, known) = (self.options.place.untagged(), std::mem::take(&mut self.left_by_keeper));
        let find = || {
            let known = known.iter().copied().filter(|member| member.is_running());
            Vec::from_iter(known.chain(tree::family_members(table.family(), &untagged)).collect::<HashSet<_>>())
        };
        let leftovers = find().len();
        if leftovers > 0 {
            self.tell(None, Happening::Leftovers { processes: leftovers as u64 });
            for survivor in tree::end_all(patience, find) {
                log::error!("pid {} cannot be killed", survivor.pid());
            }
        }
        table.header.has_leftovers.store(false, SeqCst);
    }

    /// For a main process that is ready, and so past any `su` that would reset its tag.
    pub(super) fn remember_if_untagged(&self, pid: i32) {
        let surroundings = self.crew.surroundings();
        let Some((number, process)) = surroundings.trees.untagged(pid) else { return };
        let place = self.options.has_place.then(|| self.options.place.clone());
        let _ = surroundings.pool.run(move || {
            surroundings.trees.get_to_know(&surroundings.table.records()[number]);
            if let Some(Err(error)) = place.map(|place| place.note_untagged(number, &process)) {
                log::warn!("pid {pid} would be missed if procman were killed: {}", os::describe(&error));
            }
        });
    }
}
