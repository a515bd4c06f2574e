//! The archive of what is learned: ConfigMaps, since every kind of rule store has a cluster beside it.

use async_trait::async_trait;
use tidegate_cluster::Cluster;
use tidegate_controller::ports::{Archive, Failure};

const COMPONENT: &str = "learned";
const KEY: &str = "state.json.gz";
const ASIDE_KEY: &str = "set-aside.json.gz";

pub struct ConfigMaps {
    cluster: Cluster,
    owner: String,
}

impl ConfigMaps {
    pub fn new(cluster: Cluster, installation: &str) -> Self {
        // The installation's name begins with the namespace that they are in.
        let owner = installation.split('/').skip(1).collect::<Vec<_>>().join("-");
        Self { cluster, owner }
    }
}

/// The chart's Role lists these.
pub fn config_map_name(owner: &str, part: usize) -> String {
    format!("{owner}-{COMPONENT}-{part}")
}

#[async_trait]
impl Archive for ConfigMaps {
    fn name(&self, part: usize) -> String {
        format!("the ConfigMap {}", config_map_name(&self.owner, part))
    }

    async fn read(&self, part: usize) -> Result<Option<Vec<u8>>, Failure> {
        Ok(self.cluster.read_bytes(&config_map_name(&self.owner, part), KEY).await?)
    }

    async fn write(&self, part: usize, bytes: Vec<u8>) -> Result<(), Failure> {
        Ok(self.cluster.write_bytes(&config_map_name(&self.owner, part), COMPONENT, KEY, bytes).await?)
    }

    async fn set_aside(&self, part: usize, bytes: Vec<u8>) -> Result<(), Failure> {
        Ok(self.cluster.write_bytes(&config_map_name(&self.owner, part), COMPONENT, ASIDE_KEY, bytes).await?)
    }
}
