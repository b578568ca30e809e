// @generated from the message definitions of Apache Kafka 4.4.0. Do not edit.

use super::schema::{Api, FieldType::*, Layout, MAX, api, field, layout};

pub(super) static APIS: &[Api] = &[
api(0, "Produce", layout("ProduceRequest", 3, 13, 9, &[
  field("TransactionalId", 3, MAX, String).nullable(3, MAX).or_null(),
  field("Acks", 0, MAX, Int16),
  field("TimeoutMs", 0, MAX, Int32),
  field("TopicData", 0, MAX, Struct(&[
    field("Name", 0, 12, String),
    field("TopicId", 13, MAX, Uuid),
    field("PartitionData", 0, MAX, Struct(&[
      field("Index", 0, MAX, Int32),
      field("Records", 0, MAX, Records).nullable(0, MAX),
    ])).array(),
  ])).array(),
]), layout("ProduceResponse", 3, 13, 9, &[
  field("Responses", 0, MAX, Struct(&[
    field("Name", 0, 12, String),
    field("TopicId", 13, MAX, Uuid),
    field("PartitionResponses", 0, MAX, Struct(&[
      field("Index", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("BaseOffset", 0, MAX, Int64),
      field("LogAppendTimeMs", 2, MAX, Int64).or(-1),
      field("LogStartOffset", 5, MAX, Int64).or(-1),
      field("RecordErrors", 8, MAX, Struct(&[
        field("BatchIndex", 8, MAX, Int32),
        field("BatchIndexErrorMessage", 8, MAX, String).nullable(8, MAX).or_null(),
      ])).array(),
      field("ErrorMessage", 8, MAX, String).nullable(8, MAX).or_null(),
      field("CurrentLeader", 10, MAX, Struct(&[
        field("LeaderId", 10, MAX, Int32).or(-1),
        field("LeaderEpoch", 10, MAX, Int32).or(-1),
      ])).tagged(0),
    ])).array(),
  ])).array(),
  field("ThrottleTimeMs", 1, MAX, Int32),
  field("NodeEndpoints", 10, MAX, Struct(&[
    field("NodeId", 10, MAX, Int32),
    field("Host", 10, MAX, String),
    field("Port", 10, MAX, Int32),
    field("Rack", 10, MAX, String).nullable(10, MAX).or_null(),
  ])).array().tagged(0),
])),
api(1, "Fetch", layout("FetchRequest", 4, 18, 12, &[
  field("ClusterId", 12, MAX, String).nullable(12, MAX).tagged(0).or_null(),
  field("ReplicaId", 0, 14, Int32).or(-1),
  field("ReplicaState", 15, MAX, Struct(&[
    field("ReplicaId", 15, MAX, Int32).or(-1),
    field("ReplicaEpoch", 15, MAX, Int64).or(-1),
  ])).tagged(1),
  field("MaxWaitMs", 0, MAX, Int32),
  field("MinBytes", 0, MAX, Int32),
  field("MaxBytes", 3, MAX, Int32).or(2147483647),
  field("IsolationLevel", 4, MAX, Int8),
  field("SessionId", 7, MAX, Int32),
  field("SessionEpoch", 7, MAX, Int32).or(-1),
  field("Topics", 0, MAX, Struct(&[
    field("Topic", 0, 12, String),
    field("TopicId", 13, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
      field("CurrentLeaderEpoch", 9, MAX, Int32).or(-1),
      field("FetchOffset", 0, MAX, Int64),
      field("LastFetchedEpoch", 12, MAX, Int32).or(-1),
      field("LogStartOffset", 5, MAX, Int64).or(-1),
      field("PartitionMaxBytes", 0, MAX, Int32),
      field("ReplicaDirectoryId", 17, MAX, Uuid).tagged(0),
      field("HighWatermark", 18, MAX, Int64).tagged(1).or(9223372036854775807),
    ])).array(),
  ])).array(),
  field("ForgottenTopicsData", 7, MAX, Struct(&[
    field("Topic", 7, 12, String),
    field("TopicId", 13, MAX, Uuid),
    field("Partitions", 7, MAX, Int32).array(),
  ])).array(),
  field("RackId", 11, MAX, String),
]), layout("FetchResponse", 4, 18, 12, &[
  field("ThrottleTimeMs", 1, MAX, Int32),
  field("ErrorCode", 7, MAX, Int16),
  field("SessionId", 7, MAX, Int32),
  field("Responses", 0, MAX, Struct(&[
    field("Topic", 0, 12, String),
    field("TopicId", 13, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("HighWatermark", 0, MAX, Int64),
      field("LastStableOffset", 4, MAX, Int64).or(-1),
      field("LogStartOffset", 5, MAX, Int64).or(-1),
      field("DivergingEpoch", 12, MAX, Struct(&[
        field("Epoch", 12, MAX, Int32).or(-1),
        field("EndOffset", 12, MAX, Int64).or(-1),
      ])).tagged(0),
      field("CurrentLeader", 12, MAX, Struct(&[
        field("LeaderId", 12, MAX, Int32).or(-1),
        field("LeaderEpoch", 12, MAX, Int32).or(-1),
      ])).tagged(1),
      field("SnapshotId", 12, MAX, Struct(&[
        field("EndOffset", 0, MAX, Int64).or(-1),
        field("Epoch", 0, MAX, Int32).or(-1),
      ])).tagged(2),
      field("AbortedTransactions", 4, MAX, Struct(&[
        field("ProducerId", 4, MAX, Int64),
        field("FirstOffset", 4, MAX, Int64),
      ])).array().nullable(4, MAX),
      field("PreferredReadReplica", 11, MAX, Int32).or(-1),
      field("Records", 0, MAX, Records).nullable(0, MAX),
    ])).array(),
  ])).array(),
  field("NodeEndpoints", 16, MAX, Struct(&[
    field("NodeId", 16, MAX, Int32),
    field("Host", 16, MAX, String),
    field("Port", 16, MAX, Int32),
    field("Rack", 16, MAX, String).nullable(16, MAX).or_null(),
  ])).array().tagged(0),
])),
api(2, "ListOffsets", layout("ListOffsetsRequest", 1, 11, 6, &[
  field("ReplicaId", 0, MAX, Int32),
  field("IsolationLevel", 2, MAX, Int8),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("CurrentLeaderEpoch", 4, MAX, Int32).or(-1),
      field("Timestamp", 0, MAX, Int64),
    ])).array(),
  ])).array(),
  field("TimeoutMs", 10, MAX, Int32),
]), layout("ListOffsetsResponse", 1, 11, 6, &[
  field("ThrottleTimeMs", 2, MAX, Int32),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("Timestamp", 1, MAX, Int64).or(-1),
      field("Offset", 1, MAX, Int64).or(-1),
      field("LeaderEpoch", 4, MAX, Int32).or(-1),
    ])).array(),
  ])).array(),
])),
api(3, "Metadata", layout("MetadataRequest", 0, 13, 9, &[
  field("Topics", 0, MAX, Struct(&[
    field("TopicId", 10, MAX, Uuid),
    field("Name", 0, MAX, String).nullable(10, MAX),
  ])).array().nullable(1, MAX),
  field("AllowAutoTopicCreation", 4, MAX, Bool).or(1),
  field("IncludeClusterAuthorizedOperations", 8, 10, Bool),
  field("IncludeTopicAuthorizedOperations", 8, MAX, Bool),
]), layout("MetadataResponse", 0, 13, 9, &[
  field("ThrottleTimeMs", 3, MAX, Int32),
  field("Brokers", 0, MAX, Struct(&[
    field("NodeId", 0, MAX, Int32),
    field("Host", 0, MAX, String),
    field("Port", 0, MAX, Int32),
    field("Rack", 1, MAX, String).nullable(1, MAX).or_null(),
  ])).array(),
  field("ClusterId", 2, MAX, String).nullable(2, MAX).or_null(),
  field("ControllerId", 1, MAX, Int32).or(-1),
  field("Topics", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("Name", 0, MAX, String).nullable(12, MAX),
    field("TopicId", 10, MAX, Uuid),
    field("IsInternal", 1, MAX, Bool),
    field("Partitions", 0, MAX, Struct(&[
      field("ErrorCode", 0, MAX, Int16),
      field("PartitionIndex", 0, MAX, Int32),
      field("LeaderId", 0, MAX, Int32),
      field("LeaderEpoch", 7, MAX, Int32).or(-1),
      field("ReplicaNodes", 0, MAX, Int32).array(),
      field("IsrNodes", 0, MAX, Int32).array(),
      field("OfflineReplicas", 5, MAX, Int32).array(),
    ])).array(),
    field("TopicAuthorizedOperations", 8, MAX, Int32).or(-2147483648),
  ])).array(),
  field("ClusterAuthorizedOperations", 8, 10, Int32).or(-2147483648),
  field("ErrorCode", 13, MAX, Int16),
])),
api(8, "OffsetCommit", layout("OffsetCommitRequest", 2, 10, 8, &[
  field("GroupId", 0, MAX, String),
  field("GenerationIdOrMemberEpoch", 1, MAX, Int32).or(-1),
  field("MemberId", 1, MAX, String),
  field("GroupInstanceId", 7, MAX, String).nullable(7, MAX).or_null(),
  field("RetentionTimeMs", 2, 4, Int64).or(-1),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, 9, String),
    field("TopicId", 10, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("CommittedOffset", 0, MAX, Int64),
      field("CommittedLeaderEpoch", 6, MAX, Int32).or(-1),
      field("CommittedMetadata", 0, MAX, String).nullable(0, MAX),
    ])).array(),
  ])).array(),
]), layout("OffsetCommitResponse", 2, 10, 8, &[
  field("ThrottleTimeMs", 3, MAX, Int32),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, 9, String),
    field("TopicId", 10, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
    ])).array(),
  ])).array(),
])),
api(9, "OffsetFetch", layout("OffsetFetchRequest", 1, 10, 6, &[
  field("GroupId", 0, 7, String),
  field("Topics", 0, 7, Struct(&[
    field("Name", 0, 7, String),
    field("PartitionIndexes", 0, 7, Int32).array(),
  ])).array().nullable(2, 7),
  field("Groups", 8, MAX, Struct(&[
    field("GroupId", 8, MAX, String),
    field("MemberId", 9, MAX, String).nullable(9, MAX).or_null(),
    field("MemberEpoch", 9, MAX, Int32).or(-1),
    field("Topics", 8, MAX, Struct(&[
      field("Name", 8, 9, String),
      field("TopicId", 10, MAX, Uuid),
      field("PartitionIndexes", 8, MAX, Int32).array(),
    ])).array().nullable(8, MAX),
  ])).array(),
  field("RequireStable", 7, MAX, Bool),
]), layout("OffsetFetchResponse", 1, 10, 6, &[
  field("ThrottleTimeMs", 3, MAX, Int32),
  field("Topics", 0, 7, Struct(&[
    field("Name", 0, 7, String),
    field("Partitions", 0, 7, Struct(&[
      field("PartitionIndex", 0, 7, Int32),
      field("CommittedOffset", 0, 7, Int64),
      field("CommittedLeaderEpoch", 5, 7, Int32).or(-1),
      field("Metadata", 0, 7, String).nullable(0, 7),
      field("ErrorCode", 0, 7, Int16),
    ])).array(),
  ])).array(),
  field("ErrorCode", 2, 7, Int16),
  field("Groups", 8, MAX, Struct(&[
    field("GroupId", 8, MAX, String),
    field("Topics", 8, MAX, Struct(&[
      field("Name", 8, 9, String),
      field("TopicId", 10, MAX, Uuid),
      field("Partitions", 8, MAX, Struct(&[
        field("PartitionIndex", 8, MAX, Int32),
        field("CommittedOffset", 8, MAX, Int64),
        field("CommittedLeaderEpoch", 8, MAX, Int32).or(-1),
        field("Metadata", 8, MAX, String).nullable(8, MAX),
        field("ErrorCode", 8, MAX, Int16),
      ])).array(),
    ])).array(),
    field("ErrorCode", 8, MAX, Int16),
  ])).array(),
])),
api(10, "FindCoordinator", layout("FindCoordinatorRequest", 0, 6, 3, &[
  field("Key", 0, 3, String),
  field("KeyType", 1, MAX, Int8),
  field("CoordinatorKeys", 4, MAX, String).array(),
]), layout("FindCoordinatorResponse", 0, 6, 3, &[
  field("ThrottleTimeMs", 1, MAX, Int32),
  field("ErrorCode", 0, 3, Int16),
  field("ErrorMessage", 1, 3, String).nullable(1, 3),
  field("NodeId", 0, 3, Int32),
  field("Host", 0, 3, String),
  field("Port", 0, 3, Int32),
  field("Coordinators", 4, MAX, Struct(&[
    field("Key", 4, MAX, String),
    field("NodeId", 4, MAX, Int32),
    field("Host", 4, MAX, String),
    field("Port", 4, MAX, Int32),
    field("ErrorCode", 4, MAX, Int16),
    field("ErrorMessage", 4, MAX, String).nullable(4, MAX),
  ])).array(),
])),
api(11, "JoinGroup", layout("JoinGroupRequest", 0, 9, 6, &[
  field("GroupId", 0, MAX, String),
  field("SessionTimeoutMs", 0, MAX, Int32),
  field("RebalanceTimeoutMs", 1, MAX, Int32).or(-1),
  field("MemberId", 0, MAX, String),
  field("GroupInstanceId", 5, MAX, String).nullable(5, MAX).or_null(),
  field("ProtocolType", 0, MAX, String),
  field("Protocols", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Metadata", 0, MAX, Bytes),
  ])).array(),
  field("Reason", 8, MAX, String).nullable(8, MAX).or_null(),
]), layout("JoinGroupResponse", 0, 9, 6, &[
  field("ThrottleTimeMs", 2, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("GenerationId", 0, MAX, Int32).or(-1),
  field("ProtocolType", 7, MAX, String).nullable(7, MAX).or_null(),
  field("ProtocolName", 0, MAX, String).nullable(7, MAX),
  field("Leader", 0, MAX, String),
  field("SkipAssignment", 9, MAX, Bool),
  field("MemberId", 0, MAX, String),
  field("Members", 0, MAX, Struct(&[
    field("MemberId", 0, MAX, String),
    field("GroupInstanceId", 5, MAX, String).nullable(5, MAX).or_null(),
    field("Metadata", 0, MAX, Bytes),
  ])).array(),
])),
api(12, "Heartbeat", layout("HeartbeatRequest", 0, 4, 4, &[
  field("GroupId", 0, MAX, String),
  field("GenerationId", 0, MAX, Int32),
  field("MemberId", 0, MAX, String),
  field("GroupInstanceId", 3, MAX, String).nullable(3, MAX).or_null(),
]), layout("HeartbeatResponse", 0, 4, 4, &[
  field("ThrottleTimeMs", 1, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
])),
api(13, "LeaveGroup", layout("LeaveGroupRequest", 0, 5, 4, &[
  field("GroupId", 0, MAX, String),
  field("MemberId", 0, 2, String),
  field("Members", 3, MAX, Struct(&[
    field("MemberId", 3, MAX, String),
    field("GroupInstanceId", 3, MAX, String).nullable(3, MAX).or_null(),
    field("Reason", 5, MAX, String).nullable(5, MAX).or_null(),
  ])).array(),
]), layout("LeaveGroupResponse", 0, 5, 4, &[
  field("ThrottleTimeMs", 1, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("Members", 3, MAX, Struct(&[
    field("MemberId", 3, MAX, String),
    field("GroupInstanceId", 3, MAX, String).nullable(3, MAX),
    field("ErrorCode", 3, MAX, Int16),
  ])).array(),
])),
api(14, "SyncGroup", layout("SyncGroupRequest", 0, 5, 4, &[
  field("GroupId", 0, MAX, String),
  field("GenerationId", 0, MAX, Int32),
  field("MemberId", 0, MAX, String),
  field("GroupInstanceId", 3, MAX, String).nullable(3, MAX).or_null(),
  field("ProtocolType", 5, MAX, String).nullable(5, MAX).or_null(),
  field("ProtocolName", 5, MAX, String).nullable(5, MAX).or_null(),
  field("Assignments", 0, MAX, Struct(&[
    field("MemberId", 0, MAX, String),
    field("Assignment", 0, MAX, Bytes),
  ])).array(),
]), layout("SyncGroupResponse", 0, 5, 4, &[
  field("ThrottleTimeMs", 1, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ProtocolType", 5, MAX, String).nullable(5, MAX).or_null(),
  field("ProtocolName", 5, MAX, String).nullable(5, MAX).or_null(),
  field("Assignment", 0, MAX, Bytes),
])),
api(15, "DescribeGroups", layout("DescribeGroupsRequest", 0, 6, 5, &[
  field("Groups", 0, MAX, String).array(),
  field("IncludeAuthorizedOperations", 3, MAX, Bool),
]), layout("DescribeGroupsResponse", 0, 6, 5, &[
  field("ThrottleTimeMs", 1, MAX, Int32),
  field("Groups", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 6, MAX, String).nullable(6, MAX).or_null(),
    field("GroupId", 0, MAX, String),
    field("GroupState", 0, MAX, String),
    field("ProtocolType", 0, MAX, String),
    field("ProtocolData", 0, MAX, String),
    field("Members", 0, MAX, Struct(&[
      field("MemberId", 0, MAX, String),
      field("GroupInstanceId", 4, MAX, String).nullable(4, MAX).or_null(),
      field("ClientId", 0, MAX, String),
      field("ClientHost", 0, MAX, String),
      field("MemberMetadata", 0, MAX, Bytes),
      field("MemberAssignment", 0, MAX, Bytes),
    ])).array(),
    field("AuthorizedOperations", 3, MAX, Int32).or(-2147483648),
  ])).array(),
])),
api(16, "ListGroups", layout("ListGroupsRequest", 0, 5, 3, &[
  field("StatesFilter", 4, MAX, String).array(),
  field("TypesFilter", 5, MAX, String).array(),
]), layout("ListGroupsResponse", 0, 5, 3, &[
  field("ThrottleTimeMs", 1, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("Groups", 0, MAX, Struct(&[
    field("GroupId", 0, MAX, String),
    field("ProtocolType", 0, MAX, String),
    field("GroupState", 4, MAX, String),
    field("GroupType", 5, MAX, String),
  ])).array(),
])),
api(17, "SaslHandshake", layout("SaslHandshakeRequest", 0, 1, MAX, &[
  field("Mechanism", 0, MAX, String),
]), layout("SaslHandshakeResponse", 0, 1, MAX, &[
  field("ErrorCode", 0, MAX, Int16),
  field("Mechanisms", 0, MAX, String).array(),
])),
api(18, "ApiVersions", layout("ApiVersionsRequest", 0, 5, 3, &[
  field("ClientSoftwareName", 3, MAX, String),
  field("ClientSoftwareVersion", 3, MAX, String),
  field("ClusterId", 5, MAX, String).nullable(5, MAX).or_null(),
  field("NodeId", 5, MAX, Int32).or(-1),
]), layout("ApiVersionsResponse", 0, 5, 3, &[
  field("ErrorCode", 0, MAX, Int16),
  field("ApiKeys", 0, MAX, Struct(&[
    field("ApiKey", 0, MAX, Int16),
    field("MinVersion", 0, MAX, Int16),
    field("MaxVersion", 0, MAX, Int16),
  ])).array(),
  field("ThrottleTimeMs", 1, MAX, Int32),
  field("SupportedFeatures", 3, MAX, Struct(&[
    field("Name", 3, MAX, String),
    field("MinVersion", 3, MAX, Int16),
    field("MaxVersion", 3, MAX, Int16),
  ])).array().tagged(0),
  field("FinalizedFeaturesEpoch", 3, MAX, Int64).tagged(1).or(-1),
  field("FinalizedFeatures", 3, MAX, Struct(&[
    field("Name", 3, MAX, String),
    field("MaxVersionLevel", 3, MAX, Int16),
    field("MinVersionLevel", 3, MAX, Int16),
  ])).array().tagged(2),
  field("ZkMigrationReady", 3, MAX, Bool).tagged(3),
])),
api(19, "CreateTopics", layout("CreateTopicsRequest", 2, 7, 5, &[
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("NumPartitions", 0, MAX, Int32),
    field("ReplicationFactor", 0, MAX, Int16),
    field("Assignments", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("BrokerIds", 0, MAX, Int32).array(),
    ])).array(),
    field("Configs", 0, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("Value", 0, MAX, String).nullable(0, MAX),
    ])).array(),
  ])).array(),
  field("timeoutMs", 0, MAX, Int32).or(60000),
  field("validateOnly", 1, MAX, Bool),
]), layout("CreateTopicsResponse", 2, 7, 5, &[
  field("ThrottleTimeMs", 2, MAX, Int32),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("TopicId", 7, MAX, Uuid),
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 1, MAX, String).nullable(0, MAX),
    field("TopicConfigErrorCode", 5, MAX, Int16).tagged(0),
    field("NumPartitions", 5, MAX, Int32).or(-1),
    field("ReplicationFactor", 5, MAX, Int16).or(-1),
    field("Configs", 5, MAX, Struct(&[
      field("Name", 5, MAX, String),
      field("Value", 5, MAX, String).nullable(5, MAX),
      field("ReadOnly", 5, MAX, Bool),
      field("ConfigSource", 5, MAX, Int8).or(-1),
      field("IsSensitive", 5, MAX, Bool),
    ])).array().nullable(5, MAX),
  ])).array(),
])),
api(20, "DeleteTopics", layout("DeleteTopicsRequest", 1, 6, 4, &[
  field("Topics", 6, MAX, Struct(&[
    field("Name", 6, MAX, String).nullable(6, MAX).or_null(),
    field("TopicId", 6, MAX, Uuid),
  ])).array(),
  field("TopicNames", 0, 5, String).array(),
  field("TimeoutMs", 0, MAX, Int32),
]), layout("DeleteTopicsResponse", 1, 6, 4, &[
  field("ThrottleTimeMs", 1, MAX, Int32),
  field("Responses", 0, MAX, Struct(&[
    field("Name", 0, MAX, String).nullable(6, MAX),
    field("TopicId", 6, MAX, Uuid),
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 5, MAX, String).nullable(5, MAX).or_null(),
  ])).array(),
])),
api(21, "DeleteRecords", layout("DeleteRecordsRequest", 0, 2, 2, &[
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("Offset", 0, MAX, Int64),
    ])).array(),
  ])).array(),
  field("TimeoutMs", 0, MAX, Int32),
]), layout("DeleteRecordsResponse", 0, 2, 2, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("LowWatermark", 0, MAX, Int64),
      field("ErrorCode", 0, MAX, Int16),
    ])).array(),
  ])).array(),
])),
api(22, "InitProducerId", layout("InitProducerIdRequest", 0, 6, 2, &[
  field("TransactionalId", 0, MAX, String).nullable(0, MAX),
  field("TransactionTimeoutMs", 0, MAX, Int32),
  field("ProducerId", 3, MAX, Int64).or(-1),
  field("ProducerEpoch", 3, MAX, Int16).or(-1),
  field("Enable2Pc", 6, MAX, Bool),
  field("KeepPreparedTxn", 6, MAX, Bool),
]), layout("InitProducerIdResponse", 0, 6, 2, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ProducerId", 0, MAX, Int64).or(-1),
  field("ProducerEpoch", 0, MAX, Int16),
  field("OngoingTxnProducerId", 6, MAX, Int64).or(-1),
  field("OngoingTxnProducerEpoch", 6, MAX, Int16).or(-1),
])),
api(23, "OffsetForLeaderEpoch", layout("OffsetForLeaderEpochRequest", 2, 4, 4, &[
  field("ReplicaId", 3, MAX, Int32).or(-2),
  field("Topics", 0, MAX, Struct(&[
    field("Topic", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
      field("CurrentLeaderEpoch", 2, MAX, Int32).or(-1),
      field("LeaderEpoch", 0, MAX, Int32),
    ])).array(),
  ])).array(),
]), layout("OffsetForLeaderEpochResponse", 2, 4, 4, &[
  field("ThrottleTimeMs", 2, MAX, Int32),
  field("Topics", 0, MAX, Struct(&[
    field("Topic", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("ErrorCode", 0, MAX, Int16),
      field("Partition", 0, MAX, Int32),
      field("LeaderEpoch", 1, MAX, Int32).or(-1),
      field("EndOffset", 0, MAX, Int64).or(-1),
    ])).array(),
  ])).array(),
])),
api(24, "AddPartitionsToTxn", layout("AddPartitionsToTxnRequest", 0, 5, 3, &[
  field("Transactions", 4, MAX, Struct(&[
    field("TransactionalId", 4, MAX, String),
    field("ProducerId", 4, MAX, Int64),
    field("ProducerEpoch", 4, MAX, Int16),
    field("VerifyOnly", 4, MAX, Bool),
    field("Topics", 4, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("Partitions", 0, MAX, Int32).array(),
    ])).array(),
  ])).array(),
  field("V3AndBelowTransactionalId", 0, 3, String),
  field("V3AndBelowProducerId", 0, 3, Int64),
  field("V3AndBelowProducerEpoch", 0, 3, Int16),
  field("V3AndBelowTopics", 0, 3, Struct(&[
    field("Name", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array(),
]), layout("AddPartitionsToTxnResponse", 0, 5, 3, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 4, MAX, Int16),
  field("ResultsByTransaction", 4, MAX, Struct(&[
    field("TransactionalId", 4, MAX, String),
    field("TopicResults", 4, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("ResultsByPartition", 0, MAX, Struct(&[
        field("PartitionIndex", 0, MAX, Int32),
        field("PartitionErrorCode", 0, MAX, Int16),
      ])).array(),
    ])).array(),
  ])).array(),
  field("ResultsByTopicV3AndBelow", 0, 3, Struct(&[
    field("Name", 0, MAX, String),
    field("ResultsByPartition", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("PartitionErrorCode", 0, MAX, Int16),
    ])).array(),
  ])).array(),
])),
api(25, "AddOffsetsToTxn", layout("AddOffsetsToTxnRequest", 0, 4, 3, &[
  field("TransactionalId", 0, MAX, String),
  field("ProducerId", 0, MAX, Int64),
  field("ProducerEpoch", 0, MAX, Int16),
  field("GroupId", 0, MAX, String),
]), layout("AddOffsetsToTxnResponse", 0, 4, 3, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
])),
api(26, "EndTxn", layout("EndTxnRequest", 0, 5, 3, &[
  field("TransactionalId", 0, MAX, String),
  field("ProducerId", 0, MAX, Int64),
  field("ProducerEpoch", 0, MAX, Int16),
  field("Committed", 0, MAX, Bool),
]), layout("EndTxnResponse", 0, 5, 3, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ProducerId", 5, MAX, Int64).or(-1),
  field("ProducerEpoch", 5, MAX, Int16).or(-1),
])),
api(27, "WriteTxnMarkers", layout("WriteTxnMarkersRequest", 1, 2, 1, &[
  field("Markers", 0, MAX, Struct(&[
    field("ProducerId", 0, MAX, Int64),
    field("ProducerEpoch", 0, MAX, Int16),
    field("TransactionResult", 0, MAX, Bool),
    field("Topics", 0, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("PartitionIndexes", 0, MAX, Int32).array(),
    ])).array(),
    field("CoordinatorEpoch", 0, MAX, Int32),
    field("TransactionVersion", 2, MAX, Int8),
  ])).array(),
]), layout("WriteTxnMarkersResponse", 1, 2, 1, &[
  field("Markers", 0, MAX, Struct(&[
    field("ProducerId", 0, MAX, Int64),
    field("Topics", 0, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("Partitions", 0, MAX, Struct(&[
        field("PartitionIndex", 0, MAX, Int32),
        field("ErrorCode", 0, MAX, Int16),
      ])).array(),
    ])).array(),
  ])).array(),
])),
api(28, "TxnOffsetCommit", layout("TxnOffsetCommitRequest", 0, 6, 3, &[
  field("TransactionalId", 0, MAX, String),
  field("GroupId", 0, MAX, String),
  field("ProducerId", 0, MAX, Int64),
  field("ProducerEpoch", 0, MAX, Int16),
  field("GenerationIdOrMemberEpoch", 3, MAX, Int32).or(-1),
  field("MemberId", 3, MAX, String),
  field("GroupInstanceId", 3, MAX, String).nullable(3, MAX).or_null(),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, 5, String),
    field("TopicId", 6, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("CommittedOffset", 0, MAX, Int64),
      field("CommittedLeaderEpoch", 2, MAX, Int32).or(-1),
      field("CommittedMetadata", 0, MAX, String).nullable(0, MAX),
    ])).array(),
  ])).array(),
]), layout("TxnOffsetCommitResponse", 0, 6, 3, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, 5, String),
    field("TopicId", 6, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
    ])).array(),
  ])).array(),
])),
api(29, "DescribeAcls", layout("DescribeAclsRequest", 1, 3, 2, &[
  field("ResourceTypeFilter", 0, MAX, Int8),
  field("ResourceNameFilter", 0, MAX, String).nullable(0, MAX),
  field("PatternTypeFilter", 1, MAX, Int8).or(3),
  field("PrincipalFilter", 0, MAX, String).nullable(0, MAX),
  field("HostFilter", 0, MAX, String).nullable(0, MAX),
  field("Operation", 0, MAX, Int8),
  field("PermissionType", 0, MAX, Int8),
]), layout("DescribeAclsResponse", 1, 3, 2, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
  field("Resources", 0, MAX, Struct(&[
    field("ResourceType", 0, MAX, Int8),
    field("ResourceName", 0, MAX, String),
    field("PatternType", 1, MAX, Int8).or(3),
    field("Acls", 0, MAX, Struct(&[
      field("Principal", 0, MAX, String),
      field("Host", 0, MAX, String),
      field("Operation", 0, MAX, Int8),
      field("PermissionType", 0, MAX, Int8),
    ])).array(),
  ])).array(),
])),
api(30, "CreateAcls", layout("CreateAclsRequest", 1, 3, 2, &[
  field("Creations", 0, MAX, Struct(&[
    field("ResourceType", 0, MAX, Int8),
    field("ResourceName", 0, MAX, String),
    field("ResourcePatternType", 1, MAX, Int8).or(3),
    field("Principal", 0, MAX, String),
    field("Host", 0, MAX, String),
    field("Operation", 0, MAX, Int8),
    field("PermissionType", 0, MAX, Int8),
  ])).array(),
]), layout("CreateAclsResponse", 1, 3, 2, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Results", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
  ])).array(),
])),
api(31, "DeleteAcls", layout("DeleteAclsRequest", 1, 3, 2, &[
  field("Filters", 0, MAX, Struct(&[
    field("ResourceTypeFilter", 0, MAX, Int8),
    field("ResourceNameFilter", 0, MAX, String).nullable(0, MAX),
    field("PatternTypeFilter", 1, MAX, Int8).or(3),
    field("PrincipalFilter", 0, MAX, String).nullable(0, MAX),
    field("HostFilter", 0, MAX, String).nullable(0, MAX),
    field("Operation", 0, MAX, Int8),
    field("PermissionType", 0, MAX, Int8),
  ])).array(),
]), layout("DeleteAclsResponse", 1, 3, 2, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("FilterResults", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
    field("MatchingAcls", 0, MAX, Struct(&[
      field("ErrorCode", 0, MAX, Int16),
      field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
      field("ResourceType", 0, MAX, Int8),
      field("ResourceName", 0, MAX, String),
      field("PatternType", 1, MAX, Int8).or(3),
      field("Principal", 0, MAX, String),
      field("Host", 0, MAX, String),
      field("Operation", 0, MAX, Int8),
      field("PermissionType", 0, MAX, Int8),
    ])).array(),
  ])).array(),
])),
api(32, "DescribeConfigs", layout("DescribeConfigsRequest", 1, 4, 4, &[
  field("Resources", 0, MAX, Struct(&[
    field("ResourceType", 0, MAX, Int8),
    field("ResourceName", 0, MAX, String),
    field("ConfigurationKeys", 0, MAX, String).array().nullable(0, MAX),
  ])).array(),
  field("IncludeSynonyms", 1, MAX, Bool),
  field("IncludeDocumentation", 3, MAX, Bool),
]), layout("DescribeConfigsResponse", 1, 4, 4, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Results", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
    field("ResourceType", 0, MAX, Int8),
    field("ResourceName", 0, MAX, String),
    field("Configs", 0, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("Value", 0, MAX, String).nullable(0, MAX),
      field("ReadOnly", 0, MAX, Bool),
      field("ConfigSource", 1, MAX, Int8).or(-1),
      field("IsSensitive", 0, MAX, Bool),
      field("Synonyms", 1, MAX, Struct(&[
        field("Name", 1, MAX, String),
        field("Value", 1, MAX, String).nullable(0, MAX),
        field("Source", 1, MAX, Int8),
      ])).array(),
      field("ConfigType", 3, MAX, Int8),
      field("Documentation", 3, MAX, String).nullable(0, MAX),
    ])).array(),
  ])).array(),
])),
api(33, "AlterConfigs", layout("AlterConfigsRequest", 0, 2, 2, &[
  field("Resources", 0, MAX, Struct(&[
    field("ResourceType", 0, MAX, Int8),
    field("ResourceName", 0, MAX, String),
    field("Configs", 0, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("Value", 0, MAX, String).nullable(0, MAX),
    ])).array(),
  ])).array(),
  field("ValidateOnly", 0, MAX, Bool),
]), layout("AlterConfigsResponse", 0, 2, 2, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Responses", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
    field("ResourceType", 0, MAX, Int8),
    field("ResourceName", 0, MAX, String),
  ])).array(),
])),
api(34, "AlterReplicaLogDirs", layout("AlterReplicaLogDirsRequest", 1, 2, 2, &[
  field("Dirs", 0, MAX, Struct(&[
    field("Path", 0, MAX, String),
    field("Topics", 0, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("Partitions", 0, MAX, Int32).array(),
    ])).array(),
  ])).array(),
]), layout("AlterReplicaLogDirsResponse", 1, 2, 2, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Results", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
    ])).array(),
  ])).array(),
])),
api(35, "DescribeLogDirs", layout("DescribeLogDirsRequest", 1, 5, 2, &[
  field("Topics", 0, MAX, Struct(&[
    field("Topic", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array().nullable(0, MAX),
]), layout("DescribeLogDirsResponse", 1, 5, 2, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 3, MAX, Int16),
  field("Results", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("LogDir", 0, MAX, String),
    field("Topics", 0, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("Partitions", 0, MAX, Struct(&[
        field("PartitionIndex", 0, MAX, Int32),
        field("PartitionSize", 0, MAX, Int64),
        field("OffsetLag", 0, MAX, Int64),
        field("IsFutureKey", 0, MAX, Bool),
      ])).array(),
    ])).array(),
    field("TotalBytes", 4, MAX, Int64).or(-1),
    field("UsableBytes", 4, MAX, Int64).or(-1),
    field("IsCordoned", 5, MAX, Bool),
  ])).array(),
])),
api(36, "SaslAuthenticate", layout("SaslAuthenticateRequest", 0, 2, 2, &[
  field("AuthBytes", 0, MAX, Bytes),
]), layout("SaslAuthenticateResponse", 0, 2, 2, &[
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
  field("AuthBytes", 0, MAX, Bytes),
  field("SessionLifetimeMs", 1, MAX, Int64),
])),
api(37, "CreatePartitions", layout("CreatePartitionsRequest", 0, 3, 2, &[
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Count", 0, MAX, Int32),
    field("Assignments", 0, MAX, Struct(&[
      field("BrokerIds", 0, MAX, Int32).array(),
    ])).array().nullable(0, MAX),
  ])).array(),
  field("TimeoutMs", 0, MAX, Int32),
  field("ValidateOnly", 0, MAX, Bool),
]), layout("CreatePartitionsResponse", 0, 3, 2, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Results", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
  ])).array(),
])),
api(38, "CreateDelegationToken", layout("CreateDelegationTokenRequest", 1, 3, 2, &[
  field("OwnerPrincipalType", 3, MAX, String).nullable(3, MAX),
  field("OwnerPrincipalName", 3, MAX, String).nullable(3, MAX),
  field("Renewers", 0, MAX, Struct(&[
    field("PrincipalType", 0, MAX, String),
    field("PrincipalName", 0, MAX, String),
  ])).array(),
  field("MaxLifetimeMs", 0, MAX, Int64),
]), layout("CreateDelegationTokenResponse", 1, 3, 2, &[
  field("ErrorCode", 0, MAX, Int16),
  field("PrincipalType", 0, MAX, String),
  field("PrincipalName", 0, MAX, String),
  field("TokenRequesterPrincipalType", 3, MAX, String),
  field("TokenRequesterPrincipalName", 3, MAX, String),
  field("IssueTimestampMs", 0, MAX, Int64),
  field("ExpiryTimestampMs", 0, MAX, Int64),
  field("MaxTimestampMs", 0, MAX, Int64),
  field("TokenId", 0, MAX, String),
  field("Hmac", 0, MAX, Bytes),
  field("ThrottleTimeMs", 0, MAX, Int32),
])),
api(39, "RenewDelegationToken", layout("RenewDelegationTokenRequest", 1, 2, 2, &[
  field("Hmac", 0, MAX, Bytes),
  field("RenewPeriodMs", 0, MAX, Int64),
]), layout("RenewDelegationTokenResponse", 1, 2, 2, &[
  field("ErrorCode", 0, MAX, Int16),
  field("ExpiryTimestampMs", 0, MAX, Int64),
  field("ThrottleTimeMs", 0, MAX, Int32),
])),
api(40, "ExpireDelegationToken", layout("ExpireDelegationTokenRequest", 1, 2, 2, &[
  field("Hmac", 0, MAX, Bytes),
  field("ExpiryTimePeriodMs", 0, MAX, Int64),
]), layout("ExpireDelegationTokenResponse", 1, 2, 2, &[
  field("ErrorCode", 0, MAX, Int16),
  field("ExpiryTimestampMs", 0, MAX, Int64),
  field("ThrottleTimeMs", 0, MAX, Int32),
])),
api(41, "DescribeDelegationToken", layout("DescribeDelegationTokenRequest", 1, 3, 2, &[
  field("Owners", 0, MAX, Struct(&[
    field("PrincipalType", 0, MAX, String),
    field("PrincipalName", 0, MAX, String),
  ])).array().nullable(0, MAX),
]), layout("DescribeDelegationTokenResponse", 1, 3, 2, &[
  field("ErrorCode", 0, MAX, Int16),
  field("Tokens", 0, MAX, Struct(&[
    field("PrincipalType", 0, MAX, String),
    field("PrincipalName", 0, MAX, String),
    field("TokenRequesterPrincipalType", 3, MAX, String),
    field("TokenRequesterPrincipalName", 3, MAX, String),
    field("IssueTimestamp", 0, MAX, Int64),
    field("ExpiryTimestamp", 0, MAX, Int64),
    field("MaxTimestamp", 0, MAX, Int64),
    field("TokenId", 0, MAX, String),
    field("Hmac", 0, MAX, Bytes),
    field("Renewers", 0, MAX, Struct(&[
      field("PrincipalType", 0, MAX, String),
      field("PrincipalName", 0, MAX, String),
    ])).array(),
  ])).array(),
  field("ThrottleTimeMs", 0, MAX, Int32),
])),
api(42, "DeleteGroups", layout("DeleteGroupsRequest", 0, 3, 2, &[
  field("GroupsNames", 0, MAX, String).array(),
]), layout("DeleteGroupsResponse", 0, 3, 2, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Results", 0, MAX, Struct(&[
    field("GroupId", 0, MAX, String),
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 3, MAX, String).nullable(3, MAX).or_null(),
  ])).array(),
])),
api(43, "ElectLeaders", layout("ElectLeadersRequest", 0, 2, 2, &[
  field("ElectionType", 1, MAX, Int8),
  field("TopicPartitions", 0, MAX, Struct(&[
    field("Topic", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array().nullable(0, MAX),
  field("TimeoutMs", 0, MAX, Int32).or(60000),
]), layout("ElectLeadersResponse", 0, 2, 2, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 1, MAX, Int16),
  field("ReplicaElectionResults", 0, MAX, Struct(&[
    field("Topic", 0, MAX, String),
    field("PartitionResult", 0, MAX, Struct(&[
      field("PartitionId", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
    ])).array(),
  ])).array(),
])),
api(44, "IncrementalAlterConfigs", layout("IncrementalAlterConfigsRequest", 0, 1, 1, &[
  field("Resources", 0, MAX, Struct(&[
    field("ResourceType", 0, MAX, Int8),
    field("ResourceName", 0, MAX, String),
    field("Configs", 0, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("ConfigOperation", 0, MAX, Int8),
      field("Value", 0, MAX, String).nullable(0, MAX),
    ])).array(),
  ])).array(),
  field("ValidateOnly", 0, MAX, Bool),
]), layout("IncrementalAlterConfigsResponse", 0, 1, 1, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Responses", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
    field("ResourceType", 0, MAX, Int8),
    field("ResourceName", 0, MAX, String),
  ])).array(),
])),
api(45, "AlterPartitionReassignments", layout("AlterPartitionReassignmentsRequest", 0, 1, 0, &[
  field("TimeoutMs", 0, MAX, Int32).or(60000),
  field("AllowReplicationFactorChange", 1, MAX, Bool).or(1),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("Replicas", 0, MAX, Int32).array().nullable(0, MAX).or_null(),
    ])).array(),
  ])).array(),
]), layout("AlterPartitionReassignmentsResponse", 0, 1, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("AllowReplicationFactorChange", 1, MAX, Bool).or(1),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
  field("Responses", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
    ])).array(),
  ])).array(),
])),
api(46, "ListPartitionReassignments", layout("ListPartitionReassignmentsRequest", 0, 0, 0, &[
  field("TimeoutMs", 0, MAX, Int32).or(60000),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("PartitionIndexes", 0, MAX, Int32).array(),
  ])).array().nullable(0, MAX).or_null(),
]), layout("ListPartitionReassignmentsResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("Replicas", 0, MAX, Int32).array(),
      field("AddingReplicas", 0, MAX, Int32).array(),
      field("RemovingReplicas", 0, MAX, Int32).array(),
    ])).array(),
  ])).array(),
])),
api(47, "OffsetDelete", layout("OffsetDeleteRequest", 0, 0, MAX, &[
  field("GroupId", 0, MAX, String),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
    ])).array(),
  ])).array(),
]), layout("OffsetDeleteResponse", 0, 0, MAX, &[
  field("ErrorCode", 0, MAX, Int16),
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
    ])).array(),
  ])).array(),
])),
api(48, "DescribeClientQuotas", layout("DescribeClientQuotasRequest", 0, 1, 1, &[
  field("Components", 0, MAX, Struct(&[
    field("EntityType", 0, MAX, String),
    field("MatchType", 0, MAX, Int8),
    field("Match", 0, MAX, String).nullable(0, MAX),
  ])).array(),
  field("Strict", 0, MAX, Bool),
]), layout("DescribeClientQuotasResponse", 0, 1, 1, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
  field("Entries", 0, MAX, Struct(&[
    field("Entity", 0, MAX, Struct(&[
      field("EntityType", 0, MAX, String),
      field("EntityName", 0, MAX, String).nullable(0, MAX),
    ])).array(),
    field("Values", 0, MAX, Struct(&[
      field("Key", 0, MAX, String),
      field("Value", 0, MAX, Float64),
    ])).array(),
  ])).array().nullable(0, MAX),
])),
api(49, "AlterClientQuotas", layout("AlterClientQuotasRequest", 0, 1, 1, &[
  field("Entries", 0, MAX, Struct(&[
    field("Entity", 0, MAX, Struct(&[
      field("EntityType", 0, MAX, String),
      field("EntityName", 0, MAX, String).nullable(0, MAX),
    ])).array(),
    field("Ops", 0, MAX, Struct(&[
      field("Key", 0, MAX, String),
      field("Value", 0, MAX, Float64),
      field("Remove", 0, MAX, Bool),
    ])).array(),
  ])).array(),
  field("ValidateOnly", 0, MAX, Bool),
]), layout("AlterClientQuotasResponse", 0, 1, 1, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Entries", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
    field("Entity", 0, MAX, Struct(&[
      field("EntityType", 0, MAX, String),
      field("EntityName", 0, MAX, String).nullable(0, MAX),
    ])).array(),
  ])).array(),
])),
api(50, "DescribeUserScramCredentials", layout("DescribeUserScramCredentialsRequest", 0, 0, 0, &[
  field("Users", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
  ])).array().nullable(0, MAX),
]), layout("DescribeUserScramCredentialsResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
  field("Results", 0, MAX, Struct(&[
    field("User", 0, MAX, String),
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
    field("CredentialInfos", 0, MAX, Struct(&[
      field("Mechanism", 0, MAX, Int8),
      field("Iterations", 0, MAX, Int32),
    ])).array(),
  ])).array(),
])),
api(51, "AlterUserScramCredentials", layout("AlterUserScramCredentialsRequest", 0, 0, 0, &[
  field("Deletions", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Mechanism", 0, MAX, Int8),
  ])).array(),
  field("Upsertions", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Mechanism", 0, MAX, Int8),
    field("Iterations", 0, MAX, Int32),
    field("Salt", 0, MAX, Bytes),
    field("SaltedPassword", 0, MAX, Bytes),
  ])).array(),
]), layout("AlterUserScramCredentialsResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Results", 0, MAX, Struct(&[
    field("User", 0, MAX, String),
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
  ])).array(),
])),
api(52, "Vote", layout("VoteRequest", 0, 2, 0, &[
  field("ClusterId", 0, MAX, String).nullable(0, MAX).or_null(),
  field("VoterId", 1, MAX, Int32).or(-1),
  field("Topics", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ReplicaEpoch", 0, MAX, Int32),
      field("ReplicaId", 0, MAX, Int32),
      field("ReplicaDirectoryId", 1, MAX, Uuid),
      field("VoterDirectoryId", 1, MAX, Uuid),
      field("LastOffsetEpoch", 0, MAX, Int32),
      field("LastOffset", 0, MAX, Int64),
      field("PreVote", 2, MAX, Bool),
    ])).array(),
  ])).array(),
]), layout("VoteResponse", 0, 2, 0, &[
  field("ErrorCode", 0, MAX, Int16),
  field("Topics", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("LeaderId", 0, MAX, Int32),
      field("LeaderEpoch", 0, MAX, Int32),
      field("VoteGranted", 0, MAX, Bool),
    ])).array(),
  ])).array(),
  field("NodeEndpoints", 1, MAX, Struct(&[
    field("NodeId", 1, MAX, Int32),
    field("Host", 1, MAX, String),
    field("Port", 1, MAX, Uint16),
  ])).array().tagged(0),
])),
api(53, "BeginQuorumEpoch", layout("BeginQuorumEpochRequest", 0, 1, 1, &[
  field("ClusterId", 0, MAX, String).nullable(0, MAX).or_null(),
  field("VoterId", 1, MAX, Int32).or(-1),
  field("Topics", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("VoterDirectoryId", 1, MAX, Uuid),
      field("LeaderId", 0, MAX, Int32),
      field("LeaderEpoch", 0, MAX, Int32),
    ])).array(),
  ])).array(),
  field("LeaderEndpoints", 1, MAX, Struct(&[
    field("Name", 1, MAX, String),
    field("Host", 1, MAX, String),
    field("Port", 1, MAX, Uint16),
  ])).array(),
]), layout("BeginQuorumEpochResponse", 0, 1, 1, &[
  field("ErrorCode", 0, MAX, Int16),
  field("Topics", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("LeaderId", 0, MAX, Int32),
      field("LeaderEpoch", 0, MAX, Int32),
    ])).array(),
  ])).array(),
  field("NodeEndpoints", 1, MAX, Struct(&[
    field("NodeId", 1, MAX, Int32),
    field("Host", 1, MAX, String),
    field("Port", 1, MAX, Uint16),
  ])).array().tagged(0),
])),
api(54, "EndQuorumEpoch", layout("EndQuorumEpochRequest", 0, 1, 1, &[
  field("ClusterId", 0, MAX, String).nullable(0, MAX).or_null(),
  field("Topics", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("LeaderId", 0, MAX, Int32),
      field("LeaderEpoch", 0, MAX, Int32),
      field("PreferredSuccessors", 0, 0, Int32).array(),
      field("PreferredCandidates", 1, MAX, Struct(&[
        field("CandidateId", 1, MAX, Int32),
        field("CandidateDirectoryId", 1, MAX, Uuid),
      ])).array(),
    ])).array(),
  ])).array(),
  field("LeaderEndpoints", 1, MAX, Struct(&[
    field("Name", 1, MAX, String),
    field("Host", 1, MAX, String),
    field("Port", 1, MAX, Uint16),
  ])).array(),
]), layout("EndQuorumEpochResponse", 0, 1, 1, &[
  field("ErrorCode", 0, MAX, Int16),
  field("Topics", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("LeaderId", 0, MAX, Int32),
      field("LeaderEpoch", 0, MAX, Int32),
    ])).array(),
  ])).array(),
  field("NodeEndpoints", 1, MAX, Struct(&[
    field("NodeId", 1, MAX, Int32),
    field("Host", 1, MAX, String),
    field("Port", 1, MAX, Uint16),
  ])).array().tagged(0),
])),
api(55, "DescribeQuorum", layout("DescribeQuorumRequest", 0, 2, 0, &[
  field("Topics", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
    ])).array(),
  ])).array(),
]), layout("DescribeQuorumResponse", 0, 2, 0, &[
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 2, MAX, String).nullable(2, MAX),
  field("Topics", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("ErrorMessage", 2, MAX, String).nullable(2, MAX),
      field("LeaderId", 0, MAX, Int32),
      field("LeaderEpoch", 0, MAX, Int32),
      field("HighWatermark", 0, MAX, Int64),
      field("CurrentVoters", 0, MAX, Struct(&[
        field("ReplicaId", 0, MAX, Int32),
        field("ReplicaDirectoryId", 2, MAX, Uuid),
        field("LogEndOffset", 0, MAX, Int64),
        field("LastFetchTimestamp", 1, MAX, Int64).or(-1),
        field("LastCaughtUpTimestamp", 1, MAX, Int64).or(-1),
      ])).array(),
      field("Observers", 0, MAX, Struct(&[
        field("ReplicaId", 0, MAX, Int32),
        field("ReplicaDirectoryId", 2, MAX, Uuid),
        field("LogEndOffset", 0, MAX, Int64),
        field("LastFetchTimestamp", 1, MAX, Int64).or(-1),
        field("LastCaughtUpTimestamp", 1, MAX, Int64).or(-1),
      ])).array(),
    ])).array(),
  ])).array(),
  field("Nodes", 2, MAX, Struct(&[
    field("NodeId", 2, MAX, Int32),
    field("Listeners", 2, MAX, Struct(&[
      field("Name", 2, MAX, String),
      field("Host", 2, MAX, String),
      field("Port", 2, MAX, Uint16),
    ])).array(),
  ])).array(),
])),
api(56, "AlterPartition", layout("AlterPartitionRequest", 2, 3, 0, &[
  field("BrokerId", 0, MAX, Int32),
  field("BrokerEpoch", 0, MAX, Int64).or(-1),
  field("Topics", 0, MAX, Struct(&[
    field("TopicId", 2, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("LeaderEpoch", 0, MAX, Int32),
      field("NewIsr", 0, 2, Int32).array(),
      field("NewIsrWithEpochs", 3, MAX, Struct(&[
        field("BrokerId", 3, MAX, Int32),
        field("BrokerEpoch", 3, MAX, Int64).or(-1),
      ])).array(),
      field("LeaderRecoveryState", 1, MAX, Int8),
      field("PartitionEpoch", 0, MAX, Int32),
    ])).array(),
  ])).array(),
]), layout("AlterPartitionResponse", 2, 3, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("Topics", 0, MAX, Struct(&[
    field("TopicId", 2, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("LeaderId", 0, MAX, Int32),
      field("LeaderEpoch", 0, MAX, Int32),
      field("Isr", 0, MAX, Int32).array(),
      field("LeaderRecoveryState", 1, MAX, Int8),
      field("PartitionEpoch", 0, MAX, Int32),
    ])).array(),
  ])).array(),
])),
api(57, "UpdateFeatures", layout("UpdateFeaturesRequest", 0, 2, 0, &[
  field("timeoutMs", 0, MAX, Int32).or(60000),
  field("FeatureUpdates", 0, MAX, Struct(&[
    field("Feature", 0, MAX, String),
    field("MaxVersionLevel", 0, MAX, Int16),
    field("AllowDowngrade", 0, 0, Bool),
    field("UpgradeType", 1, MAX, Int8).or(1),
  ])).array(),
  field("ValidateOnly", 1, MAX, Bool),
]), layout("UpdateFeaturesResponse", 0, 2, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
  field("Results", 0, 1, Struct(&[
    field("Feature", 0, MAX, String),
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
  ])).array(),
])),
api(58, "Envelope", layout("EnvelopeRequest", 0, 0, 0, &[
  field("RequestData", 0, MAX, Bytes),
  field("RequestPrincipal", 0, MAX, Bytes).nullable(0, MAX),
  field("ClientHostAddress", 0, MAX, Bytes),
]), layout("EnvelopeResponse", 0, 0, 0, &[
  field("ResponseData", 0, MAX, Bytes).nullable(0, MAX).or_null(),
  field("ErrorCode", 0, MAX, Int16),
])),
api(59, "FetchSnapshot", layout("FetchSnapshotRequest", 0, 1, 0, &[
  field("ClusterId", 0, MAX, String).nullable(0, MAX).tagged(0).or_null(),
  field("ReplicaId", 0, MAX, Int32).or(-1),
  field("MaxBytes", 0, MAX, Int32).or(2147483647),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
      field("CurrentLeaderEpoch", 0, MAX, Int32),
      field("SnapshotId", 0, MAX, Struct(&[
        field("EndOffset", 0, MAX, Int64),
        field("Epoch", 0, MAX, Int32),
      ])),
      field("Position", 0, MAX, Int64),
      field("ReplicaDirectoryId", 1, MAX, Uuid).tagged(0),
    ])).array(),
  ])).array(),
]), layout("FetchSnapshotResponse", 0, 1, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("Index", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("SnapshotId", 0, MAX, Struct(&[
        field("EndOffset", 0, MAX, Int64),
        field("Epoch", 0, MAX, Int32),
      ])),
      field("CurrentLeader", 0, MAX, Struct(&[
        field("LeaderId", 0, MAX, Int32),
        field("LeaderEpoch", 0, MAX, Int32),
      ])).tagged(0),
      field("Size", 0, MAX, Int64),
      field("Position", 0, MAX, Int64),
      field("UnalignedRecords", 0, MAX, Records),
    ])).array(),
  ])).array(),
  field("NodeEndpoints", 1, MAX, Struct(&[
    field("NodeId", 1, MAX, Int32),
    field("Host", 1, MAX, String),
    field("Port", 1, MAX, Uint16),
  ])).array().tagged(0),
])),
api(60, "DescribeCluster", layout("DescribeClusterRequest", 0, 2, 0, &[
  field("IncludeClusterAuthorizedOperations", 0, MAX, Bool),
  field("EndpointType", 1, MAX, Int8).or(1),
  field("IncludeFencedBrokers", 2, MAX, Bool),
]), layout("DescribeClusterResponse", 0, 2, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
  field("EndpointType", 1, MAX, Int8).or(1),
  field("ClusterId", 0, MAX, String),
  field("ControllerId", 0, MAX, Int32).or(-1),
  field("Brokers", 0, MAX, Struct(&[
    field("BrokerId", 0, MAX, Int32),
    field("Host", 0, MAX, String),
    field("Port", 0, MAX, Int32),
    field("Rack", 0, MAX, String).nullable(0, MAX).or_null(),
    field("IsFenced", 2, MAX, Bool),
  ])).array(),
  field("ClusterAuthorizedOperations", 0, MAX, Int32).or(-2147483648),
])),
api(61, "DescribeProducers", layout("DescribeProducersRequest", 0, 0, 0, &[
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("PartitionIndexes", 0, MAX, Int32).array(),
  ])).array(),
]), layout("DescribeProducersResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
      field("ActiveProducers", 0, MAX, Struct(&[
        field("ProducerId", 0, MAX, Int64),
        field("ProducerEpoch", 0, MAX, Int32),
        field("LastSequence", 0, MAX, Int32).or(-1),
        field("LastTimestamp", 0, MAX, Int64).or(-1),
        field("CoordinatorEpoch", 0, MAX, Int32),
        field("CurrentTxnStartOffset", 0, MAX, Int64).or(-1),
      ])).array(),
    ])).array(),
  ])).array(),
])),
api(62, "BrokerRegistration", layout("BrokerRegistrationRequest", 0, 4, 0, &[
  field("BrokerId", 0, MAX, Int32),
  field("ClusterId", 0, MAX, String),
  field("IncarnationId", 0, MAX, Uuid),
  field("Listeners", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Host", 0, MAX, String),
    field("Port", 0, MAX, Uint16),
    field("SecurityProtocol", 0, MAX, Int16),
  ])).array(),
  field("Features", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("MinSupportedVersion", 0, MAX, Int16),
    field("MaxSupportedVersion", 0, MAX, Int16),
  ])).array(),
  field("Rack", 0, MAX, String).nullable(0, MAX),
  field("IsMigratingZkBroker", 1, MAX, Bool),
  field("LogDirs", 2, MAX, Uuid).array(),
  field("PreviousBrokerEpoch", 3, MAX, Int64).or(-1),
]), layout("BrokerRegistrationResponse", 0, 4, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("BrokerEpoch", 0, MAX, Int64).or(-1),
])),
api(63, "BrokerHeartbeat", layout("BrokerHeartbeatRequest", 0, 2, 0, &[
  field("BrokerId", 0, MAX, Int32),
  field("BrokerEpoch", 0, MAX, Int64).or(-1),
  field("CurrentMetadataOffset", 0, MAX, Int64),
  field("WantFence", 0, MAX, Bool),
  field("WantShutDown", 0, MAX, Bool),
  field("OfflineLogDirs", 1, MAX, Uuid).array().tagged(0),
  field("CordonedLogDirs", 2, MAX, Uuid).array().nullable(2, MAX).tagged(1).or_null(),
]), layout("BrokerHeartbeatResponse", 0, 2, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("IsCaughtUp", 0, MAX, Bool),
  field("IsFenced", 0, MAX, Bool).or(1),
  field("ShouldShutDown", 0, MAX, Bool),
])),
api(64, "UnregisterBroker", layout("UnregisterBrokerRequest", 0, 0, 0, &[
  field("BrokerId", 0, MAX, Int32),
]), layout("UnregisterBrokerResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
])),
api(65, "DescribeTransactions", layout("DescribeTransactionsRequest", 0, 0, 0, &[
  field("TransactionalIds", 0, MAX, String).array(),
]), layout("DescribeTransactionsResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("TransactionStates", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("TransactionalId", 0, MAX, String),
    field("TransactionState", 0, MAX, String),
    field("TransactionTimeoutMs", 0, MAX, Int32),
    field("TransactionStartTimeMs", 0, MAX, Int64),
    field("ProducerId", 0, MAX, Int64),
    field("ProducerEpoch", 0, MAX, Int16),
    field("Topics", 0, MAX, Struct(&[
      field("Topic", 0, MAX, String),
      field("Partitions", 0, MAX, Int32).array(),
    ])).array(),
  ])).array(),
])),
api(66, "ListTransactions", layout("ListTransactionsRequest", 0, 2, 0, &[
  field("StateFilters", 0, MAX, String).array(),
  field("ProducerIdFilters", 0, MAX, Int64).array(),
  field("DurationFilter", 1, MAX, Int64).or(-1),
  field("TransactionalIdPattern", 2, MAX, String).nullable(2, MAX).or_null(),
]), layout("ListTransactionsResponse", 0, 2, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("UnknownStateFilters", 0, MAX, String).array(),
  field("TransactionStates", 0, MAX, Struct(&[
    field("TransactionalId", 0, MAX, String),
    field("ProducerId", 0, MAX, Int64),
    field("TransactionState", 0, MAX, String),
  ])).array(),
])),
api(67, "AllocateProducerIds", layout("AllocateProducerIdsRequest", 0, 0, 0, &[
  field("BrokerId", 0, MAX, Int32),
  field("BrokerEpoch", 0, MAX, Int64).or(-1),
]), layout("AllocateProducerIdsResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ProducerIdStart", 0, MAX, Int64),
  field("ProducerIdLen", 0, MAX, Int32),
])),
api(68, "ConsumerGroupHeartbeat", layout("ConsumerGroupHeartbeatRequest", 0, 1, 0, &[
  field("GroupId", 0, MAX, String),
  field("MemberId", 0, MAX, String),
  field("MemberEpoch", 0, MAX, Int32),
  field("InstanceId", 0, MAX, String).nullable(0, MAX).or_null(),
  field("RackId", 0, MAX, String).nullable(0, MAX).or_null(),
  field("RebalanceTimeoutMs", 0, MAX, Int32).or(-1),
  field("SubscribedTopicNames", 0, MAX, String).array().nullable(0, MAX).or_null(),
  field("SubscribedTopicRegex", 1, MAX, String).nullable(1, MAX).or_null(),
  field("ServerAssignor", 0, MAX, String).nullable(0, MAX).or_null(),
  field("TopicPartitions", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array().nullable(0, MAX).or_null(),
]), layout("ConsumerGroupHeartbeatResponse", 0, 1, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
  field("MemberId", 0, MAX, String).nullable(0, MAX).or_null(),
  field("MemberEpoch", 0, MAX, Int32),
  field("HeartbeatIntervalMs", 0, MAX, Int32),
  field("Assignment", 0, MAX, Struct(&[
    field("TopicPartitions", 0, MAX, Struct(&[
      field("TopicId", 0, MAX, Uuid),
      field("Partitions", 0, MAX, Int32).array(),
    ])).array(),
  ])).nullable(0, MAX).or_null(),
])),
api(69, "ConsumerGroupDescribe", layout("ConsumerGroupDescribeRequest", 0, 1, 0, &[
  field("GroupIds", 0, MAX, String).array(),
  field("IncludeAuthorizedOperations", 0, MAX, Bool),
]), layout("ConsumerGroupDescribeResponse", 0, 1, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Groups", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
    field("GroupId", 0, MAX, String),
    field("GroupState", 0, MAX, String),
    field("GroupEpoch", 0, MAX, Int32),
    field("AssignmentEpoch", 0, MAX, Int32),
    field("AssignorName", 0, MAX, String),
    field("Members", 0, MAX, Struct(&[
      field("MemberId", 0, MAX, String),
      field("InstanceId", 0, MAX, String).nullable(0, MAX).or_null(),
      field("RackId", 0, MAX, String).nullable(0, MAX).or_null(),
      field("MemberEpoch", 0, MAX, Int32),
      field("ClientId", 0, MAX, String),
      field("ClientHost", 0, MAX, String),
      field("SubscribedTopicNames", 0, MAX, String).array(),
      field("SubscribedTopicRegex", 0, MAX, String).nullable(0, MAX).or_null(),
      field("Assignment", 0, MAX, Struct(&[
        field("TopicPartitions", 0, MAX, Struct(&[
          field("TopicId", 0, MAX, Uuid),
          field("TopicName", 0, MAX, String),
          field("Partitions", 0, MAX, Int32).array(),
        ])).array(),
      ])),
      field("TargetAssignment", 0, MAX, Struct(&[
        field("TopicPartitions", 0, MAX, Struct(&[
          field("TopicId", 0, MAX, Uuid),
          field("TopicName", 0, MAX, String),
          field("Partitions", 0, MAX, Int32).array(),
        ])).array(),
      ])),
      field("MemberType", 1, MAX, Int8).or(-1),
    ])).array(),
    field("AuthorizedOperations", 0, MAX, Int32).or(-2147483648),
  ])).array(),
])),
api(70, "ControllerRegistration", layout("ControllerRegistrationRequest", 0, 0, 0, &[
  field("ControllerId", 0, MAX, Int32),
  field("IncarnationId", 0, MAX, Uuid),
  field("ZkMigrationReady", 0, MAX, Bool),
  field("Listeners", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Host", 0, MAX, String),
    field("Port", 0, MAX, Uint16),
    field("SecurityProtocol", 0, MAX, Int16),
  ])).array(),
  field("Features", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("MinSupportedVersion", 0, MAX, Int16),
    field("MaxSupportedVersion", 0, MAX, Int16),
  ])).array(),
]), layout("ControllerRegistrationResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
])),
api(71, "GetTelemetrySubscriptions", layout("GetTelemetrySubscriptionsRequest", 0, 0, 0, &[
  field("ClientInstanceId", 0, MAX, Uuid),
]), layout("GetTelemetrySubscriptionsResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ClientInstanceId", 0, MAX, Uuid),
  field("SubscriptionId", 0, MAX, Int32),
  field("AcceptedCompressionTypes", 0, MAX, Int8).array(),
  field("PushIntervalMs", 0, MAX, Int32),
  field("TelemetryMaxBytes", 0, MAX, Int32),
  field("DeltaTemporality", 0, MAX, Bool),
  field("RequestedMetrics", 0, MAX, String).array(),
])),
api(72, "PushTelemetry", layout("PushTelemetryRequest", 0, 0, 0, &[
  field("ClientInstanceId", 0, MAX, Uuid),
  field("SubscriptionId", 0, MAX, Int32),
  field("Terminating", 0, MAX, Bool),
  field("CompressionType", 0, MAX, Int8),
  field("Metrics", 0, MAX, Bytes),
]), layout("PushTelemetryResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
])),
api(73, "AssignReplicasToDirs", layout("AssignReplicasToDirsRequest", 0, 0, 0, &[
  field("BrokerId", 0, MAX, Int32),
  field("BrokerEpoch", 0, MAX, Int64).or(-1),
  field("Directories", 0, MAX, Struct(&[
    field("Id", 0, MAX, Uuid),
    field("Topics", 0, MAX, Struct(&[
      field("TopicId", 0, MAX, Uuid),
      field("Partitions", 0, MAX, Struct(&[
        field("PartitionIndex", 0, MAX, Int32),
      ])).array(),
    ])).array(),
  ])).array(),
]), layout("AssignReplicasToDirsResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("Directories", 0, MAX, Struct(&[
    field("Id", 0, MAX, Uuid),
    field("Topics", 0, MAX, Struct(&[
      field("TopicId", 0, MAX, Uuid),
      field("Partitions", 0, MAX, Struct(&[
        field("PartitionIndex", 0, MAX, Int32),
        field("ErrorCode", 0, MAX, Int16),
      ])).array(),
    ])).array(),
  ])).array(),
])),
api(74, "ListConfigResources", layout("ListConfigResourcesRequest", 0, 1, 0, &[
  field("ResourceTypes", 1, MAX, Int8).array(),
]), layout("ListConfigResourcesResponse", 0, 1, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ConfigResources", 0, MAX, Struct(&[
    field("ResourceName", 0, MAX, String),
    field("ResourceType", 1, MAX, Int8).or(16),
  ])).array(),
])),
api(75, "DescribeTopicPartitions", layout("DescribeTopicPartitionsRequest", 0, 0, 0, &[
  field("Topics", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
  ])).array(),
  field("ResponsePartitionLimit", 0, MAX, Int32).or(2000),
  field("Cursor", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("PartitionIndex", 0, MAX, Int32),
  ])).nullable(0, MAX).or_null(),
]), layout("DescribeTopicPartitionsResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Topics", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("Name", 0, MAX, String).nullable(0, MAX),
    field("TopicId", 0, MAX, Uuid),
    field("IsInternal", 0, MAX, Bool),
    field("Partitions", 0, MAX, Struct(&[
      field("ErrorCode", 0, MAX, Int16),
      field("PartitionIndex", 0, MAX, Int32),
      field("LeaderId", 0, MAX, Int32),
      field("LeaderEpoch", 0, MAX, Int32).or(-1),
      field("ReplicaNodes", 0, MAX, Int32).array(),
      field("IsrNodes", 0, MAX, Int32).array(),
      field("EligibleLeaderReplicas", 0, MAX, Int32).array().nullable(0, MAX).or_null(),
      field("LastKnownElr", 0, MAX, Int32).array().nullable(0, MAX).or_null(),
      field("OfflineReplicas", 0, MAX, Int32).array(),
    ])).array(),
    field("TopicAuthorizedOperations", 0, MAX, Int32).or(-2147483648),
  ])).array(),
  field("NextCursor", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("PartitionIndex", 0, MAX, Int32),
  ])).nullable(0, MAX).or_null(),
])),
api(76, "ShareGroupHeartbeat", layout("ShareGroupHeartbeatRequest", 1, 1, 0, &[
  field("GroupId", 0, MAX, String),
  field("MemberId", 0, MAX, String),
  field("MemberEpoch", 0, MAX, Int32),
  field("RackId", 0, MAX, String).nullable(0, MAX).or_null(),
  field("SubscribedTopicNames", 0, MAX, String).array().nullable(0, MAX).or_null(),
]), layout("ShareGroupHeartbeatResponse", 1, 1, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
  field("MemberId", 0, MAX, String).nullable(0, MAX).or_null(),
  field("MemberEpoch", 0, MAX, Int32),
  field("HeartbeatIntervalMs", 0, MAX, Int32),
  field("Assignment", 0, MAX, Struct(&[
    field("TopicPartitions", 0, MAX, Struct(&[
      field("TopicId", 0, MAX, Uuid),
      field("Partitions", 0, MAX, Int32).array(),
    ])).array(),
  ])).nullable(0, MAX).or_null(),
])),
api(77, "ShareGroupDescribe", layout("ShareGroupDescribeRequest", 1, 1, 0, &[
  field("GroupIds", 0, MAX, String).array(),
  field("IncludeAuthorizedOperations", 0, MAX, Bool),
]), layout("ShareGroupDescribeResponse", 1, 1, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Groups", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
    field("GroupId", 0, MAX, String),
    field("GroupState", 0, MAX, String),
    field("GroupEpoch", 0, MAX, Int32),
    field("AssignmentEpoch", 0, MAX, Int32),
    field("AssignorName", 0, MAX, String),
    field("Members", 0, MAX, Struct(&[
      field("MemberId", 0, MAX, String),
      field("RackId", 0, MAX, String).nullable(0, MAX).or_null(),
      field("MemberEpoch", 0, MAX, Int32),
      field("ClientId", 0, MAX, String),
      field("ClientHost", 0, MAX, String),
      field("SubscribedTopicNames", 0, MAX, String).array(),
      field("Assignment", 0, MAX, Struct(&[
        field("TopicPartitions", 0, MAX, Struct(&[
          field("TopicId", 0, MAX, Uuid),
          field("TopicName", 0, MAX, String),
          field("Partitions", 0, MAX, Int32).array(),
        ])).array(),
      ])),
    ])).array(),
    field("AuthorizedOperations", 0, MAX, Int32).or(-2147483648),
  ])).array(),
])),
api(78, "ShareFetch", layout("ShareFetchRequest", 1, 2, 0, &[
  field("GroupId", 0, MAX, String).nullable(0, MAX).or_null(),
  field("MemberId", 0, MAX, String).nullable(0, MAX),
  field("ShareSessionEpoch", 0, MAX, Int32),
  field("MaxWaitMs", 0, MAX, Int32),
  field("MinBytes", 0, MAX, Int32),
  field("MaxBytes", 0, MAX, Int32).or(2147483647),
  field("MaxRecords", 1, MAX, Int32),
  field("BatchSize", 1, MAX, Int32),
  field("ShareAcquireMode", 2, MAX, Int8),
  field("IsRenewAck", 2, MAX, Bool),
  field("Topics", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("PartitionMaxBytes", 0, 0, Int32),
      field("AcknowledgementBatches", 0, MAX, Struct(&[
        field("FirstOffset", 0, MAX, Int64),
        field("LastOffset", 0, MAX, Int64),
        field("AcknowledgeTypes", 0, MAX, Int8).array(),
      ])).array(),
    ])).array(),
  ])).array(),
  field("ForgottenTopicsData", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array(),
]), layout("ShareFetchResponse", 1, 2, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
  field("AcquisitionLockTimeoutMs", 1, MAX, Int32),
  field("Responses", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
      field("AcknowledgeErrorCode", 0, MAX, Int16),
      field("AcknowledgeErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
      field("CurrentLeader", 0, MAX, Struct(&[
        field("LeaderId", 0, MAX, Int32),
        field("LeaderEpoch", 0, MAX, Int32),
      ])),
      field("Records", 0, MAX, Records).nullable(0, 0),
      field("AcquiredRecords", 0, MAX, Struct(&[
        field("FirstOffset", 0, MAX, Int64),
        field("LastOffset", 0, MAX, Int64),
        field("DeliveryCount", 0, MAX, Int16),
      ])).array(),
    ])).array(),
  ])).array(),
  field("NodeEndpoints", 0, MAX, Struct(&[
    field("NodeId", 0, MAX, Int32),
    field("Host", 0, MAX, String),
    field("Port", 0, MAX, Int32),
    field("Rack", 0, MAX, String).nullable(0, MAX).or_null(),
  ])).array(),
])),
api(79, "ShareAcknowledge", layout("ShareAcknowledgeRequest", 1, 2, 0, &[
  field("GroupId", 0, MAX, String).nullable(0, MAX).or_null(),
  field("MemberId", 0, MAX, String).nullable(0, MAX),
  field("ShareSessionEpoch", 0, MAX, Int32),
  field("IsRenewAck", 2, MAX, Bool),
  field("Topics", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("AcknowledgementBatches", 0, MAX, Struct(&[
        field("FirstOffset", 0, MAX, Int64),
        field("LastOffset", 0, MAX, Int64),
        field("AcknowledgeTypes", 0, MAX, Int8).array(),
      ])).array(),
    ])).array(),
  ])).array(),
]), layout("ShareAcknowledgeResponse", 1, 2, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
  field("AcquisitionLockTimeoutMs", 2, MAX, Int32),
  field("Responses", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
      field("CurrentLeader", 0, MAX, Struct(&[
        field("LeaderId", 0, MAX, Int32),
        field("LeaderEpoch", 0, MAX, Int32),
      ])),
    ])).array(),
  ])).array(),
  field("NodeEndpoints", 0, MAX, Struct(&[
    field("NodeId", 0, MAX, Int32),
    field("Host", 0, MAX, String),
    field("Port", 0, MAX, Int32),
    field("Rack", 0, MAX, String).nullable(0, MAX).or_null(),
  ])).array(),
])),
api(80, "AddRaftVoter", layout("AddRaftVoterRequest", 0, 1, 0, &[
  field("ClusterId", 0, MAX, String).nullable(0, MAX),
  field("TimeoutMs", 0, MAX, Int32),
  field("VoterId", 0, MAX, Int32),
  field("VoterDirectoryId", 0, MAX, Uuid),
  field("Listeners", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Host", 0, MAX, String),
    field("Port", 0, MAX, Uint16),
  ])).array(),
  field("AckWhenCommitted", 1, MAX, Bool).or(1),
]), layout("AddRaftVoterResponse", 0, 1, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
])),
api(81, "RemoveRaftVoter", layout("RemoveRaftVoterRequest", 0, 0, 0, &[
  field("ClusterId", 0, MAX, String).nullable(0, MAX),
  field("VoterId", 0, MAX, Int32),
  field("VoterDirectoryId", 0, MAX, Uuid),
]), layout("RemoveRaftVoterResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
])),
api(82, "UpdateRaftVoter", layout("UpdateRaftVoterRequest", 0, 0, 0, &[
  field("ClusterId", 0, MAX, String).nullable(0, MAX),
  field("CurrentLeaderEpoch", 0, MAX, Int32),
  field("VoterId", 0, MAX, Int32),
  field("VoterDirectoryId", 0, MAX, Uuid),
  field("Listeners", 0, MAX, Struct(&[
    field("Name", 0, MAX, String),
    field("Host", 0, MAX, String),
    field("Port", 0, MAX, Uint16),
  ])).array(),
  field("KRaftVersionFeature", 0, MAX, Struct(&[
    field("MinSupportedVersion", 0, MAX, Int16),
    field("MaxSupportedVersion", 0, MAX, Int16),
  ])),
]), layout("UpdateRaftVoterResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("CurrentLeader", 0, MAX, Struct(&[
    field("LeaderId", 0, MAX, Int32).or(-1),
    field("LeaderEpoch", 0, MAX, Int32).or(-1),
    field("Host", 0, MAX, String),
    field("Port", 0, MAX, Int32),
  ])).tagged(0),
])),
api(83, "InitializeShareGroupState", layout("InitializeShareGroupStateRequest", 0, 0, 0, &[
  field("GroupId", 0, MAX, String),
  field("Topics", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
      field("StateEpoch", 0, MAX, Int32),
      field("StartOffset", 0, MAX, Int64),
    ])).array(),
  ])).array(),
]), layout("InitializeShareGroupStateResponse", 0, 0, 0, &[
  field("Results", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
    ])).array(),
  ])).array(),
])),
api(84, "ReadShareGroupState", layout("ReadShareGroupStateRequest", 0, 0, 0, &[
  field("GroupId", 0, MAX, String),
  field("Topics", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
      field("LeaderEpoch", 0, MAX, Int32),
    ])).array(),
  ])).array(),
]), layout("ReadShareGroupStateResponse", 0, 0, 0, &[
  field("Results", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
      field("StateEpoch", 0, MAX, Int32),
      field("StartOffset", 0, MAX, Int64),
      field("StateBatches", 0, MAX, Struct(&[
        field("FirstOffset", 0, MAX, Int64),
        field("LastOffset", 0, MAX, Int64),
        field("DeliveryState", 0, MAX, Int8),
        field("DeliveryCount", 0, MAX, Int16),
      ])).array(),
    ])).array(),
  ])).array(),
])),
api(85, "WriteShareGroupState", layout("WriteShareGroupStateRequest", 0, 1, 0, &[
  field("GroupId", 0, MAX, String),
  field("Topics", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
      field("StateEpoch", 0, MAX, Int32),
      field("LeaderEpoch", 0, MAX, Int32),
      field("StartOffset", 0, MAX, Int64),
      field("DeliveryCompleteCount", 1, MAX, Int32).or(-1),
      field("StateBatches", 0, MAX, Struct(&[
        field("FirstOffset", 0, MAX, Int64),
        field("LastOffset", 0, MAX, Int64),
        field("DeliveryState", 0, MAX, Int8),
        field("DeliveryCount", 0, MAX, Int16),
      ])).array(),
    ])).array(),
  ])).array(),
]), layout("WriteShareGroupStateResponse", 0, 1, 0, &[
  field("Results", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
    ])).array(),
  ])).array(),
])),
api(86, "DeleteShareGroupState", layout("DeleteShareGroupStateRequest", 0, 0, 0, &[
  field("GroupId", 0, MAX, String),
  field("Topics", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
    ])).array(),
  ])).array(),
]), layout("DeleteShareGroupStateResponse", 0, 0, 0, &[
  field("Results", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
    ])).array(),
  ])).array(),
])),
api(87, "ReadShareGroupStateSummary", layout("ReadShareGroupStateSummaryRequest", 0, 1, 0, &[
  field("GroupId", 0, MAX, String),
  field("Topics", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
      field("LeaderEpoch", 0, MAX, Int32),
    ])).array(),
  ])).array(),
]), layout("ReadShareGroupStateSummaryResponse", 0, 1, 0, &[
  field("Results", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
      field("StateEpoch", 0, MAX, Int32),
      field("LeaderEpoch", 0, MAX, Int32),
      field("StartOffset", 0, MAX, Int64),
      field("DeliveryCompleteCount", 1, MAX, Int32).or(-1),
    ])).array(),
  ])).array(),
])),
api(88, "StreamsGroupHeartbeat", layout("StreamsGroupHeartbeatRequest", 0, 1, 0, &[
  field("GroupId", 0, MAX, String),
  field("MemberId", 0, MAX, String),
  field("MemberEpoch", 0, MAX, Int32),
  field("EndpointInformationEpoch", 0, MAX, Int32),
  field("InstanceId", 0, MAX, String).nullable(0, MAX).or_null(),
  field("RackId", 0, MAX, String).nullable(0, MAX).or_null(),
  field("RebalanceTimeoutMs", 0, MAX, Int32).or(-1),
  field("Topology", 0, MAX, Struct(&[
    field("Epoch", 0, MAX, Int32),
    field("Subtopologies", 0, MAX, Struct(&[
      field("SubtopologyId", 0, MAX, String),
      field("SourceTopics", 0, MAX, String).array(),
      field("SourceTopicRegex", 0, MAX, String).array(),
      field("StateChangelogTopics", 0, MAX, Struct(&[
        field("Name", 0, MAX, String),
        field("Partitions", 0, MAX, Int32),
        field("ReplicationFactor", 0, MAX, Int16),
        field("TopicConfigs", 0, MAX, Struct(&[
          field("Key", 0, MAX, String),
          field("Value", 0, MAX, String),
        ])).array(),
      ])).array(),
      field("RepartitionSinkTopics", 0, MAX, String).array(),
      field("RepartitionSourceTopics", 0, MAX, Struct(&[
        field("Name", 0, MAX, String),
        field("Partitions", 0, MAX, Int32),
        field("ReplicationFactor", 0, MAX, Int16),
        field("TopicConfigs", 0, MAX, Struct(&[
          field("Key", 0, MAX, String),
          field("Value", 0, MAX, String),
        ])).array(),
      ])).array(),
      field("CopartitionGroups", 0, MAX, Struct(&[
        field("SourceTopics", 0, MAX, Int16).array(),
        field("SourceTopicRegex", 0, MAX, Int16).array(),
        field("RepartitionSourceTopics", 0, MAX, Int16).array(),
      ])).array(),
    ])).array(),
  ])).nullable(0, MAX).or_null(),
  field("ActiveTasks", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array().nullable(0, MAX).or_null(),
  field("StandbyTasks", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array().nullable(0, MAX).or_null(),
  field("WarmupTasks", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array().nullable(0, MAX).or_null(),
  field("ProcessId", 0, MAX, String).nullable(0, MAX).or_null(),
  field("UserEndpoint", 0, MAX, Struct(&[
    field("Host", 0, MAX, String),
    field("Port", 0, MAX, Uint16),
  ])).nullable(0, MAX).or_null(),
  field("ClientTags", 0, MAX, Struct(&[
    field("Key", 0, MAX, String),
    field("Value", 0, MAX, String),
  ])).array().nullable(0, MAX).or_null(),
  field("TaskOffsets", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partition", 0, MAX, Int32),
    field("Offset", 0, MAX, Int64),
  ])).array().nullable(0, MAX).or_null(),
  field("TaskEndOffsets", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partition", 0, MAX, Int32),
    field("Offset", 0, MAX, Int64),
  ])).array().nullable(0, MAX).or_null(),
  field("ShutdownApplication", 0, MAX, Bool),
]), layout("StreamsGroupHeartbeatResponse", 0, 1, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
  field("MemberId", 0, MAX, String),
  field("MemberEpoch", 0, MAX, Int32),
  field("HeartbeatIntervalMs", 0, MAX, Int32),
  field("AcceptableRecoveryLagLegacy", 0, 0, Int32),
  field("TaskOffsetIntervalMs", 0, MAX, Int32),
  field("AcceptableRecoveryLag", 1, MAX, Int64).or(-1),
  field("Status", 0, MAX, Struct(&[
    field("StatusCode", 0, MAX, Int8),
    field("StatusDetail", 0, MAX, String),
  ])).array().nullable(0, MAX),
  field("ActiveTasks", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array().nullable(0, MAX).or_null(),
  field("StandbyTasks", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array().nullable(0, MAX).or_null(),
  field("WarmupTasks", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array().nullable(0, MAX).or_null(),
  field("TopologyDescriptionRequired", 1, MAX, Bool),
  field("EndpointInformationEpoch", 0, MAX, Int32),
  field("PartitionsByUserEndpoint", 0, MAX, Struct(&[
    field("UserEndpoint", 0, MAX, Struct(&[
      field("Host", 0, MAX, String),
      field("Port", 0, MAX, Uint16),
    ])),
    field("ActivePartitions", 0, MAX, Struct(&[
      field("Topic", 0, MAX, String),
      field("Partitions", 0, MAX, Int32).array(),
    ])).array(),
    field("StandbyPartitions", 0, MAX, Struct(&[
      field("Topic", 0, MAX, String),
      field("Partitions", 0, MAX, Int32).array(),
    ])).array(),
  ])).array().nullable(0, MAX).or_null(),
])),
api(89, "StreamsGroupDescribe", layout("StreamsGroupDescribeRequest", 0, 1, 0, &[
  field("GroupIds", 0, MAX, String).array(),
  field("IncludeAuthorizedOperations", 0, MAX, Bool),
  field("IncludeTopologyDescription", 1, MAX, Bool),
]), layout("StreamsGroupDescribeResponse", 0, 1, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Groups", 0, MAX, Struct(&[
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
    field("GroupId", 0, MAX, String),
    field("GroupState", 0, MAX, String),
    field("GroupEpoch", 0, MAX, Int32),
    field("AssignmentEpoch", 0, MAX, Int32),
    field("Topology", 0, MAX, Struct(&[
      field("Epoch", 0, MAX, Int32),
      field("Subtopologies", 0, MAX, Struct(&[
        field("SubtopologyId", 0, MAX, String),
        field("SourceTopics", 0, MAX, String).array(),
        field("RepartitionSinkTopics", 0, MAX, String).array(),
        field("StateChangelogTopics", 0, MAX, Struct(&[
          field("Name", 0, MAX, String),
          field("Partitions", 0, MAX, Int32),
          field("ReplicationFactor", 0, MAX, Int16),
          field("TopicConfigs", 0, MAX, Struct(&[
            field("Key", 0, MAX, String),
            field("Value", 0, MAX, String),
          ])).array(),
        ])).array(),
        field("RepartitionSourceTopics", 0, MAX, Struct(&[
          field("Name", 0, MAX, String),
          field("Partitions", 0, MAX, Int32),
          field("ReplicationFactor", 0, MAX, Int16),
          field("TopicConfigs", 0, MAX, Struct(&[
            field("Key", 0, MAX, String),
            field("Value", 0, MAX, String),
          ])).array(),
        ])).array(),
      ])).array().nullable(0, MAX).or_null(),
    ])).nullable(0, MAX).or_null(),
    field("Members", 0, MAX, Struct(&[
      field("MemberId", 0, MAX, String),
      field("MemberEpoch", 0, MAX, Int32),
      field("InstanceId", 0, MAX, String).nullable(0, MAX).or_null(),
      field("RackId", 0, MAX, String).nullable(0, MAX).or_null(),
      field("ClientId", 0, MAX, String),
      field("ClientHost", 0, MAX, String),
      field("TopologyEpoch", 0, MAX, Int32),
      field("ProcessId", 0, MAX, String),
      field("UserEndpoint", 0, MAX, Struct(&[
        field("Host", 0, MAX, String),
        field("Port", 0, MAX, Uint16),
      ])).nullable(0, MAX).or_null(),
      field("ClientTags", 0, MAX, Struct(&[
        field("Key", 0, MAX, String),
        field("Value", 0, MAX, String),
      ])).array(),
      field("TaskOffsets", 0, MAX, Struct(&[
        field("SubtopologyId", 0, MAX, String),
        field("Partition", 0, MAX, Int32),
        field("Offset", 0, MAX, Int64),
      ])).array(),
      field("TaskEndOffsets", 0, MAX, Struct(&[
        field("SubtopologyId", 0, MAX, String),
        field("Partition", 0, MAX, Int32),
        field("Offset", 0, MAX, Int64),
      ])).array(),
      field("Assignment", 0, MAX, Struct(&[
        field("ActiveTasks", 0, MAX, Struct(&[
          field("SubtopologyId", 0, MAX, String),
          field("Partitions", 0, MAX, Int32).array(),
        ])).array(),
        field("StandbyTasks", 0, MAX, Struct(&[
          field("SubtopologyId", 0, MAX, String),
          field("Partitions", 0, MAX, Int32).array(),
        ])).array(),
        field("WarmupTasks", 0, MAX, Struct(&[
          field("SubtopologyId", 0, MAX, String),
          field("Partitions", 0, MAX, Int32).array(),
        ])).array(),
      ])),
      field("TargetAssignment", 0, MAX, Struct(&[
        field("ActiveTasks", 0, MAX, Struct(&[
          field("SubtopologyId", 0, MAX, String),
          field("Partitions", 0, MAX, Int32).array(),
        ])).array(),
        field("StandbyTasks", 0, MAX, Struct(&[
          field("SubtopologyId", 0, MAX, String),
          field("Partitions", 0, MAX, Int32).array(),
        ])).array(),
        field("WarmupTasks", 0, MAX, Struct(&[
          field("SubtopologyId", 0, MAX, String),
          field("Partitions", 0, MAX, Int32).array(),
        ])).array(),
      ])),
      field("IsClassic", 0, MAX, Bool),
    ])).array(),
    field("AuthorizedOperations", 0, MAX, Int32).or(-2147483648),
    field("TopologyDescription", 1, MAX, Struct(&[
      field("Subtopologies", 1, MAX, Struct(&[
        field("SubtopologyId", 1, MAX, String),
        field("Nodes", 1, MAX, Struct(&[
          field("Name", 1, MAX, String),
          field("NodeType", 1, MAX, Int8),
          field("SourceTopics", 1, MAX, String).array(),
          field("SinkTopic", 1, MAX, String).nullable(1, MAX).or_null(),
          field("Stores", 1, MAX, String).array(),
          field("Successors", 1, MAX, String).array(),
        ])).array(),
      ])).array(),
      field("GlobalStores", 1, MAX, Struct(&[
        field("Source", 1, MAX, Struct(&[
          field("Name", 1, MAX, String),
          field("NodeType", 1, MAX, Int8),
          field("SourceTopics", 1, MAX, String).array(),
          field("SinkTopic", 1, MAX, String).nullable(1, MAX).or_null(),
          field("Stores", 1, MAX, String).array(),
          field("Successors", 1, MAX, String).array(),
        ])),
        field("Processor", 1, MAX, Struct(&[
          field("Name", 1, MAX, String),
          field("NodeType", 1, MAX, Int8),
          field("SourceTopics", 1, MAX, String).array(),
          field("SinkTopic", 1, MAX, String).nullable(1, MAX).or_null(),
          field("Stores", 1, MAX, String).array(),
          field("Successors", 1, MAX, String).array(),
        ])),
      ])).array(),
    ])).nullable(1, MAX).or_null(),
    field("TopologyDescriptionStatus", 1, MAX, Int8),
    field("AssignorName", 1, MAX, String).nullable(1, MAX).or_null(),
  ])).array(),
])),
api(90, "DescribeShareGroupOffsets", layout("DescribeShareGroupOffsetsRequest", 0, 1, 0, &[
  field("Groups", 0, MAX, Struct(&[
    field("GroupId", 0, MAX, String),
    field("Topics", 0, MAX, Struct(&[
      field("TopicName", 0, MAX, String),
      field("Partitions", 0, MAX, Int32).array(),
    ])).array().nullable(0, MAX),
  ])).array(),
]), layout("DescribeShareGroupOffsetsResponse", 0, 1, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("Groups", 0, MAX, Struct(&[
    field("GroupId", 0, MAX, String),
    field("Topics", 0, MAX, Struct(&[
      field("TopicName", 0, MAX, String),
      field("TopicId", 0, MAX, Uuid),
      field("Partitions", 0, MAX, Struct(&[
        field("PartitionIndex", 0, MAX, Int32),
        field("StartOffset", 0, MAX, Int64),
        field("LeaderEpoch", 0, MAX, Int32),
        field("Lag", 1, MAX, Int64).or(-1),
        field("ErrorCode", 0, MAX, Int16),
        field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
      ])).array(),
    ])).array(),
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
  ])).array(),
])),
api(91, "AlterShareGroupOffsets", layout("AlterShareGroupOffsetsRequest", 0, 0, 0, &[
  field("GroupId", 0, MAX, String),
  field("Topics", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("StartOffset", 0, MAX, Int64),
    ])).array(),
  ])).array(),
]), layout("AlterShareGroupOffsetsResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
  field("Responses", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Struct(&[
      field("PartitionIndex", 0, MAX, Int32),
      field("ErrorCode", 0, MAX, Int16),
      field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
    ])).array(),
  ])).array(),
])),
api(92, "DeleteShareGroupOffsets", layout("DeleteShareGroupOffsetsRequest", 0, 0, 0, &[
  field("GroupId", 0, MAX, String),
  field("Topics", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
  ])).array(),
]), layout("DeleteShareGroupOffsetsResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
  field("Responses", 0, MAX, Struct(&[
    field("TopicName", 0, MAX, String),
    field("TopicId", 0, MAX, Uuid),
    field("ErrorCode", 0, MAX, Int16),
    field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
  ])).array(),
])),
api(93, "StreamsGroupTopologyDescriptionUpdate", layout("StreamsGroupTopologyDescriptionUpdateRequest", 0, 0, 0, &[
  field("GroupId", 0, MAX, String),
  field("MemberId", 0, MAX, String),
  field("TopologyEpoch", 0, MAX, Int32),
  field("TopologyDescription", 0, MAX, Struct(&[
    field("Subtopologies", 0, MAX, Struct(&[
      field("SubtopologyId", 0, MAX, String),
      field("Nodes", 0, MAX, Struct(&[
        field("Name", 0, MAX, String),
        field("NodeType", 0, MAX, Int8),
        field("SourceTopics", 0, MAX, String).array(),
        field("SinkTopic", 0, MAX, String).nullable(0, MAX).or_null(),
        field("Stores", 0, MAX, String).array(),
        field("Successors", 0, MAX, String).array(),
      ])).array(),
    ])).array(),
    field("GlobalStores", 0, MAX, Struct(&[
      field("Source", 0, MAX, Struct(&[
        field("Name", 0, MAX, String),
        field("NodeType", 0, MAX, Int8),
        field("SourceTopics", 0, MAX, String).array(),
        field("SinkTopic", 0, MAX, String).nullable(0, MAX).or_null(),
        field("Stores", 0, MAX, String).array(),
        field("Successors", 0, MAX, String).array(),
      ])),
      field("Processor", 0, MAX, Struct(&[
        field("Name", 0, MAX, String),
        field("NodeType", 0, MAX, Int8),
        field("SourceTopics", 0, MAX, String).array(),
        field("SinkTopic", 0, MAX, String).nullable(0, MAX).or_null(),
        field("Stores", 0, MAX, String).array(),
        field("Successors", 0, MAX, String).array(),
      ])),
    ])).array(),
  ])),
]), layout("StreamsGroupTopologyDescriptionUpdateResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX).or_null(),
])),
api(94, "UnregisterController", layout("UnregisterControllerRequest", 0, 0, 0, &[
  field("ControllerId", 0, MAX, Int32),
]), layout("UnregisterControllerResponse", 0, 0, 0, &[
  field("ThrottleTimeMs", 0, MAX, Int32),
  field("ErrorCode", 0, MAX, Int16),
  field("ErrorMessage", 0, MAX, String).nullable(0, MAX),
])),
];

