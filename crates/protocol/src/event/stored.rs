//! Reading entries back in one pass, which is most of the work of waking a session.
//!
//! The derived `Deserialize` takes fields in any order, and so copies each entry aside until it has met the `type`.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeSeed, EnumAccess, Error, MapAccess, Unexpected, VariantAccess, Visitor,
        value::{BorrowedStrDeserializer, EnumAccessDeserializer, MapAccessDeserializer},
    },
};

use super::{ByKind, Entry};

impl Entry {
    /// Reads JSON whose fields are in the order in which `Serialize` writes them.
    pub fn from_stored(json: &str) -> serde_json::Result<Self> {
        let mut reader = serde_json::Deserializer::from_str(json);
        let entry = reader.deserialize_map(InOrder)?;
        reader.end().and(Ok(entry))
    }
}

struct InOrder;

impl<'de> Visitor<'de> for InOrder {
    type Value = Entry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an entry")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Entry, A::Error> {
        let position = next(&mut fields, "position")?;
        let id = next(&mut fields, "id")?;
        let thread_id = next(&mut fields, "thread_id")?;
        let processed_at = next(&mut fields, "processed_at")?;
        let kind = next(&mut fields, "type")?;
        let event = ByKind::deserialize(EnumAccessDeserializer::new(Rest { kind, fields }))?;
        Ok(Entry { position, id, thread_id, processed_at, event })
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
        Ok(())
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
