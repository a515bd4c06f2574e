//! Maps with fixed keys. Each has one table of [`Key`]s, which reading, printing and the schema all walk.

use std::marker::PhantomData;

use serde_json::{Value as Json, json};
use tidegate_core::rule::{Flaw, did_you_mean};

use super::{Dialect, Form, Reader, joined};
use crate::document::{Node, Value};
use crate::scalar::excerpt;

const NO_VALUE: &str = "has no value";
pub const UNKNOWN_KEY: &str = "unknown key";
/// No map has nearly this many keys, and each unknown one costs a search for a suggestion.
const MOST_KEYS: usize = 100;

/// A struct whose fields are the keys of a map.
pub trait Keys: Sized + 'static {
    /// In the order in which they are printed.
    const KEYS: &'static [Key<Self>];
    /// The key that a message gives as an example.
    const USUAL_KEY: &'static str = Self::KEYS[0].name;

    /// Every key at its default. What a required key has here is never seen.
    fn defaults() -> Self;
}

pub struct Key<M> {
    /// As a file spells it.
    pub name: &'static str,
    pub about: &'static str,
    pub presence: Presence,
    pub read: fn(&mut M, &Node, &mut Reader),
    pub print: fn(&M, Dialect) -> Json,
    pub is_same: fn(&M, &M) -> bool,
    pub schema: fn(Dialect) -> Json,
    /// A custom resource has it under `metadata`, and not in its `spec`.
    pub is_metadata: bool,
}

/// What it means when a key is absent or has no value. A text completes "give …" in the message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Optional,
    /// Optional, but printed even at its default.
    AlwaysPrinted,
    Required(&'static str),
    /// With no value a safeguard is off, though it seems to be on. Stored files have such keys, and must go on loading.
    WarnIfEmpty(&'static str),
    /// With no value it would be off, where tasks or pods depend on it.
    RefuseIfEmpty(&'static str),
}

/// Declares a key: `key!(field: Form, "What it means.")`, or `key!("name" in field.part: Form, …)`.
macro_rules! key {
    ($field:ident: $form:ty, $about:expr) => {
        $crate::form::map::key!(@ stringify!($field), $field: $form, $about)
    };
    ($name:literal in $($field:ident).+: $form:ty, $about:expr) => {
        $crate::form::map::key!(@ $name, $($field).+: $form, $about)
    };
    (@ $name:expr, $($field:ident).+: $form:ty, $about:expr) => {
        $crate::form::map::Key::<Self> {
            name: $name,
            about: $about,
            presence: $crate::form::map::Presence::Optional,
            read: |map, node, reader| {
                if let Some(value) = <$form as $crate::form::Form>::read(node, reader) {
                    map.$($field).+ = value;
                }
            },
            print: |map, dialect| <$form as $crate::form::Form>::print(&map.$($field).+, dialect),
            is_same: |one, other| one.$($field).+ == other.$($field).+,
            schema: <$form as $crate::form::Form>::schema,
            is_metadata: false,
        }
    };
}
pub(crate) use key;

impl<M> Key<M> {
    pub const fn required(self, what: &'static str) -> Self {
        Self { presence: Presence::Required(what), ..self }
    }

    pub const fn always_printed(self) -> Self {
        Self { presence: Presence::AlwaysPrinted, ..self }
    }

    pub const fn warn_if_empty(self, what: &'static str) -> Self {
        Self { presence: Presence::WarnIfEmpty(what), ..self }
    }

    pub const fn refuse_if_empty(self, what: &'static str) -> Self {
        Self { presence: Presence::RefuseIfEmpty(what), ..self }
    }

    pub const fn in_metadata(self) -> Self {
        Self { is_metadata: true, ..self }
    }
}

fn keys<M: Keys>(dialect: Dialect) -> impl Iterator<Item = &'static Key<M>> + Clone {
    M::KEYS.iter().filter(move |key| dialect == Dialect::File || !key.is_metadata)
}

/// A map that has been read, for checks that concern several of its keys.
pub struct Written<'a> {
    node: &'a Node,
    reader: &'a mut Reader,
}

impl Written<'_> {
    pub fn dialect(&self) -> Dialect {
        self.reader.dialect
    }

    /// Whether the key is there. In a file it needs no value; the API server drops a key that has none.
    pub fn names(&self, key: &str) -> bool {
        if self.dialect() == Dialect::File { self.get(key).is_some() } else { self.has(key) }
    }

    /// Whether the key has a value, be it right or wrong.
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some_and(|node| !self.dialect().is_blank(node))
    }

    pub fn require(&mut self, key: &'static str, what: &str) {
        if !self.has(key) {
            self.flaw(key, NO_VALUE, format!("give {what}"));
        }
    }

    pub fn flaw(&mut self, key: &'static str, cause: impl Into<String>, fix: impl Into<String>) {
        let path = self.dialect().spell(key);
        self.reader.flaw(&path, cause, fix);
    }

    fn get(&self, key: &str) -> Option<&Node> {
        self.node.entries().iter().find(|(written, _)| self.dialect().is_key(written, key)).map(|(_, node)| node)
    }
}

