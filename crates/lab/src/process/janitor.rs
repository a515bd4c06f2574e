//! The process that cleans up after this one.
//!
//! Destructors do not run for statics, on Ctrl-C or on `kill -9`. The kernel does close our pipes in each of those
//! cases, so a small shell at the other end of one can end every process group that we started.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use rustix::process::Pid;

static JANITOR: LazyLock<Child> = LazyLock::new(|| {
    Command::new("bash")
        .args(["-c", include_str!("janitor.sh"), "tidegate-lab-janitor"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .expect("start bash")
});

fn tell(line: String) {
    // A pipe takes a write of this size whole, so threads need no lock.
    let mut pipe = JANITOR.stdin.as_ref().expect("the janitor has a pipe");
    pipe.write_all((line + "\n").as_bytes()).expect("reach the janitor");
}

pub(crate) fn watch(group: Pid) {
    tell(format!("watch {}", group.as_raw_nonzero()));
}

/// To be called once a group has ended, because its number may be given out again.
pub(crate) fn forget(group: Pid) {
    tell(format!("forget {}", group.as_raw_nonzero()));
}

pub(crate) fn remove_at_exit(folder: &Path) {
    tell(format!("remove {}", folder.display()));
}
