//! A turn whose answer is a Rust value, which the model gives by calling a tool.

use reinsman_protocol::{CustomTool, Object, Tool, ToolOutput};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Client, Opening};
use crate::{Error, Result, Stop, tool};

pub(crate) const SUBMIT: &str = "submit_result";
const ATTEMPTS: usize = 3;

// A tool's input must be an object, and a `T` need not be one.
#[derive(Deserialize, JsonSchema)]
struct Submission<T> {
    result: T,
}

pub(super) struct Expected {
    tool: CustomTool,
    parses: fn(Value) -> Result<(), String>,
    accepted: Option<Value>,
    faults: Vec<String>,
}

impl Client {
    pub(crate) async fn typed<T: DeserializeOwned + JsonSchema>(mut self, mut opening: Opening) -> Result<T> {
        let description = "Gives your final result and ends your turn. You must finish by calling this.";
        let tool = tool::define::<Submission<T>>(SUBMIT.into(), description.into());
        self.session.agent.tools.push(Tool::Custom(tool.clone()));
        let parses = |input| tool::parse::<Submission<T>>(input).map(drop);
        self.expected = Some(Expected { tool, parses, accepted: None, faults: Vec::new() });
        loop {
            let stop = self.turn(opening).await?.stop;
            let expected = self.expected.as_mut().expect("it was set above");
            if let Some(input) = expected.accepted.take() {
                return tool::parse(input).map(|Submission { result }| result).map_err(Error::NoResult);
            }
            if !expected.is_settled() {
                if stop != Stop::Done {
                    return Err(Error::Stopped(stop));
                }
                expected.faults.push(format!("it did not call {SUBMIT}"));
            }
            if expected.is_settled() {
                return Err(Error::NoResult(expected.faults.pop().unwrap_or_default()));
            }
            opening = Opening::Message(format!("Give your result by calling {SUBMIT}."));
        }
    }
}

impl Expected {
    pub(super) fn consider(&mut self, input: Object) -> ToolOutput {
        match tool::check(&self.tool, input).and_then(|input| (self.parses)(input.clone()).map(|()| input)) {
            Ok(input) => {
                self.accepted = Some(input);
                ToolOutput::text("Accepted.")
            }
            Err(fault) => {
                self.faults.push(fault.clone());
                ToolOutput::error(format!("Correct this and submit again:\n{fault}"))
            }
        }
    }

    /// Whether there is no need, or no use, to ask the model again.
    pub(super) fn is_settled(&self) -> bool {
        self.accepted.is_some() || self.faults.len() >= ATTEMPTS
    }
}
