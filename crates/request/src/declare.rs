//! The macros that declare what a client sends.

/// Declares structs, which are objects, and enums, which are objects that name their variant in `type`.
///
/// - A field is required, unless it is an `Option`, an [`Omittable`](crate::Omittable), a `Vec` or a
///   [`MetadataPatch`](crate::MetadataPatch).
/// - The fields of a field called `rest` count as those of its struct. So do those of a variant's one unnamed field.
/// - A field whose name starts with `_` is checked and then not used, since it can only say what is true anyway.
/// - `#[name = ".."]` gives a field or a variant another name. Any other attribute of a field, such as
///   `#[pattern = ".."]`, goes into its schema, and so does its comment.
#[macro_export]
macro_rules! requests {
    ($($(#[$meta:meta])* $visibility:vis $keyword:ident $name:ident $(<const $size:ident: usize>)? { $($body:tt)* })*) => {$(
        $crate::declare! { $keyword [$(#[$meta])*] $visibility $name [$($size)?] $($body)* }
    )*};
}

#[doc(hidden)]
#[macro_export]
macro_rules! declare {
    (struct [$($meta:tt)*] $visibility:vis $name:ident [$($size:ident)?]
        $($(#[$key:ident = $value:literal])* $field_visibility:vis $field:ident: $type:ty),* $(,)?
    ) => {
        $($meta)*
        $visibility struct $name $(<const $size: usize>)? { $($field_visibility $field: $type),* }

        impl $(<const $size: usize>)? $crate::Request for $name $(<$size>)? {
            const SHAPE: &$crate::Shape = &$crate::Shape::Object {
                name: stringify!($name),
                fields: &[$($crate::declare!(field $field: $type, $($key = $value)*)),*],
            };

            fn read(reader: $crate::Reader<'_>) -> std::result::Result<Self, $crate::Invalid> {
                let _fields = &mut reader.fields(Self::SHAPE)?;
                Ok(Self { $($field: _fields.read_next()?),* })
            }
        }
    };
    (enum [$($meta:tt)*] $visibility:vis $name:ident []
        $(
            $(#[name = $tag:literal])? $variant:ident
            $({ $($(#[$key:ident = $value:literal])* $field:ident: $type:ty),* $(,)? })?
            $(($rest:ty))?
        ),* $(,)?
    ) => {
        $($meta)*
        $visibility enum $name { $($variant $({ $($field: $type),* })? $(($rest))?),* }

        impl $crate::Request for $name {
            const SHAPE: &$crate::Shape = &$crate::Shape::Union {
                name: stringify!($name),
                variants: &[$($crate::Variant {
                    identifier: stringify!($variant),
                    name: [$($tag,)? stringify!($variant)][0],
                    fields: &[
                        $($($crate::declare!(field $field: $type, $($key = $value)*)),*)?
                        $($crate::declare!(field rest: $rest,))?
                    ],
                }),*],
            };

            fn read(reader: $crate::Reader<'_>) -> std::result::Result<Self, $crate::Invalid> {
                let (variant, _fields) = &mut reader.variant(Self::SHAPE)?;
                Ok(match *variant {
                    $(stringify!($variant) => {
                        Self::$variant $({ $($field: _fields.read_next()?),* })? $((_fields.read_next::<$rest>()?))?
                    })*
                    _ => unreachable!("the variant is one of those in the shape"),
                })
            }
        }
    };
    (field $field:ident: $type:ty, $($key:ident = $value:literal)*) => {
        $crate::Field {
            identifier: stringify!($field),
            attributes: &[$((stringify!($key), $value)),*],
            shape: <$type as $crate::Request>::SHAPE,
        }
    };
}

/// Declares enums that are one word each. Replies may have them too.
#[macro_export]
macro_rules! words {
    ($($(#[$meta:meta])* $visibility:vis enum $name:ident { $($variants:tt)* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "snake_case")]
        $(#[$meta])*
        $visibility enum $name { $($variants)* }

        $crate::read_by_serde!($name);
    )*};
}

#[doc(hidden)]
#[macro_export]
macro_rules! read_by_serde {
    ($($type:ty),* $(,)?) => {$(
        impl $crate::Request for $type {
            const SHAPE: &$crate::Shape = &$crate::Shape::Described(|types| types.subschema_for::<Self>());

            fn read(reader: $crate::Reader<'_>) -> std::result::Result<Self, $crate::Invalid> {
                serde::Deserialize::deserialize(reader)
            }
        }
    )*};
}

/// Declares strings that must pass a test. Each has its name, the test, what it must be, and any more of its schema.
#[macro_export]
macro_rules! checked_texts {
    ($($visibility:vis $name:ident($is_valid:expr, $rule:literal $(, $key:literal: $value:expr)*);)*) => {$(
        $visibility struct $name($visibility String);

        impl $crate::Request for $name {
            const SHAPE: &$crate::Shape = &$crate::Shape::Described(|_| schemars::json_schema!({
                "type": "string",
                "description": concat!("It must be ", $rule, "."),
                $($key: $value,)*
            }));

            fn read(reader: $crate::Reader<'_>) -> std::result::Result<Self, $crate::Invalid> {
                Ok(Self(reader.checked_text($is_valid, $rule)?))
            }
        }
    )*};
}

/// Declares the content of a variant that the API has and reinsman does not. The variant is refused by that name.
#[macro_export]
macro_rules! unsupported {
    ($visibility:vis $name:ident, $what:literal) => {
        $visibility enum $name {}

        impl $crate::Request for $name {
            const SHAPE: &$crate::Shape = &$crate::Shape::Unsupported($what);

            fn read(_: $crate::Reader<'_>) -> std::result::Result<Self, $crate::Invalid> {
                Err($crate::Invalid::unsupported("", $what))
            }
        }
    };
}
