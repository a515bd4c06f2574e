//! Bytes under a key of a ConfigMap in Tidegate's own namespace.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::DeleteParams;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::Cluster;
use crate::api::{ApiError, MANAGER, Shape};
use crate::kind::Resource;
use crate::write::SEND_DEADLINE;

impl Cluster {
    /// `None` if there is no such ConfigMap, or no such key.
    pub async fn read_bytes(&self, name: &str, key: &str) -> Result<Option<Vec<u8>>, ApiError> {
        let request = Resource::config_maps().object(self.namespace(), name).get(Shape::Whole);
        match self.api.call::<ConfigMap>(request).await {
            Ok(found) => Ok(found.binary_data.and_then(|mut data| data.remove(key)).map(|bytes| bytes.0)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// One that does not exist counts as deleted.
    pub async fn delete_config_map(&self, name: &str) -> Result<(), ApiError> {
        let request = Resource::config_maps().object(self.namespace(), name).delete(&DeleteParams::default());
        match self.api.call::<IgnoredAny>(request).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Makes the ConfigMap if need be, and leaves its other keys alone. Unlike a POST, an apply names what it creates,
    /// so a Role can allow just these names.
    pub async fn write_bytes(&self, name: &str, component: &str, key: &str, bytes: Vec<u8>) -> Result<(), ApiError> {
        let labels = json!({"app.kubernetes.io/managed-by": MANAGER, "app.kubernetes.io/component": component});
        let object = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "labels": labels},
            "binaryData": {key: ByteString(bytes)},
        });
        let request = Resource::config_maps().object(self.namespace(), name).force(&object, key);
        self.api.call::<IgnoredAny>(request.within(SEND_DEADLINE)).await.map(drop)
    }
}
