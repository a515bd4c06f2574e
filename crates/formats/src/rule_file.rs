//! A rule file: YAML, JSON or CSV. Its extension tells which, or else what it holds.

use std::io::{self, Read};
use std::marker::PhantomData;

use serde_json::{Value as Json, json};
use tidegate_core::rule::Budget;

use crate::definition::Consumer;
use crate::document::{self, Node, Value};
use crate::draft::{Draft, MAX_ENTRIES, Origin, Subject};
use crate::form::map::{self, Key, Keys, Map, key};
use crate::form::scalars::Scalar;
use crate::form::{self, Dialect, Form, Reader, joined};
use crate::problem::Problem;
use crate::resource::Manifests;
use crate::scalar::{self, DecimalMark};
use crate::{flat, table, text};

/// The newest form of the file that this release reads, and the one that it writes.
pub const VERSION: u32 = 1;

/// The file as a whole cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {name}: {cause}")]
    Read { name: String, cause: io::Error },
    #[error("{name}:{line}: {cause}")]
    Document { name: String, line: u64, cause: String },
    #[error("{name}: {cause}")]
    Table { name: String, cause: table::Error },
    #[error("{name} is empty; to have no rules, write `consumers: []`")]
    Empty { name: String },
    #[error("{name} has more than {MAX_ENTRIES} entries; split it by namespace")]
    TooMany { name: String },
}

pub enum Contents {
    Rules(Draft),
    Manifests(Manifests),
}

/// Reads a file that messages should call `name`.
pub fn read(name: &str, input: impl Read) -> Result<Draft, Error> {
    match read_any(name, input)? {
        Contents::Rules(draft) => Ok(draft),
        Contents::Manifests(manifests) => {
            let cause = "these are objects for the cluster, not a rule file; apply them with kubectl".to_owned();
            Err(Error::Document { name: name.into(), line: manifests.line(), cause })
        }
    }
}

/// The same for a file that may hold ScalingRules and ScalingBudgets.
pub fn read_any(name: &str, input: impl Read) -> Result<Contents, Error> {
    let text = text::read(input).map_err(|cause| Error::Read { name: name.into(), cause })?;
    let is_table = match name.rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
        "csv" | "tsv" => true,
        "yaml" | "yml" | "json" => false,
        // A comment in YAML, such as `# by team, consumer, queue`, can pass for a header.
        _ => flat::has_header(&text) && !text.lines().any(|line| line.starts_with("consumers:")),
    };
    let draft = if is_table {
        flat::read_text(name, &text)?
    } else {
        let located = |document::Error { line, cause }| Error::Document { name: name.into(), line, cause };
        let documents = document::parse(&text).map_err(located)?;
        if let Some(manifests) = Manifests::among(name, &documents) {
            return Ok(Contents::Manifests(manifests));
        }
        read_documents(name, documents)?
    };
    if draft.consumers.len().max(draft.budgets.len()) > MAX_ENTRIES {
        return Err(Error::TooMany { name: name.into() });
    }
    Ok(Contents::Rules(draft))
}

fn read_documents(name: &str, documents: Vec<Node>) -> Result<Draft, Error> {
    let error = |line, cause| Error::Document { name: name.into(), line, cause };
    if documents.is_empty() {
        return Err(Error::Empty { name: name.into() });
    }
    let mut draft = Draft::new(File(name.into()));
    let mut lists_consumers = false;
    for mut document in documents {
        if let Some(kind) = document.get("kind").and_then(Node::as_text) {
            let fix = "`tidegate import` turns autoscalers into rules";
            return Err(error(
                document.line,
                format!("this is a {} manifest, not a rule file; {fix}", scalar::excerpt(kind)),
            ));
        }
        if let Value::Map(entries) = &mut document.value {
            // As in Compose files, `x-` keys are a place for anchors.
            entries.retain(|(key, _)| !key.starts_with("x-") && key != "$schema");
        }
        let checked = form::read::<Map<Outline>>(&document, Dialect::File).value;
        if let Some(flaw) = checked.err().and_then(|flaws| flaws.into_iter().next()) {
            return Err(error(document.line_of(&flaw.path), flaw.to_string()));
        }
        let Value::Map(entries) = document.value else { continue };
        for (key, node) in entries {
            let Value::List(items) = node.value else { continue };
            let are_consumers = crate::same_word(&key, "consumers");
            lists_consumers |= are_consumers;
            let list = if are_consumers { &mut draft.consumers } else { &mut draft.budgets };
            list.extend(items.into_iter().map(Into::into));
        }
    }
    if !lists_consumers && draft.budgets.is_empty() {
        return Err(Error::Empty { name: name.into() });
    }
    if !lists_consumers {
        draft.problems.push(Problem::warning(format!("{name} lists no consumers")));
    }
    Ok(draft)
}

/// The JSON Schema of a rule file, which `deploy/chart/files/rules.schema.json` holds.
pub fn schema() -> Json {
    let head = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Tidegate rule file",
        "description": "docs/reference/rules.md explains each key. `tidegate validate` checks more than a schema can.",
        "patternProperties": {"^(x-|\\$schema$)": {}},
    });
    joined(head, map::schema::<Outline>(Dialect::File))
}

/// The keys of the file itself. They are only checked here.
#[derive(Default)]
struct Outline {
    consumers: usize,
    budgets: usize,
    version: Option<u32>,
}

impl Keys for Outline {
    const KEYS: &[Key<Self>] = &[
        key!(consumers: Entries<Consumer>, "The workloads to scale, each with its rule."),
        key!(budgets: Entries<Map<Budget>>, "Limits that several consumers share."),
        key!(version: Option<Version>, "The form of this file."),
    ];

    fn defaults() -> Self {
        Self::default()
    }
}

/// A list whose entries are only counted. Each is read later by itself, so that a bad one spoils no other.
struct Entries<F>(PhantomData<F>);

impl<F: Form> Form for Entries<F> {
    type Value = usize;

    fn read(node: &Node, reader: &mut Reader) -> Option<usize> {
        reader.items(node).map(<[Node]>::len)
    }

    fn print(count: &usize, _: Dialect) -> Json {
        (*count).into()
    }

    fn schema(dialect: Dialect) -> Json {
        Vec::<F>::schema(dialect)
    }
}

struct Version;

impl Scalar for Version {
    type Value = u32;

    fn parse(text: &str, _: Dialect) -> Result<u32, scalar::Error> {
        if scalar::number(text, DecimalMark::Point) == Ok(f64::from(VERSION)) {
            return Ok(VERSION);
        }
        Err(scalar::Error::not(text, "a version that this release reads", format!("use {VERSION}, or upgrade")))
    }

    fn show(version: &u32) -> Json {
        (*version).into()
    }

    fn describe(_: Dialect) -> Json {
        json!({"const": VERSION})
    }
}

struct File(String);

impl Origin for File {
    fn locate(&self, _: Subject, line: u64, path: &str) -> (String, String) {
        (format!("{}:{line}", self.0), path.to_owned())
    }

    fn can_be_cut_short(&self) -> bool {
        true
    }
}
