//! Reads a manifest while remembering what was read, so that everything else can be reported as dropped.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ptr;
use std::time::Duration;

use tidegate_formats::document::{Node, Value};
use tidegate_formats::scalar;

/// No real field has a longer path. What lies below one is reported as a whole.
const MAX_PATH_BYTES: usize = 200;

#[derive(Default)]
pub struct Seen(RefCell<HashSet<*const Node>>);

/// A place in a manifest, which may be absent. An error names the place, and never repeats what it holds.
#[derive(Clone)]
pub struct Field<'a> {
    node: Option<&'a Node>,
    pub path: String,
    seen: &'a Seen,
}

impl<'a> Field<'a> {
    pub fn root(node: &'a Node, seen: &'a Seen) -> Self {
        Self { node: Some(node), path: String::new(), seen }
    }

    /// A document that was held in this field as text.
    pub fn embedded<'b>(&self, node: &'b Node, seen: &'b Seen) -> Field<'b> {
        Field { node: Some(node), path: self.path.clone(), seen }
    }

    pub fn get(&self, key: &str) -> Self {
        self.child(key, self.node.and_then(|node| node.get(key)))
    }

    /// The first of these keys that is present.
    pub fn any(&self, keys: &[&str]) -> Self {
        keys.iter().map(|key| self.get(key)).find(Self::exists).unwrap_or_else(|| self.get(keys.first().unwrap_or(&"")))
    }

    pub fn or(self, other: Self) -> Self {
        if self.exists() || !other.exists() { self } else { other }
    }

    pub fn exists(&self) -> bool {
        self.node.is_some_and(|node| node.value != Value::Null && node.as_text() != Some(""))
    }

    pub fn items(&self) -> impl Iterator<Item = Self> {
        let items = self.node.map(Node::items).unwrap_or_default().iter().enumerate();
        items.map(|(index, node)| Self { node: Some(node), path: format!("{}[{index}]", self.path), seen: self.seen })
    }

    pub fn entries(&self) -> impl Iterator<Item = (&'a str, Self)> {
        let entries = self.node.map(Node::entries).unwrap_or_default().iter();
        entries.map(|(key, node)| (&**key, self.child(key, Some(node))))
    }

    /// Counts it, and all below it, as dealt with.
    pub fn mark_read(&self) {
        self.seen.0.borrow_mut().extend(self.node.map(ptr::from_ref));
    }

    /// Its text, without marking the field as read.
    pub fn peek(&self) -> Option<&'a str> {
        self.node?.as_text().map(str::trim).filter(|text| !text.is_empty())
    }

    /// Its text. Marks the field as read, so that it is not reported.
    pub fn text(&self) -> Option<&'a str> {
        self.peek().inspect(|_| self.mark_read())
    }

    pub fn required(&self) -> Result<&'a str, String> {
        self.text().ok_or_else(|| self.missing())
    }

    /// Compares without regard to case. Like [`Self::text`], it marks the field as read.
    pub fn is(&self, word: &str) -> bool {
        self.text().is_some_and(|text| text.eq_ignore_ascii_case(word))
    }

    pub fn quantity(&self) -> Result<Option<f64>, String> {
        self.text().map(|text| scalar::quantity(text).map_err(|_| format!("{} is not a number", self.path))).transpose()
    }

    pub fn required_quantity(&self) -> Result<f64, String> {
        self.quantity()?.ok_or_else(|| self.missing())
    }

    pub fn count(&self) -> Result<Option<u32>, String> {
        match self.quantity()? {
            Some(number) if f64::from(number as u32) != number => Err(format!("{} is not a count", self.path)),
            number => Ok(number.map(|number| number as u32)),
        }
    }

    pub fn required_count(&self) -> Result<u32, String> {
        self.count()?.ok_or_else(|| self.missing())
    }

    pub fn seconds(&self) -> Result<Option<Duration>, String> {
        Ok(self.count()?.map(|seconds| Duration::from_secs(seconds.into())))
    }

    /// In the spellings that Go reads.
    pub fn switch(&self) -> Result<Option<bool>, String> {
        match self.text().map(str::to_ascii_lowercase).as_deref() {
            None => Ok(None),
            Some("true" | "t" | "1") => Ok(Some(true)),
            Some("false" | "f" | "0") => Ok(Some(false)),
            Some(_) => Err(format!("{} is neither true nor false", self.path)),
        }
    }

    /// Reports the path of each value below it that was never read.
    pub fn unread(&self, report: &mut impl FnMut(&str)) {
        match self.node.filter(|node| self.exists() && !self.seen.0.borrow().contains(&ptr::from_ref(*node))) {
            None => {}
            Some(node) if node.as_text().is_some() || self.path.len() > MAX_PATH_BYTES => report(&self.path),
            Some(_) => {
                self.items().chain(self.entries().map(|(_, child)| child)).for_each(|child| child.unread(report))
            }
        }
    }

    fn child(&self, key: &str, node: Option<&'a Node>) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        let key = &key[..key.floor_char_boundary(120)];
        Self { node, path: format!("{}{dot}{key}", self.path), seen: self.seen }
    }

    fn missing(&self) -> String {
        format!("{} is missing", self.path)
    }
}
