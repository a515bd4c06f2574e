//! The `kafka` and `apache-kafka` triggers.

use tidegate_connect::encode;
use tidegate_core::rule::{Combine, OffsetReset, QueueRule, QueueSelector};

use super::trigger::{Counting, Setting, Trigger};
use crate::address;
use crate::sources::{Kind, Need};
use crate::translation::Translation;

const DEFAULT_LAG: f64 = 10.0;
const KERBEROS: [&str; 5] = ["keytab", "realm", "kerberosConfig", "kerberosServiceName", "kerberosDisableFAST"];
const AWS_CREDENTIALS: [&str; 7] = [
    "podIdentity",
    "identityOwner",
    "awsRoleArn",
    "awsAccessKeyID",
    "awsAccessKeyId",
    "awsSecretAccessKey",
    "awsSessionToken",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Login {
    None,
    /// With our name for the mechanism.
    Password(&'static str),
    OAuth,
    Iam,
    Kerberos,
}

pub fn translate(trigger: &mut Trigger, to: &mut Translation) -> Result<Counting, String> {
    let metadata = trigger.metadata.clone();
    let topics = metadata.get("topic").text().ok_or("a rule has to name its topics; write them under `topic`")?;
    let topics: Vec<&str> = topics.split(',').map(str::trim).collect();
    let threshold = metadata.get("lagThreshold").quantity()?.unwrap_or(DEFAULT_LAG);
    let group = Some(metadata.get("consumerGroup").required()?.into());
    let earliest = metadata.get("offsetResetPolicy").is("earliest");
    let offset_reset = Some(if earliest { OffsetReset::Earliest } else { OffsetReset::Latest });
    let (kind, combine) = (trigger.kind()?, (topics.len() > 1).then_some(Combine::Sum));
    let counting = trigger.counting("activationLagThreshold", combine)?;

    for (key, why) in [
        ("allowIdleConsumers", "Tidegate runs no more pods than there are partitions"),
        ("ensureEvenDistributionOfPartitions", "Tidegate does not round up to a divisor of the partitions"),
    ] {
        if metadata.get(key).switch()? == Some(true) {
            to.cannot_carry(&metadata.get(key), why);
        }
    }
    // Each of these only ever made KEDA run fewer pods.
    for (key, why) in [
        ("excludePersistentLag", "lag on a stuck partition counts too"),
        ("limitToPartitionsWithLag", "lag on several partitions may get a pod for each partition of the topic"),
        ("scaleToZeroOnInvalidOffset", "one pod runs until the group has committed"),
    ] {
        if metadata.get(key).switch()? == Some(true) {
            to.drop(&metadata.get(key), why);
        }
    }
    metadata.get("version").mark_read();
    metadata.get("fullMetadata").mark_read();

    let need = source(trigger, to)?;
    let source = Some(to.sources.name(need));
    let queue = QueueRule { source, group, offset_reset, kind, ..QueueRule::named("", threshold) };
    for topic in topics.into_iter().filter(|topic| !topic.is_empty()) {
        to.add_queue(QueueRule { selector: QueueSelector::Name(topic.into()), ..queue.clone() });
    }
    Ok(counting)
}

fn source(trigger: &mut Trigger, to: &mut Translation) -> Result<Need, String> {
    let servers = trigger.setting(&["bootstrapServers"]).given();
    let hosts = servers.and_then(address::hosts).unwrap_or("HOST:9092".to_owned());
    let (sasl, tls) = (trigger.setting(&["sasl"]), trigger.setting(&["tls"]));
    if sasl.given().is_some() && tls.given().is_some() {
        trigger.excuse_missing_authentication();
    }
    let region = trigger.setting(&["awsRegion"]);
    let login = login(trigger, sasl, region)?;
    let certificates = trigger.certificates()?;
    let is_tls_hidden = tls == Setting::Elsewhere || (!tls.exists() && trigger.lacks_its_authentication());
    let has_tls = login == Login::Iam || is_tls_hidden || tls == Setting::Given("enable");
    if is_tls_hidden && login != Login::Iam {
        trigger.remark("unless its TriggerAuthentication has tls: enable, write kafka://");
    }

    let mut keys = if has_tls { certificates } else { Vec::new() };
    let (user, options) = match login {
        Login::None => ("", String::new()),
        Login::Password(mechanism) => {
            let with_tls = if has_tls { "TLS and " } else { "" };
            trigger.remark(format!("it needs {with_tls}{}", mechanism.to_uppercase()));
            ("USER@", format!("?sasl={mechanism}"))
        }
        Login::OAuth => {
            keys.push(("token_url", "https://TOKEN_HOST/TOKEN_PATH".to_owned()));
            if trigger.read_secret(&["scopes"]) {
                keys.push(("scope", "SCOPES WITH SPACES BETWEEN".to_owned()));
            }
            if trigger.read_secret(&["oauthExtensions"]) {
                keys.push(("extensions", "{NAME: VALUE}".to_owned()));
            }
            ("CLIENT_ID@", "?sasl=oauthbearer".to_owned())
        }
        Login::Iam => {
            for name in AWS_CREDENTIALS {
                trigger.read_secret(&[name]);
            }
            trigger.remark("Tidegate logs in with its own AWS identity, so give that the rights that KEDA had");
            ("", format!("?sasl=aws-msk-iam&region={}", region.given().map_or("REGION".to_owned(), encode)))
        }
        Login::Kerberos => {
            to.observe(format!("{}: Tidegate cannot log in to Kafka with Kerberos", trigger.field.path));
            trigger.remark("it needs Kerberos; give Tidegate a listener with another login");
            ("", String::new())
        }
    };
    let mut need =
        Need::new(Kind::Kafka, format!("{}://{user}{hosts}{options}", if has_tls { "kafkas" } else { "kafka" }));
    need.keys.extend(keys);
    need.secrets.extend(servers.map(str::to_owned));
    Ok(trigger.describe(need))
}

/// Where the mechanism is kept in a Secret, the parameters beside it tell which kind it is.
fn login(trigger: &mut Trigger, sasl: Setting, region: Setting) -> Result<Login, String> {
    let has_user = trigger.read_secret(&["username"]);
    trigger.read_secret(&["password"]);
    let kerberos_parameters = KERBEROS.map(|name| trigger.read_secret(&[name]));
    let has_token_server = trigger.read_secret(&["oauthTokenEndpointUri"]);
    let is_iam = match trigger.setting(&["saslTokenProvider"]) {
        Setting::Given(provider) => provider == "aws_msk_iam",
        Setting::Elsewhere | Setting::Absent => region.exists() && !has_user,
    };
    Ok(match sasl {
        Setting::Absent | Setting::Given("none") => Login::None,
        Setting::Given("plaintext") => Login::Password("plain"),
        Setting::Given("scram_sha256") => Login::Password("scram-sha-256"),
        Setting::Given("scram_sha512") => Login::Password("scram-sha-512"),
        Setting::Given("aws_msk_iam") => Login::Iam,
        Setting::Given("oauthbearer") if is_iam => Login::Iam,
        Setting::Given("oauthbearer") => Login::OAuth,
        Setting::Given("gssapi") => Login::Kerberos,
        Setting::Given(_) => return Err("its `sasl` is not one that KEDA knows".to_owned()),
        Setting::Elsewhere if kerberos_parameters.contains(&true) => Login::Kerberos,
        Setting::Elsewhere if is_iam => Login::Iam,
        Setting::Elsewhere if has_token_server => Login::OAuth,
        Setting::Elsewhere if has_user => {
            trigger.remark("MECHANISM is plain, scram-sha-256 or scram-sha-512");
            Login::Password("MECHANISM")
        }
        Setting::Elsewhere => Login::None,
    })
}
