//! A turn whose answer is a Rust value or fits a schema, which the model gives by calling a tool.

use reinsman_protocol::{Object, Tool};
use reinsman_runtime::Submissions;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Client, Opening};
use crate::{Answer, Error, Result, Stop, tool};

pub(crate) const SUBMIT: &str = "submit_result";

// A tool's input must be an object, and a `T` need not be one.
#[derive(Deserialize, JsonSchema)]
struct Submission<T> {
    result: T,
}

impl Client {
    pub(crate) async fn typed<T: DeserializeOwned + JsonSchema + 'static>(
        self,
        opening: Opening,
    ) -> Result<T> {
        self.submitted(opening, tool::schema::<Submission<T>>()).await.map(|(result, _)| result)
    }

    pub(crate) async fn with_schema(self, opening: Opening, mut schema: Value) -> Result<(Value, Answer)> {
        jsonschema::validator_for(&schema).map_err(|why| Error::invalid(format!("the schema: {why}")))?;
        let mut whole =
            Object::from_iter([("type".into(), json!("object")), ("required".into(), json!(["result"]))]);
        // References start at the top, which is now the submission.
        whole.extend(schema.as_object_mut().and_then(|it| it.remove_entry("$schema")));
        schema.as_object_mut().map(|it| it.remove("$id"));
        move_references(&mut schema);
        whole.insert("properties".into(), json!({ "result": schema }));
        self.submitted(opening, whole).await
    }

    async fn submitted<T: DeserializeOwned + 'static>(
        mut self,
        opening: Opening,
        schema: Object,
    ) -> Result<(T, Answer)> {
        let tool = Submissions::tool(SUBMIT, schema);
        self.session.agent.tools.push(Tool::Custom(tool.clone()));
        let read = move |input: &Object| tool::parse::<Submission<T>>(tool::check(&tool, input.clone())?);
        let check = read.clone();
        let submissions = Submissions::new(SUBMIT, move |input| check(input).map(drop));
        let reminder = submissions.reminder();
        let mut conversation = self.open(opening, Some(submissions)).await?;
        loop {
            let answer = self.finish(&mut conversation).await?;
            match conversation.submissions.as_ref().and_then(Submissions::result) {
                Some(result) => {
                    let submission = result.map_err(String::from).and_then(read).map_err(Error::NoResult)?;
                    return Ok((submission.result, answer));
                }
                None if answer.stop != Stop::Done => return Err(Error::Stopped(answer.stop)),
                None => conversation.session.send(vec![reminder.clone()]).await?,
            }
        }
    }
}

fn move_references(schema: &mut Value) {
    match schema {
        Value::Object(keys) => {
            if let Some(Value::String(target)) = keys.get_mut("$ref")
                && (target == "#" || target.starts_with("#/"))
            {
                target.replace_range(..1, "#/properties/result");
            }
            keys.values_mut().for_each(move_references);
        }
        Value::Array(items) => items.iter_mut().for_each(move_references),
        _ => {}
    }
}
