//! One trigger's settings, wherever KEDA looks for them: in its metadata, a variable or its TriggerAuthentication.

use std::collections::BTreeMap;

use tidegate_core::Rule;
use tidegate_core::rule::{Combine, MetricKind};

use super::authentication::{self, Authentication, Authentications};
use crate::field::Field;
use crate::sources::Need;
use crate::translation::Translation;

pub struct Trigger<'a> {
    pub field: &'a Field<'a>,
    pub metadata: Field<'a>,
    /// Each parameter is taken out as it is read.
    authentication: Authentication,
    /// Where the values of its `…FromEnv` keys are.
    variables: BTreeMap<&'a str, String>,
    remarks: Vec<String>,
    secrets: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting<'a> {
    Absent,
    Given(&'a str),
    /// In a Secret or a variable. The source gets a remark that says where.
    Elsewhere,
}

impl<'a> Setting<'a> {
    pub fn exists(self) -> bool {
        self != Self::Absent
    }

    pub fn given(self) -> Option<&'a str> {
        if let Self::Given(text) = self { Some(text) } else { None }
    }
}

pub struct HttpLogin {
    pub has_user: bool,
    /// The source's keys for certificates and a token, each with a placeholder.
    pub keys: BTreeMap<&'static str, String>,
}

/// What a trigger that can wake a workload asks of the rule as a whole.
pub struct Counting {
    pub activation: f64,
    /// How it joins its queues, if it may have several.
    pub combine: Option<Combine>,
}

impl<'a> Trigger<'a> {
    pub fn new(field: &'a Field<'a>, authentications: &Authentications, rule: &Rule) -> Result<Self, String> {
        let metadata = field.get("metadata");
        let variables = metadata.entries().filter_map(|(key, name)| {
            Some((key.strip_suffix("FromEnv")?, authentication::variable(name.peek()?, rule)))
        });
        let variables = variables.collect();
        let authentication = Authentication::of(field, authentications, rule)?;
        Ok(Self { field, metadata, authentication, variables, remarks: Vec::new(), secrets: Vec::new() })
    }