pub(super) static DATA: &[Layout] = &[
layout("RequestHeader", 1, 2, 2, &[
  field("RequestApiKey", 0, MAX, Int16),
  field("RequestApiVersion", 0, MAX, Int16),
  field("CorrelationId", 0, MAX, Int32),
  field("ClientId", 1, MAX, String).nullable(1, MAX).never_compact(),
]),
layout("ResponseHeader", 0, 1, 1, &[
  field("CorrelationId", 0, MAX, Int32),
]),
layout("AbortedTxn", 0, 0, MAX, &[
  field("ProducerId", 0, MAX, Int64),
  field("FirstOffset", 0, MAX, Int64),
  field("LastOffset", 0, MAX, Int64),
  field("LastStableOffset", 0, MAX, Int64),
]),
layout("ConsumerProtocolAssignment", 0, 3, MAX, &[
  field("AssignedPartitions", 0, MAX, Struct(&[
    field("Topic", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array(),
  field("UserData", 0, MAX, Bytes).nullable(0, MAX).or_null(),
]),
layout("ConsumerProtocolSubscription", 0, 3, MAX, &[
  field("Topics", 0, MAX, String).array(),
  field("UserData", 0, MAX, Bytes).nullable(0, MAX).or_null(),
  field("OwnedPartitions", 1, MAX, Struct(&[
    field("Topic", 1, MAX, String),
    field("Partitions", 1, MAX, Int32).array(),
  ])).array(),
  field("GenerationId", 2, MAX, Int32).or(-1),
  field("RackId", 3, MAX, String).nullable(3, MAX).or_null(),
]),
layout("ControlRecordTypeSchema", 0, 0, MAX, &[
  field("Type", 0, MAX, Int16),
]),
layout("DefaultPrincipalData", 0, 0, 0, &[
  field("Type", 0, MAX, String),
  field("Name", 0, MAX, String),
  field("TokenAuthenticated", 0, MAX, Bool),
]),
layout("EndTxnMarker", 0, 0, MAX, &[
  field("CoordinatorEpoch", 0, MAX, Int32),
]),
layout("KRaftVersionRecord", 0, 0, 0, &[
  field("Version", 0, MAX, Int16),
  field("KRaftVersion", 0, MAX, Int16),
]),
layout("LeaderChangeMessage", 0, 1, 0, &[
  field("Version", 0, MAX, Int16),
  field("LeaderId", 0, MAX, Int32),
  field("Voters", 0, MAX, Struct(&[
    field("VoterId", 0, MAX, Int32),
    field("VoterDirectoryId", 1, MAX, Uuid),
  ])).array(),
  field("GrantingVoters", 0, MAX, Struct(&[
    field("VoterId", 0, MAX, Int32),
    field("VoterDirectoryId", 1, MAX, Uuid),
  ])).array(),
]),
layout("SnapshotFooterRecord", 0, 0, 0, &[
  field("Version", 0, MAX, Int16),
]),
layout("SnapshotHeaderRecord", 0, 0, 0, &[
  field("Version", 0, MAX, Int16),
  field("LastContainedLogTimestamp", 0, MAX, Int64),
]),
layout("VotersRecord", 0, 0, 0, &[
  field("Version", 0, MAX, Int16),
  field("Voters", 0, MAX, Struct(&[
    field("VoterId", 0, MAX, Int32),
    field("VoterDirectoryId", 0, MAX, Uuid),
    field("Endpoints", 0, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("Host", 0, MAX, String),
      field("Port", 0, MAX, Uint16),
    ])).array(),
    field("KRaftVersionFeature", 0, MAX, Struct(&[
      field("MinSupportedVersion", 0, MAX, Int16),
      field("MaxSupportedVersion", 0, MAX, Int16),
    ])),
  ])).array(),
]),
];

pub(super) static GROUP_RECORDS: &[(i16, Layout, Layout)] = &[
(0, layout("LegacyOffsetCommitKey", 0, 0, MAX, &[
  field("group", 0, 0, String),
  field("topic", 0, 0, String),
  field("partition", 0, 0, Int32),
]), layout("LegacyOffsetCommitValue", 0, 0, MAX, &[
  field("offset", 0, 0, Int64),
  field("metadata", 0, 0, String),
  field("commitTimestamp", 0, 0, Int64),
])),
(1, layout("OffsetCommitKey", 0, 0, MAX, &[
  field("group", 0, 0, String),
  field("topic", 0, 0, String),
  field("partition", 0, 0, Int32),
]), layout("OffsetCommitValue", 0, 4, 4, &[
  field("offset", 0, MAX, Int64),
  field("leaderEpoch", 3, MAX, Int32).or(-1),
  field("metadata", 0, MAX, String),
  field("commitTimestamp", 0, MAX, Int64),
  field("expireTimestamp", 1, 1, Int64).or(-1),
  field("topicId", 4, MAX, Uuid).tagged(0),
])),
(2, layout("GroupMetadataKey", 0, 0, MAX, &[
  field("group", 0, 0, String),
]), layout("GroupMetadataValue", 0, 4, 4, &[
  field("protocolType", 0, MAX, String),
  field("generation", 0, MAX, Int32),
  field("protocol", 0, MAX, String).nullable(0, MAX),
  field("leader", 0, MAX, String).nullable(0, MAX),
  field("currentStateTimestamp", 2, MAX, Int64).or(-1),
  field("members", 0, MAX, Struct(&[
    field("memberId", 0, MAX, String),
    field("groupInstanceId", 3, MAX, String).nullable(3, MAX).or_null(),
    field("clientId", 0, MAX, String),
    field("clientHost", 0, MAX, String),
    field("rebalanceTimeout", 1, MAX, Int32).or(-1),
    field("sessionTimeout", 0, MAX, Int32),
    field("subscription", 0, MAX, Bytes),
    field("assignment", 0, MAX, Bytes),
  ])).array(),
])),
(3, layout("ConsumerGroupMetadataKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
]), layout("ConsumerGroupMetadataValue", 0, 0, 0, &[
  field("Epoch", 0, MAX, Int32),
  field("MetadataHash", 0, MAX, Int64).tagged(0),
])),
(4, layout("ConsumerGroupPartitionMetadataKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
]), layout("ConsumerGroupPartitionMetadataValue", 0, 0, 0, &[
  field("Topics", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("TopicName", 0, MAX, String),
    field("NumPartitions", 0, MAX, Int32),
    field("PartitionMetadata", 0, MAX, Struct(&[
      field("Partition", 0, MAX, Int32),
      field("Racks", 0, MAX, String).array(),
    ])).array(),
  ])).array(),
])),
(5, layout("ConsumerGroupMemberMetadataKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
  field("MemberId", 0, 0, String),
]), layout("ConsumerGroupMemberMetadataValue", 0, 0, 0, &[
  field("InstanceId", 0, MAX, String).nullable(0, MAX),
  field("RackId", 0, MAX, String).nullable(0, MAX),
  field("ClientId", 0, MAX, String),
  field("ClientHost", 0, MAX, String),
  field("SubscribedTopicNames", 0, MAX, String).array(),
  field("SubscribedTopicRegex", 0, MAX, String).nullable(0, MAX),
  field("RebalanceTimeoutMs", 0, MAX, Int32).or(-1),
  field("ServerAssignor", 0, MAX, String).nullable(0, MAX),
  field("ClassicMemberMetadata", 0, MAX, Struct(&[
    field("SessionTimeoutMs", 0, MAX, Int32),
    field("SupportedProtocols", 0, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("Metadata", 0, MAX, Bytes),
    ])).array(),
  ])).nullable(0, MAX).tagged(0),
])),
(6, layout("ConsumerGroupTargetAssignmentMetadataKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
]), layout("ConsumerGroupTargetAssignmentMetadataValue", 0, 0, 0, &[
  field("AssignmentEpoch", 0, MAX, Int32),
  field("AssignmentTimestamp", 0, MAX, Int64).tagged(0),
])),
(7, layout("ConsumerGroupTargetAssignmentMemberKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
  field("MemberId", 0, 0, String),
]), layout("ConsumerGroupTargetAssignmentMemberValue", 0, 0, 0, &[
  field("TopicPartitions", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array(),
])),
(8, layout("ConsumerGroupCurrentMemberAssignmentKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
  field("MemberId", 0, 0, String),
]), layout("ConsumerGroupCurrentMemberAssignmentValue", 0, 0, 0, &[
  field("MemberEpoch", 0, MAX, Int32),
  field("PreviousMemberEpoch", 0, MAX, Int32),
  field("State", 0, MAX, Int8),
  field("AssignedPartitions", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Int32).array(),
    field("AssignmentEpochs", 0, MAX, Int32).array().nullable(0, MAX).tagged(0),
  ])).array(),
  field("PartitionsPendingRevocation", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Int32).array(),
    field("AssignmentEpochs", 0, MAX, Int32).array().nullable(0, MAX).tagged(0),
  ])).array(),
])),
(10, layout("ShareGroupMemberMetadataKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
  field("MemberId", 0, 0, String),
]), layout("ShareGroupMemberMetadataValue", 0, 0, 0, &[
  field("RackId", 0, MAX, String).nullable(0, MAX),
  field("ClientId", 0, MAX, String),
  field("ClientHost", 0, MAX, String),
  field("SubscribedTopicNames", 0, MAX, String).array(),
])),
(11, layout("ShareGroupMetadataKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
]), layout("ShareGroupMetadataValue", 0, 0, 0, &[
  field("Epoch", 0, MAX, Int32),
  field("MetadataHash", 0, MAX, Int64),
])),
(12, layout("ShareGroupTargetAssignmentMetadataKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
]), layout("ShareGroupTargetAssignmentMetadataValue", 0, 0, 0, &[
  field("AssignmentEpoch", 0, MAX, Int32),
  field("AssignmentTimestamp", 0, MAX, Int64).tagged(0),
])),
(13, layout("ShareGroupTargetAssignmentMemberKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
  field("MemberId", 0, 0, String),
]), layout("ShareGroupTargetAssignmentMemberValue", 0, 0, 0, &[
  field("TopicPartitions", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array(),
])),
(14, layout("ShareGroupCurrentMemberAssignmentKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
  field("MemberId", 0, 0, String),
]), layout("ShareGroupCurrentMemberAssignmentValue", 0, 0, 0, &[
  field("MemberEpoch", 0, MAX, Int32),
  field("PreviousMemberEpoch", 0, MAX, Int32),
  field("State", 0, MAX, Int8),
  field("AssignedPartitions", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array(),
])),
(15, layout("ShareGroupStatePartitionMetadataKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
]), layout("ShareGroupStatePartitionMetadataValue", 0, 0, 0, &[
  field("InitializingTopics", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("TopicName", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array(),
  field("InitializedTopics", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("TopicName", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array(),
  field("DeletingTopics", 0, MAX, Struct(&[
    field("TopicId", 0, MAX, Uuid),
    field("TopicName", 0, MAX, String),
  ])).array(),
])),
(16, layout("ConsumerGroupRegularExpressionKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
  field("RegularExpression", 0, 0, String),
]), layout("ConsumerGroupRegularExpressionValue", 0, 0, 0, &[
  field("Topics", 0, MAX, String).array(),
  field("Version", 0, MAX, Int64),
  field("Timestamp", 0, MAX, Int64),
])),
(17, layout("StreamsGroupMetadataKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
]), layout("StreamsGroupMetadataValue", 0, 0, 0, &[
  field("Epoch", 0, MAX, Int32),
  field("MetadataHash", 0, MAX, Int64),
  field("ValidatedTopologyEpoch", 0, MAX, Int32).tagged(0).or(-1),
  field("LastAssignmentConfigs", 0, MAX, Struct(&[
    field("Key", 0, MAX, String),
    field("Value", 0, MAX, String),
  ])).array().nullable(0, MAX).tagged(1),
  field("StoredDescriptionTopologyEpoch", 0, MAX, Int32).tagged(2).or(-1),
  field("FailedDescriptionTopologyEpoch", 0, MAX, Int32).tagged(3).or(-1),
])),
(19, layout("StreamsGroupMemberMetadataKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
  field("MemberId", 0, 0, String),
]), layout("StreamsGroupMemberMetadataValue", 0, 0, 0, &[
  field("InstanceId", 0, MAX, String).nullable(0, MAX),
  field("RackId", 0, MAX, String).nullable(0, MAX),
  field("ClientId", 0, MAX, String),
  field("ClientHost", 0, MAX, String),
  field("RebalanceTimeoutMs", 0, MAX, Int32).or(-1),
  field("TopologyEpoch", 0, MAX, Int32),
  field("ProcessId", 0, MAX, String),
  field("UserEndpoint", 0, MAX, Struct(&[
    field("Host", 0, MAX, String),
    field("Port", 0, MAX, Uint16),
  ])).nullable(0, MAX).or_null(),
  field("ClientTags", 0, MAX, Struct(&[
    field("Key", 0, MAX, String),
    field("Value", 0, MAX, String),
  ])).array(),
])),
(20, layout("StreamsGroupTargetAssignmentMetadataKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
]), layout("StreamsGroupTargetAssignmentMetadataValue", 0, 0, 0, &[
  field("AssignmentEpoch", 0, MAX, Int32),
  field("AssignmentTimestamp", 0, MAX, Int64).tagged(0),
])),
(21, layout("StreamsGroupTargetAssignmentMemberKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
  field("MemberId", 0, 0, String),
]), layout("StreamsGroupTargetAssignmentMemberValue", 0, 0, 0, &[
  field("ActiveTasks", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array(),
  field("StandbyTasks", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array(),
  field("WarmupTasks", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
  ])).array(),
])),
(22, layout("StreamsGroupCurrentMemberAssignmentKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
  field("MemberId", 0, 0, String),
]), layout("StreamsGroupCurrentMemberAssignmentValue", 0, 0, 0, &[
  field("MemberEpoch", 0, MAX, Int32),
  field("PreviousMemberEpoch", 0, MAX, Int32),
  field("State", 0, MAX, Int8),
  field("ActiveTasks", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
    field("AssignmentEpochs", 0, MAX, Int32).array().nullable(0, MAX).tagged(0),
  ])).array(),
  field("StandbyTasks", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
    field("AssignmentEpochs", 0, MAX, Int32).array().nullable(0, MAX).tagged(0),
  ])).array(),
  field("WarmupTasks", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
    field("AssignmentEpochs", 0, MAX, Int32).array().nullable(0, MAX).tagged(0),
  ])).array(),
  field("ActiveTasksPendingRevocation", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
    field("AssignmentEpochs", 0, MAX, Int32).array().nullable(0, MAX).tagged(0),
  ])).array(),
  field("StandbyTasksPendingRevocation", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
    field("AssignmentEpochs", 0, MAX, Int32).array().nullable(0, MAX).tagged(0),
  ])).array(),
  field("WarmupTasksPendingRevocation", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("Partitions", 0, MAX, Int32).array(),
    field("AssignmentEpochs", 0, MAX, Int32).array().nullable(0, MAX).tagged(0),
  ])).array(),
])),
(23, layout("StreamsGroupTopologyKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
]), layout("StreamsGroupTopologyValue", 0, 0, 0, &[
  field("Epoch", 0, MAX, Int32),
  field("Subtopologies", 0, MAX, Struct(&[
    field("SubtopologyId", 0, MAX, String),
    field("SourceTopics", 0, MAX, String).array(),
    field("SourceTopicRegex", 0, MAX, String).array(),
    field("StateChangelogTopics", 0, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("Partitions", 0, MAX, Int32),
      field("ReplicationFactor", 0, MAX, Int16),
      field("TopicConfigs", 0, MAX, Struct(&[
        field("key", 0, MAX, String),
        field("value", 0, MAX, String),
      ])).array(),
    ])).array(),
    field("RepartitionSinkTopics", 0, MAX, String).array(),
    field("RepartitionSourceTopics", 0, MAX, Struct(&[
      field("Name", 0, MAX, String),
      field("Partitions", 0, MAX, Int32),
      field("ReplicationFactor", 0, MAX, Int16),
      field("TopicConfigs", 0, MAX, Struct(&[
        field("key", 0, MAX, String),
        field("value", 0, MAX, String),
      ])).array(),
    ])).array(),
    field("CopartitionGroups", 0, MAX, Struct(&[
      field("SourceTopics", 0, MAX, Int16).array(),
      field("SourceTopicRegex", 0, MAX, Int16).array(),
      field("RepartitionSourceTopics", 0, MAX, Int16).array(),
    ])).array(),
  ])).array(),
])),
];

