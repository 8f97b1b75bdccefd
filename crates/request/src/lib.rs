//! Reads a request's body or query into a type. No field is ignored, and every complaint names the path of its
//! field. It knows nothing of HTTP or of any resource.
//!
//! Serde's own `tag`, `untagged` and `flatten` buffer their input, which loses the path and is slow to compile.
//! So a type in [`requests!`] leaves these three to the reader:
//!
//! - An enum whose variants have fields or braces is an object that names its variant in `type`. Mark it
//!   `#[schemars(tag = "type")]`. An enum of bare variants is a word.
//! - [`TextOr`] is a string or an object.
//! - A field called `rest` is given all the fields that its struct does not name. Mark it `#[schemars(flatten)]`.

mod invalid;
mod reader;
mod values;

use std::marker::PhantomData;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, map::Entry};

use self::reader::{Origin, Reader};
pub use self::{invalid::Invalid, values::*};

/// Declares what a client sends. The reader knows these types by their `expecting`, and reads all others as serde
/// does.
#[macro_export]
macro_rules! requests {
    ($($item:item)*) => {$(
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(expecting = "request", rename_all = "snake_case", deny_unknown_fields)]
        $item
    )*};
}

/// JSON as it was sent, which is to be read as a `T`.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Unread<T> {
    pub json: Value,
    #[serde(skip)]
    read_as: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Unread<T> {
    pub fn read(&self) -> Result<T, Invalid> {
        T::deserialize(Reader::new(&self.json, Origin::Body))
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

inline_schema!([T: schemars::JsonSchema] Unread<T>, |types| types.subschema_for::<T>());

/// Reads the parameters of a query. The items of an array each come under its name, with or without `[]`.
pub fn read_query<T: DeserializeOwned>(parameters: Vec<(String, String)>) -> Result<T, Invalid> {
    T::deserialize(Reader::new(&by_name(parameters), Origin::Query))
}

/// The same for the text fields of a form.
pub fn read_form<T: DeserializeOwned>(fields: Vec<(String, String)>) -> Result<T, Invalid> {
    T::deserialize(Reader::new(&by_name(fields), Origin::Form))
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
