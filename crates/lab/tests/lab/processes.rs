use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use tidegate_lab::{Process, eventually, scratch_dir};

const DOOMED: &str = "TIDEGATE_LAB_TEST_IS_DOOMED";

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Starts a shell that has a child, and gives the child's id.
async fn spawn_with_child() -> (Process, String) {
    let process = Process::spawn("shell", Command::new("sh").args(["-c", "sleep 600 & echo $!; wait"]));
    process.wait_for_log("\n").await;
    let child = process.log().trim().to_owned();
    assert!(is_alive(&child));
    (process, child)
}

#[tokio::test]
async fn dropping_a_process_ends_its_children() {
    let (process, child) = spawn_with_child().await;
    drop(process);
    eventually("the child to end", async || !is_alive(&child)).await;
}

#[tokio::test]
async fn nothing_outlives_a_test_binary_that_is_killed() {
    // The test runs a second copy of itself, which is the one to be killed.
    if std::env::var_os(DOOMED).is_some() {
        let (process, child) = spawn_with_child().await;
        process.freeze();
        println!("\nleaving {child} {} behind", scratch_dir("state").display());
        return std::future::pending().await;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--nocapture", "nothing_outlives"]).env(DOOMED, "1").env_remove("TIDEGATE_LAB_KEEP");
    let doomed = Process::spawn("doomed", &command);
    doomed.wait_for_log(" behind").await;
    let log = doomed.log();
    let left = log.lines().find_map(|line| line.strip_prefix("leaving ")?.strip_suffix(" behind")).unwrap();
    let (child, state) = left.split_once(' ').unwrap();
    assert!(is_alive(child) && Path::new(state).exists());

    doomed.kill();
    assert_eq!(doomed.wait().await.signal(), Some(9));
    eventually("the clean-up", async || !is_alive(child) && !Path::new(state).exists()).await;
}
