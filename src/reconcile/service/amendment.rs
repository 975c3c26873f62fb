//! A service told by how it differs from before, so that the cost of news of one instance does not grow with the app.

use super::Service;
use crate::reconcile::Number;
use crate::reconcile::slot::Slot;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Amendment {
    without_slots: Service,
    slot_count: usize,
    changed_slots: Vec<(usize, Slot)>,
}

/// The slots of one service, as its amendments so far have told them.
#[derive(Default)]
pub struct Told(Vec<Slot>);

impl Told {
    pub fn catch_up_with(&mut self, service: &Service) -> Amendment {
        let changed = service.slots.iter().enumerate().filter(|&(index, slot)| self.0.get(index) != Some(slot));
        let amendment = Amendment {
            changed_slots: changed.map(|(index, slot)| (index, slot.clone())).collect(),
            slot_count: service.slots.len(),
            without_slots: Service {
                slots: Vec::new(),
                releases: service.releases.clone(),
                rejection: service.rejection.clone(),
                rollout: service.rollout.clone(),
                wait: service.wait.clone(),
                ..*service
            },
        };
        amendment.amend_slots(&mut self.0);
        amendment
    }
}

impl Amendment {
    pub fn number(&self) -> Number {
        self.without_slots.number
    }

    pub fn applied_to(self, earlier: Option<Service>) -> Service {
        let mut slots = earlier.map_or_default(|service| service.slots);
        self.amend_slots(&mut slots);
        Service { slots, ..self.without_slots }
    }

    fn amend_slots(&self, slots: &mut Vec<Slot>) {
        slots.resize_with(self.slot_count, Slot::default);
        for (index, slot) in &self.changed_slots {
            slots[*index] = slot.clone();
        }
    }
}
