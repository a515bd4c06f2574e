//! Where rules are kept: a file, Tidegate's own tables, a table that the user already has, or objects in the cluster.
//!
//! A file or database only turns what it holds into a draft, and judging a draft is the same for all of them. Objects
//! come one at a time, and are judged so.

mod address;
mod connection;
mod difference;
mod edit;
mod error;
mod feed;
mod file;
mod history;
mod in_cluster;
mod own;
mod user_table;

use std::path::PathBuf;

use tidegate_core::RuleSet;
use tidegate_core::rule::Context;
use tidegate_formats::draft::Draft;
pub use tidegate_formats::draft::Snapshot;
pub use tidegate_formats::problem::{Problem, Severity};
use tidegate_formats::rule_file::{self, Contents};

pub use self::address::Address;
use self::connection::{Access, Database};
pub use self::difference::{Difference, Fate};
pub use self::edit::{Applied, Apply, Editor, Setting};
pub use self::error::Error;
pub use self::feed::Feed;
pub use self::history::{History, HistoryRow};
pub use self::in_cluster::{Objects, Standing, custom_kind};
use self::user_table::UserTable;

/// Making a store touches nothing; it connects when it is first used, and again after any failure.
#[derive(Clone)]
pub struct Store(Place);

#[derive(Clone)]
enum Place {
    Polled(Kind),
    Cluster(tidegate_cluster::Access),
}

#[derive(Clone)]
enum Kind {
    File(PathBuf),
    Own(Database),
    UserTable(UserTable),
}

impl Store {
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Place::Polled(Kind::File(path.into())))
    }

    /// Tidegate's own tables.
    pub fn database(address: Address) -> Self {
        Self(Place::Polled(Kind::Own(Database::new(address, Access::Write))))
    }

    /// A table or view of the user's, which is never written.
    pub fn user_table(address: Address, table: &str) -> Self {
        Self(Place::Polled(Kind::UserTable(UserTable::new(Database::new(address, Access::Read), table))))
    }

    /// ScalingRules and ScalingBudgets. Budgets count only in the context's default namespace.
    pub fn in_cluster(access: tidegate_cluster::Access) -> Self {
        Self(Place::Cluster(access))
    }

    /// The rules as they are now. Nothing is created or migrated.
    pub async fn load(&self, context: &Context) -> Result<Snapshot, Error> {
        let draft = match &self.0 {
            Place::Polled(Kind::File(path)) => file::read(path)?,
            Place::Polled(Kind::Own(database)) => own::read_if_there(database).await?.draft(),
            Place::Polled(Kind::UserTable(table)) => table.read().await?.draft()?,
            Place::Cluster(access) => return in_cluster::load(access, context).await,
        };
        Ok(draft.settle(context, &RuleSet::default()))
    }

    /// Follows the rules from now on. Tidegate's own tables are first created or brought up to date.
    pub fn watch(&self, context: Context) -> Feed {
        match self.0.clone() {
            Place::Polled(kind) => Feed::start(kind, context),
            Place::Cluster(access) => Feed::in_cluster(access, context),
        }
    }

    /// Changes rules, which only Tidegate's own tables allow.
    pub fn editor(&self) -> Result<Editor, Error> {
        match &self.0 {
            // SQLite tells a connection only of changes that others made, so a feed would miss ones made through its own.
            Place::Polled(Kind::Own(database)) => Ok(Editor::new(database.with_own_connection())),
            Place::Polled(Kind::File(_) | Kind::UserTable(_)) | Place::Cluster(_) => {
                Err(Error::ReadOnly { store: self.to_string() })
            }
        }
    }

    /// Where changes of size are kept, if this store is Tidegate's own.
    pub fn history(&self) -> Option<History> {
        let Place::Polled(Kind::Own(database)) = &self.0 else { return None };
        // SQLite hides a connection's own writes from it, so history written through the feed's causes no reload.
        Some(History::new(if self.is_sqlite() { database.clone() } else { database.with_own_connection() }))
    }

    /// Whether this is a SQLite file, which replicas cannot share.
    pub fn is_sqlite(&self) -> bool {
        match &self.0 {
            Place::Polled(Kind::File(_)) | Place::Cluster(_) => false,
            Place::Polled(Kind::Own(database)) => database.address().sqlite_file().is_some(),
            Place::Polled(Kind::UserTable(table)) => table.database().address().sqlite_file().is_some(),
        }
    }
}

/// Names the store, without any password.
impl std::fmt::Display for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.0 {
            Place::Polled(Kind::File(path)) => path.display().fmt(f),
            Place::Polled(Kind::Own(database)) => database.address().fmt(f),
            Place::Polled(Kind::UserTable(table)) => table.fmt(f),
            Place::Cluster(_) => f.write_str("the cluster's ScalingRules"),
        }
    }
}

/// Reads a rule file once; `-` is standard input.
pub fn read_file(path: &std::path::Path) -> Result<Draft, Error> {
    match path.to_str() {
        Some("-") => Ok(rule_file::read("standard input", std::io::stdin().lock())?),
        _ => file::read(path),
    }
}

/// The same for a file that may hold manifests.
pub fn read_any_file(path: &std::path::Path) -> Result<Contents, Error> {
    Ok(match path.to_str() {
        Some("-") => rule_file::read_any("standard input", std::io::stdin().lock())?,
        _ => rule_file::read_any(&path.display().to_string(), file::open(path)?)?,
    })
}