pub(super) static TRANSACTION_RECORDS: &[(i16, Layout, Layout)] = &[
(0, layout("TransactionLogKey", 0, 0, MAX, &[
  field("TransactionalId", 0, 0, String),
]), layout("TransactionLogValue", 0, 1, 1, &[
  field("ProducerId", 0, MAX, Int64),
  field("PreviousProducerId", 1, MAX, Int64).tagged(0).or(-1),
  field("NextProducerId", 1, MAX, Int64).tagged(1).or(-1),
  field("ProducerEpoch", 0, MAX, Int16),
  field("NextProducerEpoch", 1, MAX, Int16).tagged(3).or(-1),
  field("TransactionTimeoutMs", 0, MAX, Int32),
  field("TransactionStatus", 0, MAX, Int8),
  field("TransactionPartitions", 0, MAX, Struct(&[
    field("Topic", 0, MAX, String),
    field("PartitionIds", 0, MAX, Int32).array(),
  ])).array().nullable(0, MAX),
  field("TransactionLastUpdateTimestampMs", 0, MAX, Int64),
  field("TransactionStartTimestampMs", 0, MAX, Int64),
  field("ClientTransactionVersion", 1, MAX, Int16).tagged(2),
])),
];

pub(super) static SHARE_RECORDS: &[(i16, Layout, Layout)] = &[
(0, layout("ShareSnapshotKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
  field("TopicId", 0, 0, Uuid),
  field("Partition", 0, 0, Int32),
]), layout("ShareSnapshotValue", 0, 0, 0, &[
  field("SnapshotEpoch", 0, MAX, Int32),
  field("StateEpoch", 0, MAX, Int32),
  field("LeaderEpoch", 0, MAX, Int32),
  field("StartOffset", 0, MAX, Int64),
  field("DeliveryCompleteCount", 0, MAX, Int32).tagged(0).or(-1),
  field("CreateTimestamp", 0, MAX, Int64),
  field("WriteTimestamp", 0, MAX, Int64),
  field("StateBatches", 0, MAX, Struct(&[
    field("FirstOffset", 0, MAX, Int64),
    field("LastOffset", 0, MAX, Int64),
    field("DeliveryState", 0, MAX, Int8),
    field("DeliveryCount", 0, MAX, Int16),
  ])).array(),
])),
(1, layout("ShareUpdateKey", 0, 0, MAX, &[
  field("GroupId", 0, 0, String),
  field("TopicId", 0, 0, Uuid),
  field("Partition", 0, 0, Int32),
]), layout("ShareUpdateValue", 0, 0, 0, &[
  field("SnapshotEpoch", 0, MAX, Int32),
  field("LeaderEpoch", 0, MAX, Int32),
  field("StartOffset", 0, MAX, Int64),
  field("DeliveryCompleteCount", 0, MAX, Int32).tagged(0).or(-1),
  field("StateBatches", 0, MAX, Struct(&[
    field("FirstOffset", 0, MAX, Int64),
    field("LastOffset", 0, MAX, Int64),
    field("DeliveryState", 0, MAX, Int8),
    field("DeliveryCount", 0, MAX, Int16),
  ])).array(),
])),
];
