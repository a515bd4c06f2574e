//! Reads a URL's options, or a source's keys, into a struct that derives `Deserialize`.
//!
//! Serde's usual errors quote the value, and any value here may be a secret in the wrong place. These name only the
//! key. Text serves as a number or a boolean, since a URL has nothing else, and a choice may be in any letter case.

use std::fmt::Display;
use std::str::FromStr;

use serde::Deserialize;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, Expected, IntoDeserializer, Unexpected, Visitor};
use serde_json::{Map, Value};

pub type Keys = Map<String, Value>;

/// For a kind of source that has no options, or no keys, of its own.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Debug, thiserror::Error)]
enum Mistake {
    #[error("an unknown key")]
    Unknown { key: String, known: &'static [&'static str] },
    /// What is wrong with a value, before its key is known.
    #[error("{0}")]
    Value(String),
    #[error("{0}")]
    Placed(String),
}

/// `what` is the word for one key in an error, such as "URL option".
pub fn read<T: DeserializeOwned>(keys: &Keys, what: &str) -> Result<T, String> {
    T::deserialize(entries(keys)).map_err(|mistake| match mistake {
        Mistake::Unknown { key, known } => unknown(what, &key, known),
        Mistake::Value(text) | Mistake::Placed(text) => text,
    })
}

/// The keys of a struct that has `deny_unknown_fields`.
pub fn key_names<T: DeserializeOwned>() -> &'static [&'static str] {
    match T::deserialize(entries(&Keys::from_iter([(String::new(), Value::Null)]))) {
        Err(Mistake::Unknown { known, .. }) => known,
        _ => &[],
    }
}

/// Repeats the word only where it is plainly a typo. Otherwise it may be a piece of a password.
pub fn unknown(what: &str, word: &str, known: &[&str]) -> String {
    match typo_for(word, known) {
        Some(meant) => format!("unknown {what} `{word}`; did you mean `{meant}`?"),
        None if known.is_empty() => format!("it takes no {what}"),
        None => format!("unknown {what}; the choices are {}", known.join(", ")),
    }
}

/// The closest known word, if it is at most two edits away.
pub fn typo_for<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let meant = tidegate_core::rule::closest(word, known.iter().copied())?;
    (strsim::damerau_levenshtein(&word.to_ascii_lowercase(), meant) <= 2).then_some(meant)
}

impl de::Error for Mistake {
    fn custom<T: Display>(text: T) -> Self {
        Self::Value(text.to_string())
    }

    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::Value(format!("must be {expected}"))
    }

    fn invalid_value(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::Value(format!("must be {expected}"))
    }

    fn unknown_variant(_: &str, choices: &'static [&'static str]) -> Self {
        Self::Value(match choices {
            [others @ .., last] if !others.is_empty() => format!("is one of {} and {last}", others.join(", ")),
            _ => format!("can only be {}", choices.concat()),
        })
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::Unknown { key: key.into(), known }
    }

    fn missing_field(key: &'static str) -> Self {
        Self::Placed(format!("`{key}` is missing"))
    }
}

fn entries(keys: &Keys) -> MapDeserializer<'_, impl Iterator<Item = (&str, Entry<'_>)>, Mistake> {
    MapDeserializer::new(keys.iter().map(|(key, value)| (key.as_str(), Entry { key, value })))
}

#[derive(Clone, Copy)]
struct Entry<'a> {
    key: &'a str,
    value: &'a Value,
}

impl Entry<'_> {
    fn place(self, mistake: Mistake) -> Mistake {
        match mistake {
            Mistake::Value(text) => Mistake::Placed(format!("`{}` {text}", self.key)),
            placed => placed,
        }
    }

    fn must_be(self, what: &str) -> Mistake {
        self.place(Mistake::Value(format!("must be {what}")))
    }

    fn parse<T: FromStr>(self, what: &str) -> Result<T, Mistake> {
        let text = self.value.as_str().map_or_else(|| self.value.to_string(), str::to_ascii_lowercase);
        text.parse().map_err(|_| self.must_be(what))
    }
}

impl<'de> IntoDeserializer<'de, Mistake> for Entry<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! parsed {
    ($($method:ident => $visit:ident, $what:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
            visitor.$visit(self.parse($what)?).map_err(|mistake| self.place(mistake))
        }
    )*};
}

impl<'de> Deserializer<'de> for Entry<'de> {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        let outcome = match self.value {
            Value::String(text) => visitor.visit_str(text),
            Value::Number(number) if number.is_u64() => visitor.visit_string(number.to_string()),
            Value::Object(keys) => visitor.visit_map(entries(keys)),
            Value::Array(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.iter().map(|value| Entry { value, ..self })))
            }
            _ => Err(self.must_be("text; put it in quotes")),
        };
        outcome.map_err(|mistake| self.place(mistake))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_some(self).map_err(|mistake| self.place(mistake))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        if !self.value.is_object() {
            return Err(self.must_be("a mapping of `key: value` lines"));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        let given = self.value.as_str().unwrap_or_default();
        let choice = choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(given));
        visitor.visit_enum(choice.unwrap_or(given).into_deserializer()).map_err(|mistake| self.place(mistake))
    }

    parsed! {
        deserialize_bool => visit_bool, "true or false";
        deserialize_u16 => visit_u16, "a whole number from 0 to 65535";
        deserialize_u32 => visit_u32, "a whole number";
        deserialize_u64 => visit_u64, "a whole number";
        deserialize_f64 => visit_f64, "a number";
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 f32 char str string bytes byte_buf unit unit_struct seq tuple tuple_struct struct identifier
        ignored_any
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Example {
        name: Option<String>,
        port: Option<u16>,
        verify: bool,
        size: Option<Size>,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum Size {
        Small,
        Large,
    }

    fn example(keys: Value) -> Result<Example, String> {
        read(keys.as_object().unwrap(), "key")
    }

    #[test]
    fn text_serves_as_a_number_and_a_number_as_text() {
        let expected = Example { name: Some("7".into()), port: Some(80), verify: true, size: Some(Size::Large) };
        assert_eq!(example(json!({"name": 7, "port": "80", "verify": "True", "size": "LARGE"})), Ok(expected));
        assert_eq!(key_names::<Example>(), ["name", "port", "verify", "size"]);
    }

    #[test]
    fn a_mistake_names_its_key_and_never_its_value() {
        for (keys, error) in [
            (json!({"port": "hunter2"}), "`port` must be a whole number from 0 to 65535"),
            (json!({"name": ["hunter2"]}), "`name` must be a string"),
            (json!({"size": "hunter2"}), "`size` is one of small and large"),
            (json!({"hunter2": "x"}), "unknown key; the choices are name, port, verify, size"),
            (json!({"prot": "hunter2"}), "unknown key `prot`; did you mean `port`?"),
        ] {
            assert_eq!(example(keys).unwrap_err(), error);
        }
    }
}
