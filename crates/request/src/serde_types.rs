//! Stored types that a request has as they are. Serde reads them, through a deserializer that keeps the path.

use std::{
    num::{NonZeroU32, NonZeroU64},
    path::PathBuf,
};

use reinsman_protocol as protocol;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess,
    Visitor, value::StrDeserializer,
};
use serde_json::{Value, map};

use crate::{Invalid, Reader, Request, Shape, read_by_serde};

type Result<T> = std::result::Result<T, Invalid>;

read_by_serde!(bool, u64, NonZeroU32, NonZeroU64, String, PathBuf, protocol::Object, protocol::Timestamp);
read_by_serde!(
    protocol::AgentId,
    protocol::EnvironmentId,
    protocol::EventId,
    protocol::FileId,
    protocol::SessionId,
    protocol::ThreadId,
    protocol::VaultId
);
read_by_serde!(
    protocol::Amount,
    protocol::JobAnswer,
    protocol::Builtin,
    protocol::Citations,
    protocol::Decision,
    protocol::Effort,
    protocol::EffortConfig,
    protocol::HarnessConfig,
    protocol::IdleReason,
    protocol::MemoryAccess,
    protocol::Region,
    protocol::SkillOrigin,
    protocol::Speed,
    protocol::Status,
    protocol::ToolReference,
);

/// For such a type from a crate that this one does not know.
pub struct ViaSerde<T>(pub T);

impl<T: DeserializeOwned + JsonSchema> Request for ViaSerde<T> {
    const SHAPE: &Shape = &Shape::Described(SchemaGenerator::subschema_for::<T>);

    fn read(reader: Reader<'_>) -> Result<Self> {
        T::deserialize(reader).map(Self)
    }
}

macro_rules! forward {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Invalid;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(count), _) => visitor.visit_u64(count),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(self.flag()?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_u64(self.count()?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_str(self.text()?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(Items { array: self, items: self.items()?.iter().enumerate() })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(Entries { object: self, entries: self.object()?.iter(), current: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.refuse_unknown_fields(names)?;
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_enum(Choice::of(self, choices)?)
    }

    forward!(deserialize_u64: deserialize_u8 deserialize_u16 deserialize_u32);
    forward!(deserialize_str: deserialize_string deserialize_identifier);
    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct ignored_any
    }
}

struct Items<'a> {
    array: Reader<'a>,
    items: std::iter::Enumerate<std::slice::Iter<'a, Value>>,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Invalid;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some((index, value)) = self.items.next() else { return Ok(None) };
        match seed.deserialize(self.array.inner(value)) {
            Ok(item) => Ok(Some(item)),
            Err(invalid) => Err(self.array.about_item(index, invalid)),
        }
    }
}

struct Entries<'a> {
    object: Reader<'a>,
    entries: map::Iter<'a>,
    current: Option<(&'a String, &'a Value)>,
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Invalid;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.current = self.entries.next();
        let Some((name, _)) = self.current else { return Ok(None) };
        Ok(Some(seed.deserialize(StrDeserializer::<Invalid>::new(name))?))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let (name, value) = self.current.expect("a value is asked for after its key");
        match seed.deserialize(self.object.inner(value)) {
            Err(invalid) => Err(invalid.within(name)),
            read => read,
        }
    }
}

/// A variant in one of serde's two forms: `"name"` or `{ "name": content }`.
struct Choice<'a> {
    name: &'a str,
    content: Reader<'a>,
    content_path: &'a str,
}

impl<'a> Choice<'a> {
    fn of(reader: Reader<'a>, choices: &[&str]) -> Result<Self> {
        match reader.value {
            Value::String(name) => Ok(Self { name, content: reader, content_path: "" }),
            Value::Object(fields) if let [(name, content)] = Vec::from_iter(fields)[..] => {
                Ok(Self { name, content: reader.inner(content), content_path: name })
            }
            _ => Err(reader.expected(&format!("one of `{}`", choices.join("`, `")))),
        }
    }
}

impl<'de> EnumAccess<'de> for Choice<'_> {
    type Error = Invalid;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(StrDeserializer::<Invalid>::new(self.name))?, self))
    }
}

impl<'de> VariantAccess<'de> for Choice<'_> {
    type Error = Invalid;

    fn unit_variant(self) -> Result<()> {
        if self.content_path.is_empty() { Ok(()) } else { Err(Invalid::new("", "expected a string")) }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.content).map_err(|invalid| invalid.within(self.content_path))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.content.deserialize_seq(visitor).map_err(|invalid| invalid.within(self.content_path))
    }

    fn struct_variant<V: Visitor<'de>>(self, names: &'static [&'static str], visitor: V) -> Result<V::Value> {
        self.content
            .deserialize_struct("", names, visitor)
            .map_err(|invalid| invalid.within(self.content_path))
    }
}
