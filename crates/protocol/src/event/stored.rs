//! Reading events back in one pass, which is most of the work of waking a session.
//!
//! A derived `Deserialize` takes fields in any order, and so copies each event aside until it has met the `type`. It
//! would also put a second reader of every kind of event into the binary.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeSeed, EnumAccess, Error, IgnoredAny, MapAccess, Unexpected, VariantAccess, Visitor,
        value::{BorrowedStrDeserializer, EnumAccessDeserializer, MapAccessDeserializer},
    },
};
use serde_json::Value;

use super::{ByKind, Entry, Event, Input};
use crate::{Object, without_place};

trait InOrder: Sized {
    /// The fields that [`read`](Self::read) expects first.
    const FIRST: &[&str];

    fn read<'de, A: MapAccess<'de>>(fields: A) -> Result<Self, A::Error>;
}

impl InOrder for Event {
    const FIRST: &[&str] = &["type"];

    fn read<'de, A: MapAccess<'de>>(mut fields: A) -> Result<Self, A::Error> {
        let kind = next(&mut fields, "type")?;
        ByKind::deserialize(EnumAccessDeserializer::new(Rest { kind, fields }))
    }
}

impl InOrder for Input {
    const FIRST: &[&str] = &["id", "type"];

    fn read<'de, A: MapAccess<'de>>(mut fields: A) -> Result<Self, A::Error> {
        Ok(Self { id: next(&mut fields, "id")?, event: Event::read(fields)? })
    }
}

impl InOrder for Entry {
    const FIRST: &[&str] = &["position", "id", "thread_id", "processed_at", "type"];

    fn read<'de, A: MapAccess<'de>>(mut fields: A) -> Result<Self, A::Error> {
        Ok(Self {
            position: next(&mut fields, "position")?,
            id: next(&mut fields, "id")?,
            thread_id: next(&mut fields, "thread_id")?,
            processed_at: next(&mut fields, "processed_at")?,
            event: Event::read(fields)?,
        })
    }
}

macro_rules! readers {
    ($($type:ty),*) => {$(
        impl $type {
            /// Reads JSON whose fields are in the order in which `Serialize` writes them.
            pub fn from_stored(json: &str) -> serde_json::Result<Self> {
                let mut reader = serde_json::Deserializer::from_str(json);
                let read = reader.deserialize_map(Fields(PhantomData))?;
                reader.end().and(Ok(read))
            }
        }

        /// Takes the fields in any order.
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let json = put_first(Self::FIRST, Object::deserialize(deserializer)?);
                Self::from_stored(&json).map_err(|error| Error::custom(without_place(&error)))
            }
        }
    )*};
}

readers!(Entry, Event, Input);

fn put_first(names: &[&str], mut fields: Object) -> String {
    let mut ordered = Object::from_iter(names.iter().filter_map(|name| fields.shift_remove_entry(*name)));
    ordered.append(&mut fields);
    serde_json::to_string(&Value::Object(ordered)).expect("a JSON value can be written")
}

struct Fields<T>(PhantomData<T>);

impl<'de, T: InOrder> Visitor<'de> for Fields<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
        T::read(fields)
    }
}

fn next<'de, T: Deserialize<'de>, A: MapAccess<'de>>(
    fields: &mut A,
    name: &'static str,
) -> Result<T, A::Error> {
    if fields.next_key()? == Some(name) { fields.next_value() } else { Err(Error::missing_field(name)) }
}

/// The fields after the `type`, as the variant that it names.
struct Rest<'de, A> {
    kind: &'de str,
    fields: A,
}

impl<'de, A: MapAccess<'de>> EnumAccess<'de> for Rest<'de, A> {
    type Error = A::Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), A::Error> {
        Ok((seed.deserialize(BorrowedStrDeserializer::new(self.kind))?, self))
    }
}

impl<'de, A: MapAccess<'de>> VariantAccess<'de> for Rest<'de, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        IgnoredAny.visit_map(self.fields).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        seed.deserialize(MapAccessDeserializer::new(self.fields))
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Result<V::Value, A::Error> {
        visitor.visit_map(self.fields)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, A::Error> {
        Err(Error::invalid_type(Unexpected::Map, &visitor))
    }
}
