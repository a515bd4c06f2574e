//! Flags and their variables, in what needs no server.

use tidegate_lab::Tidegate;

fn tidegate() -> Tidegate {
    Tidegate::new(env!("CARGO_BIN_EXE_tidegate"))
}

#[tokio::test]
async fn wrong_usage_ends_with_2_and_says_what_to_write() {
    for (command, hint) in [
        ("run --listen localhost:8640", "write IP:PORT"),
        ("run --advertise http://fd00::1:8640", "http://[fd00::1]:8640"),
        ("plan --rules postgres://db/ops", "a URL goes with --db"),
        ("set mailer --for 2h", "--for needs --min or --max"),
        ("pause mailer --all", "cannot be used with"),
        ("pause mailer --for 0s", "`resume` ends a pause"),
        ("explain jobs/mailer/1", "write NAME or NAMESPACE/NAME"),
        ("release --all --at-least 4000000000", "0..=100000"),
        ("release --all --forget", "--forget needs --stop"),
        ("doctor --lease a/b", "cannot be a name in Kubernetes"),
    ] {
        let output = tidegate().output(&command.split(' ').collect::<Vec<_>>()).await;
        assert!(output.code == Some(2) && output.stderr.contains(hint), "{command}: {output:?}");
    }
}

#[tokio::test]
async fn a_switchs_variable_may_be_1() {
    let tidegate = tidegate().env("TIDEGATE_DRY_RUN", "1").env("TIDEGATE_PRUNE", "0");
    tidegate.write("rules.yaml", include_str!("../../../../examples/three-consumers.yaml"));
    let said = tidegate.output(&["apply", "-f", "rules.yaml"]).await.success();
    assert!(said.ends_with("3 created (a dry run: nothing was stored)\n"), "{said}");
}

#[tokio::test]
async fn all_set_to_false_releases_nothing() {
    let output = tidegate().env("TIDEGATE_ALL", "false").output(&["release"]).await;
    assert!(output.code == Some(2) && output.stderr.contains("name a consumer"), "{output:?}");
}
