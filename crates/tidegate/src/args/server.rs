//! How commands find a running controller, and name a consumer to it.

use anyhow::anyhow;
use tidegate_web::{Client, ClientError};

#[derive(clap::Args)]
pub struct ServerArgs {
    /// The address of a running `tidegate run`; any replica will do
    #[arg(long, env = "TIDEGATE_SERVER", hide_env_values = true, value_name = "URL")]
    #[arg(default_value = "http://127.0.0.1:8640")]
    server: String,
    /// Look only in this namespace [default: all]
    #[arg(short, long, env = "TIDEGATE_NAMESPACE")]
    pub namespace: Option<String>,
}

impl ServerArgs {
    /// Puts questions to the controller, and says what to do if it is not there.
    pub async fn ask<T>(&self, questions: impl AsyncFnOnce(&Client) -> Result<T, ClientError>) -> anyhow::Result<T> {
        questions(&Client::new(&self.server)?).await.map_err(|error| match error {
            ClientError::Reach { .. } | ClientError::Understand { .. } => anyhow!(
                "{error}\nGive the controller's address with --server. For one in a cluster, first run:\n  \
                 kubectl port-forward --namespace NAMESPACE service/tidegate 8640"
            ),
            error => error.into(),
        })
    }

    /// Splits `NAME` or `NAMESPACE/NAME`.
    pub fn locate<'a>(&'a self, consumer: &'a str) -> (Option<&'a str>, &'a str) {
        match consumer.split_once('/') {
            Some((namespace, name)) => (Some(namespace), name),
            None => (self.namespace.as_deref(), consumer),
        }
    }
}
