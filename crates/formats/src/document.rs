//! YAML and JSON as a tree that remembers its lines.
//!
//! Every scalar stays text, and whoever reads the tree says what type it should be. So `name: 007` and `max: "5"` both
//! mean what they look like, and database rows fit the same tree.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use crate::same_word;
use crate::scalar::excerpt;

const MAX_DEPTH: usize = 64;
/// The memory that a tree may take, with its aliases expanded. 10,000 consumers take about a tenth of it.
const MAX_TREE_BYTES: usize = 128 << 20;
/// Aliases may multiply the size of a file by this much, which lets an alias bomb be refused while it is small.
const MAX_GROWTH: usize = 1_000;
/// What a byte of text can grow to without any alias.
const PLAIN_GROWTH: usize = 2 * size_of::<Node>();

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    pub line: u64,
    pub cause: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    /// Its line in a file, or its row in a table.
    pub line: u64,
    pub value: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Value {
    #[default]
    Null,
    Text(Box<str>),
    List(Vec<Node>),
    Map(Vec<(Cow<'static, str>, Node)>),
}

impl Node {
    pub fn text(line: u64, text: impl Into<Box<str>>) -> Self {
        Self { line, value: Value::Text(text.into()) }
    }

    pub fn map(line: u64) -> Self {
        Self { line, value: Value::Map(Vec::new()) }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn is_blank(&self) -> bool {
        self.value == Value::Null || self.as_text().is_some_and(|text| text.trim().is_empty())
    }

    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn entries(&self) -> &[(Cow<'static, str>, Self)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// The value of a key, in any letter case.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(written, _)| same_word(written, key)).map(|(_, node)| node)
    }

    /// The value of a key, which is added if need be. A node that is not a map becomes one.
    pub fn entry(&mut self, key: impl Into<Cow<'static, str>>) -> &mut Self {
        let key = key.into();
        if !matches!(self.value, Value::Map(_)) {
            self.value = Value::Map(Vec::new());
        }
        let Value::Map(entries) = &mut self.value else { unreachable!("it was just made a map") };
        let index = entries.iter().position(|(written, _)| *written == key).unwrap_or(entries.len());
        if index == entries.len() {
            entries.push((key, Self { line: self.line, value: Value::Null }));
        }
        &mut entries[index].1
    }

    /// The value at a path such as `scale_down.window`, which is added if need be.
    pub fn entry_at(&mut self, path: &'static str) -> &mut Self {
        path.split('.').fold(self, |node, key| node.entry(key))
    }

    /// Adds an item. A node that is not a list becomes one.
    pub fn push(&mut self, item: Self) {
        match &mut self.value {
            Value::List(items) => items.push(item),
            other => *other = Value::List(vec![item]),
        }
    }

    /// The line of a path such as `queues[0].threshold`, or of as much of that path as exists.
    pub fn line_of(&self, path: &str) -> u64 {
        let mut node = self;
        for step in path.split(['.', '[']) {
            let index = step.strip_suffix(']').and_then(|index| index.parse::<usize>().ok());
            let Some(next) = index.map_or_else(|| node.get(step), |index| node.items().get(index)) else { break };
            node = next;
        }
        node.line
    }

    /// The memory that it takes, and how deep it is.
    fn measure(&self) -> (usize, usize) {
        let items = self.items().iter().map(|item| (0, item));
        let entries = self.entries().iter().map(|(key, node)| (size_of_val(key) + key.len(), node));
        let own = size_of::<Self>() + self.as_text().map_or(0, str::len);
        items.chain(entries).fold((own, 0), |(bytes, depth), (key_bytes, child)| {
            let (child_bytes, child_depth) = child.measure();
            (bytes + key_bytes + child_bytes, depth.max(child_depth + 1))
        })
    }
}

impl From<&serde_json::Value> for Node {
    fn from(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        let value = match json {
            Json::Null => Value::Null,
            Json::String(text) => Value::Text(text.as_str().into()),
            Json::Bool(_) | Json::Number(_) => Value::Text(json.to_string().into()),
            Json::Array(items) => Value::List(items.iter().map(Self::from).collect()),
            Json::Object(map) => Value::Map(map.iter().map(|(key, json)| (key.clone().into(), json.into())).collect()),
        };
        Self { line: 0, value }
    }
}

/// The documents in `text`, without the empty ones.
pub fn parse(text: &str) -> Result<Vec<Node>, Error> {
    parse_within(text, (text.len() + 1_000).saturating_mul(MAX_GROWTH))
}

/// A value that a cell or an annotation holds as text. One file can have thousands, so aliases get no room to grow.
pub fn parse_embedded(text: &str) -> Option<Node> {
    parse_within(text, text.len().saturating_mul(PLAIN_GROWTH)).ok()?.pop()
}

fn parse_within(text: &str, bytes_left: usize) -> Result<Vec<Node>, Error> {
    let text = tidy(text);
    let mut tree = Tree { bytes_left: bytes_left.min(MAX_TREE_BYTES), ..Tree::default() };
    for event in Parser::new_from_str(&text) {
        let (event, span) = event.map_err(|error| {
            let line = error.marker().line();
            let indented_by_tab = text.lines().nth(line.saturating_sub(1)).is_some_and(|line| line.starts_with('\t'));
            let fix = if indented_by_tab { "indent with spaces" } else { "check the indentation, quotes and brackets" };
            Error { line: line as u64, cause: format!("{}; {fix}", error.info()) }
        })?;
        let line = span.start.line() as u64;
        tree.take(event, line).map_err(|cause| Error { line, cause })?;
    }
    Ok(tree.documents)
}

/// Undoes what copying from a web page does, and blanks the `//` comments that editors allow in JSON.
pub fn tidy(text: &str) -> String {
    let is_comment = |line: &str| line.trim_start().starts_with("//");
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !is_comment(line));
    let is_json = first.is_some_and(|line| line.starts_with(['{', '[']));
    let mut tidy = String::with_capacity(text.len());
    for line in text.lines() {
        if !(line.starts_with("```") || is_json && is_comment(line)) {
            for character in line.chars() {
                let is_layout =
                    character == '\u{a0}' && (tidy.is_empty() || tidy.ends_with([' ', '\n', ':', '-', ',']));
                tidy.push(if is_layout { ' ' } else { character });
            }
        }
        tidy.push('\n');
    }
    tidy
}

#[derive(Default)]
struct Tree {
    documents: Vec<Node>,
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    /// How much more memory the tree may take.
    bytes_left: usize,
}

/// A list or map whose end has not come yet. A map's keys and values alternate among its children.
struct Open {
    line: u64,
    anchor: usize,
    children: Vec<Node>,
}

impl Tree {
    fn take(&mut self, event: Event<'_>, line: u64) -> Result<(), String> {
        match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. });
                let curly_quoted = value.strip_prefix(['“', '‘']).and_then(|rest| rest.strip_suffix(['”', '’']));
                let node = match &*value {
                    "" | "~" | "null" | "Null" | "NULL" if plain => Node { line, value: Value::Null },
                    text if plain => Node::text(line, curly_quoted.unwrap_or(text)),
                    text => Node::text(line, text),
                };
                self.spend(node.measure())?;
                self.add(node, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.spend((size_of::<Node>(), 1))?;
                self.open.push(Open { line, anchor: anchor_id, children: Vec::new() });
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { line, anchor, mut children }) = self.open.pop() else { return Ok(()) };
                children.shrink_to_fit();
                let value =
                    if matches!(event, Event::SequenceEnd { .. }) { Value::List(children) } else { pair_up(children)? };
                self.add(Node { line, value }, anchor)
            }
            Event::Alias { anchor_id, .. } => {
                let size =
                    self.anchors.get(&anchor_id).ok_or("an alias cannot be used inside its own anchor")?.measure();
                self.spend(size)?;
                self.add(self.anchors[&anchor_id].clone(), 0)
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, node: Node, anchor: usize) -> Result<(), String> {
        if anchor != 0 {
            self.spend(node.measure())?;
            self.anchors.insert(anchor, node.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if node.value == Value::Null => {}
            None => self.documents.push(node),
        }
        Ok(())
    }

    fn spend(&mut self, (bytes, depth): (usize, usize)) -> Result<(), String> {
        if self.open.len() + depth > MAX_DEPTH {
            return Err(format!("lists and maps are nested more than {MAX_DEPTH} deep"));
        }
        let too_large = "the document is too large, with any aliases expanded; split it, or use fewer aliases";
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(too_large)?;
        Ok(())
    }
}

fn pair_up(children: Vec<Node>) -> Result<Value, String> {
    let (mut entries, mut merged) = (Vec::with_capacity(children.len() / 2), Vec::new());
    let mut seen = HashSet::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(node)) = (children.next(), children.next()) {
        let Value::Text(name) = key.value else {
            return Err(format!("the key on line {} is not plain text; is this a template?", key.line));
        };
        match (&*name, node.value) {
            ("<<", Value::List(maps)) => merged.extend(maps.into_iter().map(|map| map.value)),
            ("<<", map) => merged.push(map),
            _ if !seen.insert(name.clone()) => {
                return Err(format!("`{}` is given a second time on line {}; remove one", excerpt(&name), key.line));
            }
            (_, value) => entries.push((Cow::Owned(name.into()), Node { line: key.line, value })),
        }
    }
    for map in merged {
        let Value::Map(defaults) = map else { return Err("`<<` can merge only maps".to_owned()) };
        entries.extend(defaults.into_iter().filter(|(name, _)| seen.insert(Box::from(&**name))));
    }
    Ok(Value::Map(entries))
}
