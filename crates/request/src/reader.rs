//! The one deserializer. Its generic methods are compiled for each type, so they leave the work to the others.

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, Expected, MapAccess, SeqAccess, VariantAccess, Visitor,
    value::StrDeserializer,
};
use serde_json::{Map, Value};

use crate::Invalid;

const TAG: &str = "type";
const REST: &str = "rest";

type Result<T> = std::result::Result<T, Invalid>;

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    value: &'a Value,
    /// The fields of this object that the types around the present one have read.
    taken: Option<&'a Taken<'a>>,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Body,
    Query,
    Form,
}

struct Taken<'a> {
    names: &'a [&'static str],
    outer: Option<&'a Taken<'a>>,
}

impl Taken<'_> {
    fn all(&self) -> impl Iterator<Item = &'static str> {
        let layers = std::iter::successors(Some(self), |taken| taken.outer);
        layers.flat_map(|taken| taken.names).copied().filter(|name| *name != REST)
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn new(value: &'a Value, origin: Origin) -> Self {
        Self { value, taken: None, origin }
    }

    /// Whether all values are text, and an array of one item is that item.
    fn is_all_text(self) -> bool {
        self.origin != Origin::Body
    }

    fn inner(self, value: &'a Value) -> Self {
        Self { value, taken: None, ..self }
    }

    fn expected(self, what: &str) -> Invalid {
        match self.value {
            Value::Array(_) if self.is_all_text() => Invalid::new("", "is given more than once"),
            _ => Invalid::new("", format_args!("expected {what}")),
        }
    }

    fn text(self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.expected("a string"))
    }

    fn flag(self) -> Result<bool> {
        let parsed = self.value.as_str().filter(|_| self.is_all_text()).and_then(|text| text.parse().ok());
        self.value.as_bool().or(parsed).ok_or_else(|| self.expected("true or false"))
    }

    fn count(self) -> Result<u64> {
        let parsed = self.value.as_str().filter(|_| self.is_all_text()).and_then(|text| text.parse().ok());
        self.value.as_u64().or(parsed).ok_or_else(|| self.expected("a whole number that is not negative"))
    }

    fn object(self) -> Result<&'a Map<String, Value>> {
        self.value.as_object().ok_or_else(|| self.expected("an object"))
    }

    fn items(self) -> Result<Items<'a>> {
        let values = match self.value {
            Value::Array(values) => values,
            only if self.is_all_text() => std::slice::from_ref(only),
            _ => return Err(self.expected("an array")),
        };
        Ok(Items { array: self, values, next: 0 })
    }

    fn entries(self) -> Result<Fields<'a>> {
        let fields = self.object()?.iter().rev();
        Ok(Fields(fields.map(|(name, value)| (&**name, &**name, self.inner(value))).collect()))
    }

    /// The fields of a struct, whose names are the innermost of `known`.
    fn fields(self, known: &'a Taken<'a>) -> Result<Fields<'a>> {
        let object = self.object()?;
        let is_unknown = |name: &&String| known.all().all(|known| known != *name);
        if !known.names.contains(&REST)
            && let Some(name) = object.keys().find(is_unknown)
        {
            let what = if self.origin == Origin::Query { "query parameter" } else { "field" };
            let names = Vec::from_iter(known.all()).join("`, `");
            let hint = if names.is_empty() { names } else { format!("; the known ones are `{names}`") };
            return Err(Invalid::new(name, format_args!("unknown {what}{hint}")));
        }
        let fields = known.names.iter().rev().filter_map(|&name| match name {
            REST => Some((name, "", Self { taken: Some(known), ..self })),
            _ => Some((name, name, self.inner(object.get(name)?))),
        });
        Ok(Fields(fields.collect()))
    }

    fn variant(
        self,
        enum_name: &str,
        is_request: bool,
        choices: &'static [&'static str],
    ) -> Result<Variant<'a>> {
        const TAG_TAKEN: &Taken<'_> = &Taken { names: &[TAG], outer: None };
        let named = |name| Variant { name, name_path: "", content: self, content_path: "" };
        match (enum_name, self.value) {
            ("TextOr", Value::String(_)) => Ok(named("Text")),
            ("TextOr", Value::Object(_)) => Ok(named("Object")),
            ("TextOr", _) => Err(self.expected("a string or an object")),
            (_, Value::String(word)) => Ok(named(word)),
            (_, Value::Object(fields)) if is_request => {
                let tag = fields.get(TAG).ok_or_else(|| Invalid::missing_field(TAG))?;
                let name = self.inner(tag).text().map_err(|invalid| invalid.within(TAG))?;
                Ok(Variant {
                    name_path: TAG,
                    content: Self { taken: Some(TAG_TAKEN), ..self },
                    ..named(name)
                })
            }
            (_, Value::Object(fields))
                if let (Some((name, value)), 1) = (fields.iter().next(), fields.len()) =>
            {
                Ok(Variant { content: self.inner(value), content_path: name, ..named(name) })
            }
            _ => Err(self.expected(&format!("one of `{}`", choices.join("`, `")))),
        }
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
            Value::Array(_) => visitor.visit_seq(self.items()?),
            Value::Object(_) => visitor.visit_map(self.entries()?),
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
        visitor.visit_seq(self.items()?)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(self.entries()?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_map(self.fields(&Taken { names, outer: self.taken })?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let is_request = self.value.is_object() && (&visitor as &dyn Expected).to_string() == "request";
        visitor.visit_enum(self.variant(name, is_request, choices)?)
    }

    forward!(deserialize_u64: deserialize_u8 deserialize_u16 deserialize_u32);
    forward!(deserialize_str: deserialize_string deserialize_identifier);
    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct ignored_any
    }
}

