//! The `aws-sqs-queue` trigger.

use tidegate_connect::encode;
use tidegate_core::rule::{Count, QueueRule};

use super::trigger::{Counting, Trigger};
use crate::address;
use crate::sources::{Kind, Need};
use crate::translation::Translation;

const DEFAULT_LENGTH: f64 = 5.0;

pub fn translate(trigger: &mut Trigger, to: &mut Translation) -> Result<Counting, String> {
    let metadata = trigger.metadata.clone();
    let queue = trigger.setting(&["queueURL"]).given().ok_or("its queueURL is not in its metadata; write it there")?;
    let (name, account) = name_and_account(queue).ok_or("its queueURL is neither a queue's URL nor its name")?;
    let threshold = metadata.get("queueLength").quantity()?.unwrap_or(DEFAULT_LENGTH);
    let count = if metadata.get("scaleOnInFlight").switch()? == Some(false) { Count::Ready } else { Count::All };
    let delayed = metadata.get("scaleOnDelayed");
    if delayed.switch()? == Some(true) {
        to.cannot_carry(&delayed, "a delayed message is no work until it is visible");
    }
    let (kind, counting) = (trigger.kind()?, trigger.counting("activationQueueLength", None)?);
    let need = source(trigger, account)?;
    let source = Some(to.sources.name(need));
    to.note("SQS bills each request; the source reads each queue once a second, unless its URL has another `poll`");
    to.add_queue(QueueRule { source, kind, count, ..QueueRule::named(name, threshold) });
    Ok(counting)
}

fn name_and_account(queue: &str) -> Option<(String, Option<String>)> {
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if is_name(queue) {
        return Some((queue.to_owned(), None));
    }
    let url = address::parse(queue)?;
    let mut parts = url.path_segments()?.rev().filter(|part| !part.is_empty());
    let name = parts.next().filter(|name| is_name(name))?;
    let account = parts.next().filter(|id| id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_digit()));
    Some((name.to_owned(), account.map(str::to_owned)))
}

fn source(trigger: &mut Trigger, account: Option<String>) -> Result<Need, String> {
    let region = trigger.setting(&["awsRegion"]).given().and_then(address::hosts).unwrap_or("REGION".to_owned());
    let mut options: Vec<_> = account.iter().map(|account| format!("account={account}")).collect();
    let endpoint = trigger.setting(&["awsEndpoint"]);
    if endpoint.exists() {
        let known = endpoint.given().and_then(address::parse);
        let server = known.map(|url| format!("{}://{}", url.scheme(), address::host_and_port(&url)));
        options.push(format!("endpoint={}", encode(server.as_deref().unwrap_or("https://HOST"))));
    }
    trigger.metadata.get("identityOwner").mark_read();
    for names in [&["awsAccessKeyID", "awsAccessKeyId"][..], &["awsSecretAccessKey"], &["awsSessionToken"]] {
        trigger.read_secret(names);
    }
    trigger.setting(&["awsRoleArn"]);
    trigger.setting(&["podIdentity"]);
    trigger.excuse_missing_authentication();
    trigger
        .remark("Tidegate logs in with its own AWS credentials, which need sqs:GetQueueUrl and sqs:GetQueueAttributes");
    let separator = if options.is_empty() { "" } else { "?" };
    Ok(trigger.describe(Need::new(Kind::Sqs, format!("sqs://{region}{separator}{}", options.join("&")))))
}
