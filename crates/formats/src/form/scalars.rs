//! The forms of single values. A schema has the limits that it can state; the core checks them all.

use std::marker::PhantomData;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::{Value as Json, json};
use tidegate_core::rule::{MAX_PODS, TimeOfDay, did_you_mean};
use tidegate_core::time::Brief;
use tidegate_core::{Name, quantity};

use super::{Dialect, Form, Reader, joined};
use crate::document::Node;
use crate::scalar::{self, BINARY_UNITS, DecimalMark, Error};

/// A form that is one piece of text in a document.
pub trait Scalar {
    type Value;

    fn parse(text: &str, dialect: Dialect) -> Result<Self::Value, Error>;

    fn show(value: &Self::Value) -> Json;

    fn describe(dialect: Dialect) -> Json;
}

impl<S: Scalar> Form for S {
    type Value = S::Value;

    fn read(node: &Node, reader: &mut Reader) -> Option<S::Value> {
        parse(node, reader, S::parse)
    }

    fn print(value: &S::Value, _: Dialect) -> Json {
        S::show(value)
    }

    fn schema(dialect: Dialect) -> Json {
        S::describe(dialect)
    }
}

pub fn parse<T>(node: &Node, reader: &mut Reader, parse: fn(&str, Dialect) -> Result<T, Error>) -> Option<T> {
    let Some(text) = reader.dialect.text(node) else {
        reader.flaw("", "should be a single value", "write one, in quotes if need be");
        return None;
    };
    parse(text, reader.dialect).map_err(|error| reader.flaw("", error.cause, error.fix)).ok()
}

pub struct Text;

impl Scalar for Text {
    type Value = Name;

    fn parse(text: &str, _: Dialect) -> Result<Name, Error> {
        Ok(text.into())
    }

    fn show(name: &Name) -> Json {
        (&**name).into()
    }

    fn describe(_: Dialect) -> Json {
        json!({"type": "string", "minLength": 1})
    }
}

/// Kubernetes writes these in lower case, so a capital that a spreadsheet added can mean nothing else.
pub struct LowerCase;

impl Scalar for LowerCase {
    type Value = Name;

    fn parse(text: &str, dialect: Dialect) -> Result<Name, Error> {
        Ok(if dialect == Dialect::File { text.to_ascii_lowercase().into() } else { text.into() })
    }

    fn show(name: &Name) -> Json {
        Text::show(name)
    }

    fn describe(dialect: Dialect) -> Json {
        Text::describe(dialect)
    }
}

/// The name of something in Kubernetes.
pub struct ObjectName<const LONGEST: usize = 253>;
pub type Label = ObjectName<63>;

impl<const LONGEST: usize> Scalar for ObjectName<LONGEST> {
    type Value = Name;

    fn parse(text: &str, dialect: Dialect) -> Result<Name, Error> {
        LowerCase::parse(text, dialect)
    }

    fn show(name: &Name) -> Json {
        Text::show(name)
    }

    fn describe(_: Dialect) -> Json {
        json!({"type": "string", "pattern": "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", "maxLength": LONGEST})
    }
}

pub struct Switch;

impl Scalar for Switch {
    type Value = bool;

    /// A boolean column reads as `t` or `f` in PostgreSQL, and as 1 or 0 in SQLite and MySQL.
    fn parse(text: &str, dialect: Dialect) -> Result<bool, Error> {
        let wrong = || Error::not(text, "a choice here", "use `true` or `false`");
        if dialect == Dialect::Resource {
            return text.parse().map_err(|_| wrong());
        }
        match (&*text.to_ascii_lowercase(), Number::parse(text, dialect)) {
            ("true" | "t" | "yes" | "y" | "on", _) | (_, Ok(1.0)) => Ok(true),
            ("false" | "f" | "no" | "n" | "off", _) | (_, Ok(0.0)) => Ok(false),
            _ => Err(wrong()),
        }
    }

    fn show(is_on: &bool) -> Json {
        (*is_on).into()
    }

    fn describe(_: Dialect) -> Json {
        json!({"type": "boolean"})
    }
}

/// An enum that is written as one of a few words.
pub trait Words: Copy + PartialEq + 'static {
    const WORDS: &'static [(&'static str, Self)];
}

pub struct Choice<T>(PhantomData<T>);

impl<T: Words> Scalar for Choice<T> {
    type Value = T;