struct Items<'a> {
    array: Reader<'a>,
    values: &'a [Value],
    next: usize,
}

impl Items<'_> {
    fn locate(&self, invalid: Invalid) -> Invalid {
        if self.array.is_all_text() { invalid } else { invalid.within(&format!("[{}]", self.next - 1)) }
    }
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Invalid;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(value) = self.values.get(self.next) else { return Ok(None) };
        self.next += 1;
        match seed.deserialize(self.array.inner(value)) {
            Ok(item) => Ok(Some(item)),
            Err(invalid) => Err(self.locate(invalid)),
        }
    }
}

/// The name, path and value of each field that is still to be read. The next one is last.
struct Fields<'a>(Vec<(&'a str, &'a str, Reader<'a>)>);

impl<'de> MapAccess<'de> for Fields<'_> {
    type Error = Invalid;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some((name, ..)) = self.0.last() else { return Ok(None) };
        Ok(Some(seed.deserialize(StrDeserializer::<Invalid>::new(name))?))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let (_, path, value) = self.0.pop().expect("a value is asked for after its key");
        match seed.deserialize(value) {
            Err(invalid) => Err(invalid.within(path)),
            read => read,
        }
    }
}

struct Variant<'a> {
    name: &'a str,
    name_path: &'static str,
    content: Reader<'a>,
    /// Empty, but for serde's own form of `{ name: content }`.
    content_path: &'a str,
}

impl Variant<'_> {
    /// A variant that is refused as a whole, such as an unsupported one, is refused for its name.
    fn locate(&self, invalid: Invalid) -> Invalid {
        let is_about_name = invalid.is_about_the_whole() && self.content_path.is_empty();
        invalid.within(if is_about_name { self.name_path } else { self.content_path })
    }
}

impl<'de> EnumAccess<'de> for Variant<'_> {
    type Error = Invalid;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        match seed.deserialize(StrDeserializer::<Invalid>::new(self.name)) {
            Ok(variant) => Ok((variant, self)),
            Err(invalid) => Err(invalid.within(self.name_path)),
        }
    }
}

impl<'de> VariantAccess<'de> for Variant<'_> {
    type Error = Invalid;

    fn unit_variant(self) -> Result<()> {
        match self.content.value {
            Value::String(_) if self.content_path.is_empty() => Ok(()),
            _ => Err(self.content.expected("a string")),
        }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.content).map_err(|invalid| self.locate(invalid))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.content.deserialize_seq(visitor).map_err(|invalid| self.locate(invalid))
    }

    fn struct_variant<V: Visitor<'de>>(self, names: &'static [&'static str], visitor: V) -> Result<V::Value> {
        self.content.deserialize_struct("", names, visitor).map_err(|invalid| self.locate(invalid))
    }
}
