//! The two questions behind lag, each put to all brokers at once: what have the groups committed, and where do the
//! logs start and end.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future::join_all;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::{
    BrokerId, GroupId, ListOffsetsRequest, ListOffsetsResponse, OffsetFetchRequest, OffsetFetchResponse, TopicName,
};

use super::brokers::{Broker, Brokers};
use super::connection::Address;
use super::error::Error;
use super::routes::{Partition, Routes, by_topic, describe_group};

/// The first version of OffsetFetch that takes many groups. Before it, one request for each is pipelined.
const MANY_GROUPS: i16 = 8;
pub(super) const LOG_START: i64 = -2;
pub(super) const LOG_END: i64 = -1;

pub(super) type Wanted = BTreeMap<GroupId, BTreeSet<Partition>>;
/// An offset or the reason for none, by partition. Kafka gives -1 where there is no commit.
type Offsets = HashMap<Partition, Result<i64, Error>>;
type GroupOffsets = (GroupId, Result<Offsets, Error>);

pub(super) struct Commits(HashMap<GroupId, Result<Offsets, Error>>);

impl Commits {
    pub async fn read(brokers: &mut Brokers, routes: &mut Routes, wanted: &Wanted) -> Self {
        let mut commits = HashMap::new();
        let mut coordinated = HashMap::<Address, Vec<&GroupId>>::new();
        for group in wanted.keys() {
            match routes.coordinator(group) {
                Ok(coordinator) => coordinated.entry(coordinator).or_default().push(group),
                Err(error) => drop(commits.insert(group.clone(), Err(error))),
            }
        }
        let mut calls = Vec::new();
        for (broker, groups) in brokers.each(coordinated) {
            calls.push(ask_coordinator(broker, groups, wanted));
        }
        commits.extend(join_all(calls).await.into_iter().flatten());
        for (group, offsets) in &commits {
            // Some brokers report a coordinator's move on each partition rather than on the group.
            if offsets
                .as_ref()
                .map_or_else(Error::suggests_stale_routes, |offsets| offsets.values().any(Result::is_err))
            {
                routes.forget_coordinator(group);
            }
        }
        Self(commits)
    }

    pub fn get(&self, group: &GroupId, partition: &Partition) -> Result<Option<i64>, Error> {
        let offsets = self.0.get(group).ok_or_else(|| Error::LeftOut(describe_group(group).into()))?;
        let commit = offset(offsets.as_ref().map_err(Error::clone)?, partition)?;
        Ok((commit >= 0).then_some(commit))
    }
}

async fn ask_coordinator(broker: &mut Broker, groups: Vec<&GroupId>, wanted: &Wanted) -> Vec<GroupOffsets> {
    match broker.ask(|version| commit_requests(&groups, wanted, version >= MANY_GROUPS)).await {
        Ok(replies) => groups.into_iter().zip(replies).flat_map(commit_answers).collect(),
        Err(error) => groups.into_iter().map(|group| (group.clone(), Err(error.clone()))).collect(),
    }
}

fn commit_requests(groups: &[&GroupId], wanted: &Wanted, together: bool) -> Vec<OffsetFetchRequest> {
    let topics = |group: &GroupId| -> Vec<_> {
        by_topic(&wanted[group].iter().collect::<Vec<_>>(), |partition| partition.index).collect()
    };
    if together {
        let topic = |(name, all)| OffsetFetchRequestTopics::default().with_name(name).with_partition_indexes(all);
        let groups = groups.iter().map(|&group| {
            let topics = topics(group).into_iter().map(topic).collect();
            OffsetFetchRequestGroup::default().with_group_id(group.clone()).with_topics(Some(topics))
        });
        return vec![OffsetFetchRequest::default().with_groups(groups.collect())];
    }
    let topic = |(name, all)| OffsetFetchRequestTopic::default().with_name(name).with_partition_indexes(all);
    let requests = groups.iter().map(|&group| {
        let topics = topics(group).into_iter().map(topic).collect();
        OffsetFetchRequest::default().with_group_id(group.clone()).with_topics(Some(topics))
    });
    requests.collect()
}

/// A reply names its groups, or else is about the one that was `asked` for.
fn commit_answers((asked, reply): (&GroupId, OffsetFetchResponse)) -> Vec<GroupOffsets> {
    let answer = |group: &GroupId, code, offsets| {
        (group.clone(), Error::check(code, || describe_group(group)).map(|()| offsets))
    };
    if reply.groups.is_empty() {
        let offsets = reply.topics.iter().flat_map(|topic| {
            let partitions = topic.partitions.iter();
            partitions.map(|one| entry(&topic.name, one.partition_index, one.error_code, one.committed_offset))
        });
        return vec![answer(asked, reply.error_code, offsets.collect())];
    }
    let groups = reply.groups.iter().map(|group| {
        let offsets = group.topics.iter().flat_map(|topic| {
            let partitions = topic.partitions.iter();
            partitions.map(|one| entry(&topic.name, one.partition_index, one.error_code, one.committed_offset))
        });
        answer(&group.group_id, group.error_code, offsets.collect())
    });
    groups.collect()
}

/// One end of each log, by leader.
pub(super) struct Bounds(HashMap<Address, Result<Offsets, Error>>);

impl Bounds {
    /// `bound` is [`LOG_START`] or [`LOG_END`].
    pub async fn read(brokers: &mut Brokers, routes: &Routes, wanted: &Wanted, bound: i64) -> Self {
        let partitions: BTreeSet<_> = wanted.values().flatten().collect();
        let led = routes.by_leader(partitions.into_iter()).into_iter();
        let requests = led.map(|(leader, partitions)| (leader, vec![bound_request(&partitions, bound)]));
        let replies = brokers.ask_each(requests.collect()).await.into_iter();
        Self(
            replies
                .map(|(leader, replies)| (leader, replies.map(|all| all.iter().flat_map(bounds).collect())))
                .collect(),
        )
    }

    pub fn get(&self, routes: &Routes, partition: &Partition) -> Result<i64, Error> {
        let left_out = || Error::LeftOut(partition.to_string().into());
        let offsets = self.0.get(routes.leader(partition)?).ok_or_else(left_out)?.as_ref().map_err(Error::clone)?;
        let bound = offset(offsets, partition)?;
        if bound < 0 { Err(left_out()) } else { Ok(bound) }
    }
}

fn bound_request(partitions: &[&Partition], bound: i64) -> ListOffsetsRequest {
    const A_CONSUMER: BrokerId = BrokerId(-1);
    let ask = |one: &Partition| ListOffsetsPartition::default().with_partition_index(one.index).with_timestamp(bound);
    let topics = by_topic(partitions, ask)
        .map(|(name, partitions)| ListOffsetsTopic::default().with_name(name).with_partitions(partitions));
    ListOffsetsRequest::default().with_replica_id(A_CONSUMER).with_topics(topics.collect())
}

fn bounds(reply: &ListOffsetsResponse) -> impl Iterator<Item = (Partition, Result<i64, Error>)> {
    reply.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|one| entry(&topic.name, one.partition_index, one.error_code, one.offset))
    })
}

fn entry(topic: &TopicName, index: i32, code: i16, offset: i64) -> (Partition, Result<i64, Error>) {
    let partition = Partition { topic: topic.clone(), index };
    let offset = Error::check(code, || partition.to_string()).map(|()| offset);
    (partition, offset)
}

fn offset(offsets: &Offsets, partition: &Partition) -> Result<i64, Error> {
    offsets.get(partition).cloned().unwrap_or_else(|| Err(Error::LeftOut(partition.to_string().into())))
}