    fn parse(text: &str, dialect: Dialect) -> Result<T, Error> {
        let chosen = T::WORDS.iter().find(|(word, _)| dialect.is_word(text, word)).map(|(_, value)| *value);
        let words = T::WORDS.iter().map(|(word, _)| *word);
        chosen.ok_or_else(|| Error::not(text, "a choice here", did_you_mean(text, words)))
    }

    fn show(value: &T) -> Json {
        T::WORDS.iter().find(|(_, meaning)| meaning == value).map(|(word, _)| *word).into()
    }

    fn describe(_: Dialect) -> Json {
        json!({"type": "string", "enum": T::WORDS.iter().map(|(word, _)| *word).collect::<Json>()})
    }
}

pub struct Number;

impl Scalar for Number {
    type Value = f64;

    fn parse(text: &str, dialect: Dialect) -> Result<f64, Error> {
        match dialect {
            Dialect::File => scalar::number(text, DecimalMark::LikelyPoint),
            Dialect::Resource => {
                let number = text.parse().ok().filter(|number: &f64| number.is_finite());
                number.ok_or_else(|| Error::not(text, "a number", "write it in digits, such as 10 or 0.5"))
            }
        }
    }

    fn show(&number: &f64) -> Json {
        if number.fract() == 0.0 && number.abs() < 1e15 { (number as i64).into() } else { number.into() }
    }

    fn describe(_: Dialect) -> Json {
        json!({"type": "number"})
    }
}

/// A number of zero or more.
pub struct Amount;

impl Scalar for Amount {
    type Value = f64;

    fn parse(text: &str, dialect: Dialect) -> Result<f64, Error> {
        Number::parse(text, dialect)
    }

    fn show(number: &f64) -> Json {
        Number::show(number)
    }

    fn describe(_: Dialect) -> Json {
        json!({"type": "number", "minimum": 0})
    }
}

/// A number above zero.
pub struct Positive;

impl Scalar for Positive {
    type Value = f64;

    fn parse(text: &str, dialect: Dialect) -> Result<f64, Error> {
        Number::parse(text, dialect)
    }

    fn show(number: &f64) -> Json {
        Number::show(number)
    }

    fn describe(dialect: Dialect) -> Json {
        match dialect {
            Dialect::File => json!({"type": "number", "exclusiveMinimum": 0}),
            Dialect::Resource => json!({"type": "number", "minimum": 0, "exclusiveMinimum": true}),
        }
    }
}

pub struct Percent;

impl Scalar for Percent {
    type Value = f64;

    fn parse(text: &str, dialect: Dialect) -> Result<f64, Error> {
        Number::parse(if dialect == Dialect::File { text.trim_end_matches(['%', ' ']) } else { text }, dialect)
    }

    fn show(number: &f64) -> Json {
        Number::show(number)
    }

    fn describe(dialect: Dialect) -> Json {
        Positive::describe(dialect)
    }
}

pub struct Whole<const LEAST: u32, const MOST: u32>;
pub type Pods<const LEAST: u32 = 0> = Whole<LEAST, MAX_PODS>;
/// Of a budget.
pub type Units<const LEAST: u32> = Whole<LEAST, 1_000_000_000>;

impl<const LEAST: u32, const MOST: u32> Scalar for Whole<LEAST, MOST> {
    type Value = u32;

    fn parse(text: &str, dialect: Dialect) -> Result<u32, Error> {
        whole(text, dialect)?.try_into().map_err(|_| Error::not(text, "a count", format!("use 0 to {}", u32::MAX)))
    }

    fn show(count: &u32) -> Json {
        (*count).into()
    }

    fn describe(_: Dialect) -> Json {
        json!({"type": "integer", "minimum": LEAST, "maximum": MOST})
    }
}

pub struct Integer;

impl Scalar for Integer {
    type Value = i32;

    fn parse(text: &str, dialect: Dialect) -> Result<i32, Error> {
        let out_of_range = |_| Error::not(text, "in range", format!("use {} to {}", i32::MIN, i32::MAX));
        whole(text, dialect)?.try_into().map_err(out_of_range)
    }

    fn show(integer: &i32) -> Json {
        (*integer).into()
    }

    fn describe(_: Dialect) -> Json {
        json!({"type": "integer", "minimum": i32::MIN, "maximum": i32::MAX})
    }
}

