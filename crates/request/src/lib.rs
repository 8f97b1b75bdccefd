//! Reads a request's body or query into a type. No field is ignored, and every complaint names the path of its
//! field. It knows nothing of HTTP or of any resource.
//!
//! Types are declared with [`requests!`] and not with serde's derive. That loses the path inside a union tagged by
//! `type`, and takes several times as long to compile.

mod declare;
mod invalid;
mod reader;
mod serde_types;
mod shape;
mod values;

use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, map::Entry};

use self::reader::Origin;
pub use self::{
    invalid::Invalid,
    reader::{Fields, Reader},
    serde_types::ViaSerde,
    shape::*,
    values::*,
};

/// A request, or a value in one.
pub trait Request: Sized {
    const SHAPE: &Shape;

    fn read(reader: Reader<'_>) -> Result<Self, Invalid>;

    /// The value of a field that is left out, unless the field is required.
    fn left_out() -> Option<Self> {
        None
    }

    /// Its schema, or a reference to it.
    fn schema(types: &mut SchemaGenerator) -> Schema {
        Self::SHAPE.schema(types)
    }

    /// Its schema, written out.
    fn inline_schema(types: &mut SchemaGenerator) -> Schema {
        Self::SHAPE.inline_schema(types)
    }
}

/// JSON as it was sent, which is to be read as a `T`.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Unread<T> {
    pub json: Value,
    #[serde(skip)]
    read_as: PhantomData<fn() -> T>,
}

impl<T: Request> Unread<T> {
    pub fn read(&self) -> Result<T, Invalid> {
        T::read(Reader::new(&self.json, Origin::Body))
    }
}

impl<T> From<Value> for Unread<T> {
    fn from(json: Value) -> Self {
        Self { json, read_as: PhantomData }
    }
}

impl<T> Default for Unread<T> {
    fn default() -> Self {
        Value::Null.into()
    }
}

impl<T> Clone for Unread<T> {
    fn clone(&self) -> Self {
        self.json.clone().into()
    }
}

impl<T> PartialEq for Unread<T> {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

/// For a field that is stored and shown as it was sent.
impl<T: Request> Request for Unread<T> {
    const SHAPE: &Shape = T::SHAPE;

    fn read(reader: Reader<'_>) -> Result<Self, Invalid> {
        Ok(reader.value.clone().into())
    }
}

impl<T: Request> JsonSchema for Unread<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        std::any::type_name::<Self>().into()
    }

    fn json_schema(types: &mut SchemaGenerator) -> Schema {
        T::schema(types)
    }
}

/// Reads the parameters of a query. The items of an array each come under its name, with or without `[]`.
pub fn read_query<T: Request>(parameters: Vec<(String, String)>) -> Result<T, Invalid> {
    T::read(Reader::new(&by_name(parameters), Origin::Query))
}

/// The same for the text fields of a form.
pub fn read_form<T: Request>(fields: Vec<(String, String)>) -> Result<T, Invalid> {
    T::read(Reader::new(&by_name(fields), Origin::Form))
}

fn by_name(parameters: Vec<(String, String)>) -> Value {
    let mut object = Map::new();
    for (name, text) in parameters {
        match object.entry(name.strip_suffix("[]").unwrap_or(&name)) {
            Entry::Vacant(entry) => {
                entry.insert(text.into());
            }
            Entry::Occupied(entry) => match entry.into_mut() {
                Value::Array(texts) => texts.push(text.into()),
                first => *first = vec![first.take(), text.into()].into(),
            },
        }
    }
    object.into()
}
