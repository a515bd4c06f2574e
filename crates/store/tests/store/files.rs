//! Rule files that change under a feed.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use tidegate_store::Store;

use crate::{THREE_CONSUMERS, clean, context, maximums, next};

#[tokio::test]
async fn rules_stay_while_their_file_is_empty_broken_or_gone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rules.yaml");
    let mut feed = Store::file(&path).watch(context());
    assert!(!feed.next().await.unwrap_err().may_pass());
    fs::write(&path, THREE_CONSUMERS).unwrap();
    let first = next(&mut feed).await;

    let half = &THREE_CONSUMERS[..THREE_CONSUMERS.find("threshold: 50").unwrap()];
    for (contents, cause) in [(Some(""), "is empty"), (Some(half), "rules.yaml:"), (None, "cannot read")] {
        contents.map_or_else(|| fs::remove_file(&path), |contents| fs::write(&path, contents)).unwrap();
        let snapshot = next(&mut feed).await;
        assert!(Arc::ptr_eq(&snapshot.rules, &first.rules));
        assert!(snapshot.problems[0].text.contains(cause), "{:?}", snapshot.problems);
    }
    fs::write(&path, THREE_CONSUMERS).unwrap();
    assert_eq!(next(&mut feed).await, first);
}

#[tokio::test]
async fn a_mounted_config_map_is_followed() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    // This is how the kubelet updates a volume.
    let publish = |version: &str, contents: &str| {
        fs::create_dir(at(version)).unwrap();
        fs::write(at(version).join("rules.yaml"), contents).unwrap();
        symlink(version, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
    };
    publish("..1", THREE_CONSUMERS);
    symlink("..data/rules.yaml", at("rules.yaml")).unwrap();
    let mut feed = Store::file(at("rules.yaml")).watch(context());
    assert_eq!(maximums(&clean(next(&mut feed).await)), [5, 6, 10]);
    publish("..2", &THREE_CONSUMERS.replace("max: 5", "max: 9"));
    assert_eq!(maximums(&clean(next(&mut feed).await)), [9, 6, 10]);
}