    /// A setting that goes by any of these names. The metadata wins.
    pub fn setting(&mut self, names: &[&str]) -> Setting<'a> {
        let places = self.take_places(names);
        match self.metadata.any(names).text() {
            Some(text) => Setting::Given(text),
            None => self.remark_on(places),
        }
    }

    /// The same, for the settings in which the TriggerAuthentication wins.
    pub fn overridable(&mut self, name: &str) -> Setting<'a> {
        let (places, given) = (self.take_places(&[name]), self.metadata.get(name).text());
        match given {
            Some(text) if places.is_empty() => Setting::Given(text),
            _ => self.remark_on(places),
        }
    }

    /// Reads a setting whose value must not be printed, and remarks on where it is. Returns whether it exists.
    pub fn read_secret(&mut self, names: &[&str]) -> bool {
        let setting = self.setting(names);
        if let Some(secret) = setting.given() {
            let name = names.first().unwrap_or(&"");
            self.remarks.push(format!("its {name} is in the trigger's metadata.{name}"));
            self.tell_apart_by(secret);
        }
        setting.exists()
    }

    /// The keys of a source for the certificates that it has.
    pub fn certificates(&mut self) -> Result<Vec<(&'static str, String)>, String> {
        let mut keys = Vec::new();
        for (names, key) in [(&["ca"][..], "ca_file"), (&["cert", "Cert"], "cert_file"), (&["key"], "key_file")] {
            if self.read_secret(names) {
                keys.push((key, key.to_uppercase()));
            }
        }
        if self.read_secret(&["keyPassword"]) {
            self.remark("key_file takes the key unencrypted");
        }
        if self.metadata.get("unsafeSsl").switch()? == Some(true) {
            self.remark("KEDA did not verify its certificate (unsafeSsl), and Tidegate does; it may need a ca_file");
        }
        Ok(keys)
    }

    /// Reads the login of an HTTP server. `modes` are KEDA's `authModes`, and `token_names` the names of its bearer
    /// token.
    pub fn http_login(&mut self, modes: &[&str], token_names: &[&str]) -> Result<HttpLogin, String> {
        let has_user = self.read_secret(&["username"]);
        self.read_secret(&["password"]);
        let mut keys: BTreeMap<_, _> = self.certificates()?.into_iter().collect();
        if modes.contains(&"tls") {
            keys.extend(["cert_file", "key_file"].map(|key| (key, key.to_uppercase())));
        }
        let has_token = self.read_secret(token_names);
        if has_token || modes.contains(&"bearer") {
            keys.insert("token_file", "TOKEN_FILE".to_owned());
        }
        Ok(HttpLogin { has_user: has_user || modes.contains(&"basic"), keys })
    }

    /// Keeps its source apart from one that differs only in this text, which is not printed.
    pub fn tell_apart_by(&mut self, text: &str) {
        self.secrets.push(text.to_owned());
    }

    pub fn remark(&mut self, remark: impl Into<String>) {
        self.remarks.push(remark.into());
    }

    pub fn lacks_its_authentication(&self) -> bool {
        self.authentication.is_missing
    }

    /// Lets the rule scale although its TriggerAuthentication is not among the manifests. That is safe where the trigger
    /// says how it logs in, or has no address, so that the user writes the whole source.
    pub fn excuse_missing_authentication(&mut self) {
        if self.authentication.is_missing {
            self.authentication.is_missing = false;
            self.remark(format!("compare it with {}, which was not among the manifests", self.authentication.title));
        }
    }

    /// Completes a source, once all of its settings have been read.
    pub fn describe(&mut self, mut need: Need) -> Need {
        if self.authentication.is_missing || !self.authentication.parameters.is_empty() {
            self.remark(format!("{} has more of its settings", self.authentication.title));
        }
        need.remarks.append(&mut self.remarks);
        need.secrets.append(&mut self.secrets);
        need
    }

    pub fn kind(&self) -> Result<MetricKind, String> {
        let kind = self.field.get("metricType");
        if kind.is("Value") {
            Ok(MetricKind::Level)
        } else if kind.is("AverageValue") || !kind.exists() {
            Ok(MetricKind::Total)
        } else {
            Err(format!("{} is neither Value nor AverageValue", kind.path))
        }
    }

    pub fn counting(&self, activation: &str, combine: Option<Combine>) -> Result<Counting, String> {
        Ok(Counting { activation: self.metadata.get(activation).quantity()?.unwrap_or(0.0), combine })
    }

    /// What was not read may change what is counted, or how Tidegate would have to log in.
    pub fn finish(self, to: &mut Translation) {
        for label in [self.field.get("name"), self.field.get("useCachedMetrics"), self.metadata.get("metricName")] {
            label.mark_read();
        }
        to.refuse_unread(self.field);
        let (path, Authentication { title, is_missing, parameters }) = (&self.field.path, self.authentication);
        if is_missing {
            let why = "it may change what is read, or how to log in; import the two together";
            to.observe(format!("{path}: {title} is not among the manifests, and {why}"));
        }
        for name in parameters.keys() {
            to.observe(format!("{path}: {name} in {title} has no counterpart"));
        }
    }

    fn take_places(&mut self, names: &[&str]) -> Vec<String> {
        let mut places = Vec::new();
        for name in names {
            self.metadata.get(&format!("{name}FromEnv")).mark_read();
            let found = [self.authentication.parameters.remove(*name), self.variables.remove(*name)];
            let is_url = *name == "host" && self.field.get("type").is("rabbitmq");
            let name = if is_url { "URL" } else { name };
            places.extend(found.into_iter().flatten().map(|place| format!("its {name} is in {place}")));
        }
        places
    }

    fn remark_on(&mut self, places: Vec<String>) -> Setting<'a> {
        let setting = if places.is_empty() { Setting::Absent } else { Setting::Elsewhere };
        self.remarks.extend(places);
        setting
    }
}
