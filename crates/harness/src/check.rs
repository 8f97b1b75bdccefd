//! Finds what is wrong with an agent before a session is made of it.

use reinsman_protocol::Agent;

use crate::Host;

/// The first fault, beginning with the field that has it.
pub fn check(agent: &Agent, host: &dyn Host) -> Result<(), String> {
    let model = &agent.model.id;
    host.check_model(model).map_err(|why| format!("model: {why}"))?;
    match agent.harness.limits.cost {
        Some(dollars) if !(dollars > 0.0 && dollars.is_finite()) => {
            Err("harness.limits.cost: must be above 0".into())
        }
        Some(_) if !host.facts(model).priced => {
            Err(format!("harness.limits.cost: no price is known for {model}; give one with --price"))
        }
        _ => Ok(()),
    }
}