/// Reads every key, whatever is wrong with the others, and lets `finish` make a value of them.
pub fn read<M: Keys, T>(
    node: &Node,
    reader: &mut Reader,
    finish: impl FnOnce(M, &mut Written) -> Option<T>,
) -> Option<T> {
    let (dialect, first_flaw) = (reader.dialect, reader.flaws.len());
    let Value::Map(entries) = &node.value else {
        let fix = format!("write it as {{{}: …}}", dialect.spell(M::USUAL_KEY));
        reader.flaw("", "should be a map of keys and values", fix);
        return None;
    };
    let mut map = M::defaults();
    let (mut seen, mut unknown) = (Vec::with_capacity(entries.len().min(MOST_KEYS)), Vec::new());
    for (written, node) in entries.iter().take(MOST_KEYS) {
        match find::<M>(written, dialect) {
            Some(key) if seen.contains(&key.name) => {
                reader.flaw(&dialect.spell(key.name), "is given twice", "remove one of the two");
            }
            Some(key) if dialect.is_blank(node) => {
                seen.push(key.name);
                note_no_value(key.name, key.presence, reader);
            }
            Some(key) => {
                seen.push(key.name);
                reader.within(|| dialect.spell(key.name).into(), |reader| (key.read)(&mut map, node, reader));
            }
            None => unknown.push(written),
        }
    }
    for key in keys::<M>(dialect) {
        if matches!(key.presence, Presence::Required(_)) && !seen.contains(&key.name) {
            note_no_value(key.name, key.presence, reader);
        }
    }
    let value = finish(map, &mut Written { node, reader });
    for written in unknown {
        let known: Vec<_> = keys::<M>(dialect).map(|key| dialect.spell(key.name)).collect();
        note_unknown(written, did_you_mean(written, known.iter().map(|key| &**key)), first_flaw, reader);
    }
    if reader.flaws.len() == first_flaw { value } else { None }
}

fn find<M: Keys>(written: &str, dialect: Dialect) -> Option<&'static Key<M>> {
    // Nearly every key in a file is written exactly, which is much quicker to see.
    if dialect == Dialect::File
        && let Some(key) = M::KEYS.iter().find(|key| key.name == written)
    {
        return Some(key);
    }
    keys::<M>(dialect).find(|key| dialect.is_key(written, key.name))
}

fn note_no_value(key: &'static str, presence: Presence, reader: &mut Reader) {
    let path = reader.dialect.spell(key);
    let empty = |what| Flaw::new(&*path, "is empty", format!("give {what}, or remove the key"));
    match presence {
        Presence::Optional | Presence::AlwaysPrinted => {}
        Presence::Required(what) => reader.flaw(&path, NO_VALUE, format!("give {what}")),
        Presence::WarnIfEmpty(what) => reader.warnings.push(empty(what)),
        Presence::RefuseIfEmpty(what) => reader.flaws.push(empty(what)),
    }
}

fn note_unknown(key: &str, suggestion: String, first_flaw: usize, reader: &mut Reader) {
    if !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_digit()) {
        let fix = "a comma ends a value here, so write 0.5 for 0,5 and 1500 for 1,500";
        return reader.flaw(&excerpt(key), UNKNOWN_KEY, fix);
    }
    // A slip in a key also makes that key seem missing, which need not be said twice.
    let mut own = reader.flaws.split_off(first_flaw);
    own.retain(|flaw| flaw.cause != NO_VALUE || !suggestion.contains(&format!("`{}`", flaw.path)));
    reader.flaws.append(&mut own);
    reader.flaw(&excerpt(key), UNKNOWN_KEY, suggestion);
}

/// The keys that are not at their default; null if there is none.
pub fn print<M: Keys>(map: &M, dialect: Dialect) -> Json {
    let defaults = M::defaults();
    let mut printed = serde_json::Map::new();
    for key in keys::<M>(dialect) {
        let is_always_printed = matches!(key.presence, Presence::Required(_) | Presence::AlwaysPrinted);
        if !is_always_printed && (key.is_same)(map, &defaults) {
            continue;
        }
        let value = (key.print)(map, dialect);
        if !value.is_null() {
            printed.insert(dialect.spell(key.name).into(), value);
        }
    }
    if printed.is_empty() { Json::Null } else { printed.into() }
}

pub fn schema<M: Keys>(dialect: Dialect) -> Json {
    let mut schema = json!({"type": "object", "properties": {}});
    let mut required = Vec::new();
    for key in keys::<M>(dialect) {
        let mut property = joined(json!({"description": key.about}), (key.schema)(dialect));
        match key.presence {
            Presence::Required(_) => required.push(dialect.spell(key.name)),
            // Else the API server would drop the empty key, and we could not refuse it.
            Presence::RefuseIfEmpty(_) if dialect == Dialect::Resource => property["nullable"] = true.into(),
            _ => {}
        }
        schema["properties"][&*dialect.spell(key.name)] = property;
    }
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    // A CRD's schema cannot have this beside `properties`; the API server handles unknown keys itself.
    if dialect == Dialect::File {
        schema["additionalProperties"] = false.into();
    }
    schema
}

/// For a schema's `oneOf` or `anyOf`: each of these keys, as required.
pub fn each_required(keys: &[&'static str], dialect: Dialect) -> Json {
    keys.iter().map(|key| json!({"required": [dialect.spell(key)]})).collect()
}

/// The form of a struct whose keys need no check beyond their own.
pub struct Map<M>(PhantomData<M>);

impl<M: Keys> Form for Map<M> {
    type Value = M;

    fn read(node: &Node, reader: &mut Reader) -> Option<M> {
        read(node, reader, |map, _| Some(map))
    }

    fn print(map: &M, dialect: Dialect) -> Json {
        print(map, dialect)
    }

    fn schema(dialect: Dialect) -> Json {
        schema::<M>(dialect)
    }
}
