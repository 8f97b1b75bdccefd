//! A turn whose answer is a Rust value, which the model gives by calling a tool.

use reinsman_protocol::{Object, Tool};
use reinsman_runtime::Submissions;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use super::{Client, Opening};
use crate::{Error, Result, Stop, tool};

pub(crate) const SUBMIT: &str = "submit_result";

// A tool's input must be an object, and a `T` need not be one.
#[derive(Deserialize, JsonSchema)]
struct Submission<T> {
    result: T,
}

impl Client {
    pub(crate) async fn typed<T: DeserializeOwned + JsonSchema + 'static>(
        mut self,
        opening: Opening,
    ) -> Result<T> {
        let tool = Submissions::tool(SUBMIT, tool::schema::<Submission<T>>());
        self.session.agent.tools.push(Tool::Custom(tool.clone()));
        let read = move |input: &Object| tool::parse::<Submission<T>>(tool::check(&tool, input.clone())?);
        let check = read.clone();
        let submissions = Submissions::new(SUBMIT, move |input| check(input).map(drop));
        let reminder = submissions.reminder();
        let mut conversation = self.open(opening).await?;
        conversation.submissions = Some(submissions);
        loop {
            let stop = self.finish(&mut conversation).await?.stop;
            match conversation.submissions.as_ref().and_then(Submissions::result) {
                Some(result) => {
                    let submission = result.map_err(String::from).and_then(read);
                    return submission.map(|it| it.result).map_err(Error::NoResult);
                }
                None if stop != Stop::Done => return Err(Error::Stopped(stop)),
                None => conversation.session.send(vec![reminder.clone()]).await?,
            }
        }
    }
}
