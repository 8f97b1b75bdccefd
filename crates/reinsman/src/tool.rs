//! Tools written in Rust. To the harness each is a custom tool, whose client is this library.

use std::{fmt::Display, panic::AssertUnwindSafe, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use reinsman_protocol::{CustomTool, Object, Policy, ToolOutput};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

/// A function of yours that the model may call. It runs in your process, outside the sandbox.
///
/// A call runs at most once: one that a dead process may have begun gets an error result.
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Text {
///     /// Field comments are shown to the model.
///     text: String,
/// }
///
/// let tool = reinsman::Tool::new("number", "Parses a number.", async |it: Text| it.text.parse::<f64>());
/// ```
#[derive(Clone)]
pub struct Tool {
    pub(crate) definition: CustomTool,
    pub(crate) is_question: bool,
    function: Arc<Function>,
}

type Function = dyn Fn(&CustomTool, Object) -> BoxFuture<'static, Result<Value, String>> + Send + Sync;

impl Tool {
    /// The input is a struct, checked against its schema. The model is given a string as it is and any other
    /// output as JSON. An error or a panic is an error result.
    pub fn new<Input, Output, Error, Running>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: impl Fn(Input) -> Running + Send + Sync + 'static,
    ) -> Self
    where
        Input: DeserializeOwned + JsonSchema,
        Output: Serialize,
        Error: Display,
        Running: Future<Output = Result<Output, Error>> + Send + 'static,
    {
        let function = Arc::new(move |definition: &CustomTool, input| {
            let running = check(definition, input).and_then(parse).map(&function);
            async move {
                let output = running?.await.map_err(|error| error.to_string())?;
                serde_json::to_value(output).map_err(|error| error.to_string())
            }
            .boxed()
        });
        Self { definition: define::<Input>(name.into(), description.into()), is_question: false, function }
    }

    /// Like [`new`](Self::new), for an input that is known only by its JSON Schema, which must be of an object.
    pub fn with_schema<Output, Error, Running>(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        function: impl Fn(Value) -> Running + Send + Sync + 'static,
    ) -> crate::Result<Self>
    where
        Output: Serialize,
        Error: Display,
        Running: Future<Output = Result<Output, Error>> + Send + 'static,
    {
        let mut tool = Self::new(name, description, function);
        let name = &tool.definition.name;
        let invalid =
            |why: &dyn Display| crate::Error::invalid(format!("the tool {name:?}: its schema: {why}"));
        jsonschema::validator_for(&schema).map_err(|why| invalid(&why))?;
        tool.definition.input_schema = match schema {
            Value::Object(keys) if keys.get("type").is_some_and(|it| it == "object") => keys,
            _ => return Err(invalid(&"its `type` must be \"object\"")),
        };
        Ok(tool)
    }

    /// Has each call wait for an [`Approval`](crate::Approval).
    #[must_use]
    pub fn needs_approval(mut self) -> Self {
        self.definition.permission_policy = Some(Policy::AlwaysAsk);
        self
    }

    pub(crate) async fn call(&self, input: Object) -> ToolOutput {
        let running = async { (self.function)(&self.definition, input).await };
        match AssertUnwindSafe(running).catch_unwind().await {
            Ok(Ok(Value::String(text))) => ToolOutput::text(text),
            Ok(Ok(value)) => ToolOutput::text(value.to_string()),
            Ok(Err(why)) => ToolOutput::error(why),
            Err(_) => ToolOutput::error("harness: the tool panicked, and may have partly run."),
        }
    }
}

fn define<Input: JsonSchema>(name: String, description: String) -> CustomTool {
    CustomTool { name, description, input_schema: schema::<Input>(), permission_policy: None }
}

pub(crate) fn schema<Input: JsonSchema>() -> Object {
    // Small models do not follow references.
    let settings =
        SchemaSettings::draft2020_12().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<Input>();
    schema.remove("title");
    schema.ensure_object().clone()
}

/// Holds an input to what its type alone cannot, such as ranges and patterns.
pub(crate) fn check(tool: &CustomTool, input: Object) -> Result<Value, String> {
    let validator = jsonschema::validator_for(&tool.input_schema.clone().into())
        .map_err(|error| format!("harness: the tool's schema is invalid: {error}"))?;
    let input = Value::Object(input);
    let faults = validator.iter_errors(&input).take(10);
    let faults =
        Vec::from_iter(faults.map(|fault| format!("input{}: {}", fault.instance_path(), fault.masked())));
    if faults.is_empty() { Ok(input) } else { Err(faults.join("\n")) }
}

pub(crate) fn parse<T: DeserializeOwned>(input: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(input).map_err(|error| format!("input: {error}"))
}