fn whole(text: &str, dialect: Dialect) -> Result<i64, Error> {
    let number = Number::parse(text, dialect)?;
    if number.fract() == 0.0 { Ok(number as i64) } else { Err(Error::not(text, "a whole number", "round it")) }
}

/// A duration.
pub struct Time;

impl Scalar for Time {
    type Value = Duration;

    fn parse(text: &str, dialect: Dialect) -> Result<Duration, Error> {
        let units = || text.split(|c: char| c.is_ascii_digit() || c == '.').filter(|unit| !unit.is_empty());
        let fits_pattern =
            || text.ends_with(char::is_alphabetic) && units().all(|unit| ["ms", "s", "m", "h", "d"].contains(&unit));
        if dialect == Dialect::Resource && !fits_pattern() {
            return Err(Error::not(text, "a duration", "write it like 30s, 5m or 1h30m"));
        }
        scalar::duration(text)
    }

    fn show(duration: &Duration) -> Json {
        Brief(*duration).to_string().into()
    }

    fn describe(dialect: Dialect) -> Json {
        match dialect {
            Dialect::File => json!({"type": ["string", "number"]}),
            Dialect::Resource => json!({"type": "string", "pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+$"}),
        }
    }
}

pub struct Bytes;

impl Scalar for Bytes {
    type Value = u64;

    fn parse(text: &str, dialect: Dialect) -> Result<u64, Error> {
        amount(text, dialect).map(|bytes| bytes as u64)
    }

    fn show(&bytes: &u64) -> Json {
        match (bytes.trailing_zeros() as usize / 10).min(BINARY_UNITS.len()) {
            0 => bytes.to_string().into(),
            power => format!("{}{}", bytes >> (10 * power), BINARY_UNITS[power - 1]).into(),
        }
    }

    fn describe(dialect: Dialect) -> Json {
        text_or_integer(dialect)
    }
}

/// Of CPU.
pub struct Cores;

impl Scalar for Cores {
    type Value = f64;

    fn parse(text: &str, dialect: Dialect) -> Result<f64, Error> {
        amount(text, dialect)
    }

    fn show(&cores: &f64) -> Json {
        let thousandths = (cores * 1000.0).round();
        if cores.fract() == 0.0 {
            Number::show(&cores)
        } else if thousandths / 1000.0 == cores {
            format!("{thousandths}m").into()
        } else {
            cores.to_string().into()
        }
    }

    fn describe(dialect: Dialect) -> Json {
        match dialect {
            Dialect::File => json!({"type": ["string", "number"]}),
            Dialect::Resource => text_or_integer(dialect),
        }
    }
}

/// A Kubernetes quantity.
fn amount(text: &str, dialect: Dialect) -> Result<f64, Error> {
    match dialect {
        Dialect::File => scalar::quantity(text),
        Dialect::Resource => {
            quantity::parse(text).ok_or_else(|| Error::not(text, "a quantity", "write it like 512Mi, 1Gi or 500m"))
        }
    }
}

pub fn text_or_integer(dialect: Dialect) -> Json {
    match dialect {
        Dialect::File => json!({"type": ["string", "integer"]}),
        Dialect::Resource => json!({"x-kubernetes-int-or-string": true}),
    }
}

/// A time of day.
pub struct Clock;

impl Scalar for Clock {
    type Value = TimeOfDay;

    fn parse(text: &str, dialect: Dialect) -> Result<TimeOfDay, Error> {
        let time = scalar::time_of_day(text)?;
        let printed = || time.to_string();
        if dialect == Dialect::Resource && text != printed() && printed().strip_prefix('0') != Some(text) {
            return Err(Error::not(text, "a time of day", format!("write it as \"{time}\"")));
        }
        Ok(time)
    }

    fn show(time: &TimeOfDay) -> Json {
        time.to_string().into()
    }

    fn describe(dialect: Dialect) -> Json {
        joined(Text::describe(dialect), json!({"pattern": "^([01]?[0-9]|2[0-4]):[0-5][0-9]$"}))
    }
}

pub struct Zone;

impl Scalar for Zone {
    type Value = TimeZone;

    fn parse(text: &str, _: Dialect) -> Result<TimeZone, Error> {
        scalar::zone(text)
    }

    fn show(zone: &TimeZone) -> Json {
        zone.iana_name().into()
    }

    fn describe(dialect: Dialect) -> Json {
        Text::describe(dialect)
    }
}
