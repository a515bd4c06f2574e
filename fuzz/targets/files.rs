//! What users write.

use std::sync::LazyLock;

use tempfile::NamedTempFile;
use tidegate_core::RuleSet;
use tidegate_core::rule::Context;
use tidegate_formats::{document, print, rule_file, text};
use tidegate_sources::Config;

pub fn rules(input: &[u8]) {
    if let Ok(draft) = rule_file::read("standard input", input) {
        assert_reads_back(&draft.settle(&Context::new("default"), &RuleSet::default()).rules);
    }
}

pub fn manifests(input: &[u8]) {
    if let Some(documents) = text::read(input).ok().and_then(|text| document::parse(&text).ok()) {
        let import = tidegate_import::import(&documents, &Context::new("default"));
        assert_reads_back(&import.rules);
        import.to_string();
    }
}

fn assert_reads_back(rules: &RuleSet) {
    for printed in [print::yaml(rules), print::file(rules).to_string()] {
        let draft = rule_file::read("printed.yaml", printed.as_bytes()).unwrap();
        let again = draft.settle(&Context::new("default"), &RuleSet::default());
        assert_eq!(*again.rules, *rules, "{printed}\n{:?}", again.problems);
    }
}

/// One line is a URL, and more are a config file. Neither makes a connection.
pub fn sources(input: &[u8]) {
    static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
    let text = String::from_utf8_lossy(input);
    if !text.trim().contains('\n') {
        let _ = Config::from_url(&text).map_err(|error| error.to_string());
        let _ = tidegate_store::Address::parse(&text).map(|address| address.to_string());
    // Loading reads a `url_file`, and no path that the fuzzer makes up may be opened.
    } else if !text.contains("url_") && !text.contains(['\\', '\0']) {
        std::fs::write(FILE.path(), input).unwrap();
        let _ = Config::load(Some(FILE.path()), [], &[]).map_err(|error| error.to_string());
    }
}

pub fn trace(input: &[u8]) {
    if let Ok(trace) = tidegate_sim::Trace::read(input) {
        assert!(trace.tasks() > 0 && trace.work_hours().is_finite() && trace.span_hours().is_finite());
    }
}
