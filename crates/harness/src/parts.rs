//! The parts that an agent's `harness` object switches on, in the order in which they are asked.

mod repair;

use reinsman_protocol::Agent;

use crate::part::Part;

pub(crate) fn of(_agent: &Agent) -> Vec<Box<dyn Part>> {
    vec![Box::new(repair::Repair)]
}
