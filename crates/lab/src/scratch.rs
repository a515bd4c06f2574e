//! Temporary state: one folder for each test binary, removed when that ends.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::process::janitor;

static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    let private = fs::Permissions::from_mode(0o700);
    let root = tempfile::Builder::new().prefix("tidegate-lab-").permissions(private).tempdir();
    let root = root.expect("create a temporary folder").keep();
    if std::env::var_os("TIDEGATE_LAB_KEEP").is_some() {
        eprintln!("Keeping the lab's logs and state in {}", root.display());
    } else {
        janitor::remove_at_exit(&root);
    }
    root
});

/// `stem-N`, different on each call.
pub fn unique_name(stem: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{stem}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A new, empty folder that is removed when this process ends.
pub fn scratch_dir(stem: &str) -> PathBuf {
    let dir = ROOT.join(unique_name(stem));
    fs::create_dir(&dir).expect("create a scratch folder");
    dir
}

/// Writes a file that only its owner can read, as servers demand of keys, and returns its path.
pub(crate) fn write(dir: &Path, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = dir.join(name);
    fs::write(&path, contents)
        .and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o600)))
        .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
    path
}
