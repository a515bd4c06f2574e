//! What the operator gives, and rules can only name: the sources, and the namespaces that may be touched.
//!
//! A source's URL comes from a flag, else the environment, else the config file. Its other keys come from the file
//! either way, so that a ConfigMap can hold the queries while a Secret holds the URL.

mod file;
mod web_address;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use tidegate_connect::typed::unknown;
use tidegate_connect::{Declaration, Profile, Url};
use tidegate_core::Name;
use tidegate_core::reading::Catalog;

use crate::{Address, KINDS, Kind, Settings, with_causes};

const VARIABLE_PREFIX: &str = "TIDEGATE_SOURCE_";

/// No variant quotes a value, since any of them may be a secret in the wrong place.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read the config file {}", path.display())]
    Read { path: PathBuf, source: std::io::Error },
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error("two --source flags are called `{0}`; name each, as in --source prom=prometheus+http://host:9090")]
    Twice(Name),
    #[error("source `{name}`: {problem}")]
    Source { name: Name, problem: String },
}

/// A source before it is judged.
#[derive(Default)]
struct Given {
    url: Option<Url>,
    declaration: Declaration,
    namespaces: Option<Vec<Name>>,
}

#[derive(Clone, Default)]
pub struct Config {
    sources: BTreeMap<Name, Settings>,
    namespaces: Option<Vec<Name>>,
    reserved_sources: BTreeMap<Name, Vec<Name>>,
}

impl Config {
    /// Joins the config file, the process's environment and the `[NAME=]URL` of each `--source`. It connects to nothing.
    pub fn load(
        path: Option<&Path>,
        environment: impl IntoIterator<Item = (String, String)>,
        flags: &[String],
    ) -> Result<Self, ConfigError> {
        let file::Contents { mut sources, namespaces } = path.map(file::read).transpose()?.unwrap_or_default();
        let mut urls = Vec::new();
        for (variable, url) in environment.into_iter().filter(|(_, url)| !url.trim().is_empty()) {
            let Some(suffix) = variable.strip_prefix(VARIABLE_PREFIX).filter(|suffix| is_name(suffix)) else {
                continue;
            };
            let declared = sources.keys().find(|name| name.replace(['-', '.'], "_").eq_ignore_ascii_case(suffix));
            urls.push((declared.cloned().unwrap_or_else(|| suffix.to_ascii_lowercase().into()), url));
        }
        let mut flagged = BTreeSet::new();
        for flag in flags.iter().filter(|flag| !flag.trim().is_empty()) {
            let (name, url) = flag.split_once('=').filter(|(name, _)| is_name(name)).unwrap_or(("default", flag));
            if !flagged.insert(name) {
                return Err(ConfigError::Twice(name.into()));
            }
            urls.push((name.into(), url.into()));
        }
        for (name, url) in urls {
            let source = sources.entry(name).or_default();
            source.url = Some(Url::Given(url.into()));
            source.declaration.url_directory = PathBuf::new();
        }
        let reserved = sources.iter().filter_map(|(name, source)| Some((name.clone(), source.namespaces.clone()?)));
        let reserved_sources = reserved.collect();
        let sources = sources.into_iter().map(|(name, source)| match settings_of(name.clone(), source) {
            Ok(settings) => Ok((name, settings)),
            Err(problem) => Err(ConfigError::Source { name, problem }),
        });
        Ok(Self { sources: sources.collect::<Result<_, _>>()?, namespaces, reserved_sources })
    }

    /// A config whose one source, `default`, is at this URL.
    pub fn from_url(url: &str) -> Result<Self, ConfigError> {
        Self::load(None, [], &[url.into()])
    }

    pub fn source(&self, name: &str) -> Option<&Settings> {
        self.sources.get(name)
    }

    pub fn sources(&self) -> impl Iterator<Item = &Settings> {
        self.sources.values()
    }

    /// The only namespaces that rules may touch, if the operator limited them.
    pub fn namespaces(&self) -> Option<&[Name]> {
        self.namespaces.as_deref()
    }

    /// The sources that only some namespaces may use, each with those namespaces.
    pub fn reserved_sources(&self) -> &BTreeMap<Name, Vec<Name>> {
        &self.reserved_sources
    }

    pub fn catalog(&self) -> Catalog {
        Catalog(self.sources().map(|source| (source.name().clone(), source.abilities)).collect())
    }
}

fn is_name(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn settings_of(name: Name, Given { url, declaration, .. }: Given) -> Result<Settings, String> {
    let url = url.ok_or("it has no URL; give it `url` or `url_file`, or a --source of its name")?;
    let addresses = url.addresses().map_err(|error| with_causes(&error))?;
    let kind = kind_of(&addresses[0])?;
    for address in &addresses {
        if kind_of(address)?.name != kind.name {
            return Err("its failover URLs are not all of one kind".into());
        }
    }
    if let Some(key) = declaration.keys.keys().find(|key| !(kind.key_names)().contains(&key.as_str())) {
        return Err(format!("`{key}` means nothing to a {} source; remove it", kind.name));
    }
    let profile = Profile::new(name, url, &addresses, kind.schemes, declaration).map_err(|error| error.to_string())?;
    let abilities = (kind.check)(&addresses, &profile)?;
    Ok(Settings { profile, kind, abilities })
}

fn kind_of(address: &Address) -> Result<&'static Kind, String> {
    let scheme = address.scheme.as_str();
    KINDS.iter().find(|kind| kind.schemes.contains(&scheme)).ok_or_else(|| match scheme {
        "http" | "https" => web_address::in_place_of(address),
        _ => {
            let schemes: Vec<_> = KINDS.iter().flat_map(|kind| kind.schemes).copied().collect();
            tidegate_connect::redis::in_place_of(address).unwrap_or_else(|| unknown("scheme", scheme, &schemes))
        }
    })
}
