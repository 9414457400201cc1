from google.protobuf import duration_pb2 as _duration_pb2
from informerd.v1 import object_pb2 as _object_pb2
from informerd.v1 import queue_pb2 as _queue_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class StatusResponse(_message.Message):
    __slots__ = ("caches", "queues", "cluster", "config_error")
    CACHES_FIELD_NUMBER: _ClassVar[int]
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    CONFIG_ERROR_FIELD_NUMBER: _ClassVar[int]
    caches: _containers.RepeatedCompositeFieldContainer[CacheStatus]
    queues: _containers.RepeatedCompositeFieldContainer[QueueStatus]
    cluster: Cluster
    config_error: str
    def __init__(self, caches: _Optional[_Iterable[_Union[CacheStatus, _Mapping]]] = ..., queues: _Optional[_Iterable[_Union[QueueStatus, _Mapping]]] = ..., cluster: _Optional[_Union[Cluster, _Mapping]] = ..., config_error: _Optional[str] = ...) -> None: ...

class Cluster(_message.Message):
    __slots__ = ("server", "context")
    SERVER_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    server: str
    context: str
    def __init__(self, server: _Optional[str] = ..., context: _Optional[str] = ...) -> None: ...

class CacheStatus(_message.Message):
    __slots__ = ("resource", "scope", "phase", "last_error", "objects", "bytes", "indexes", "watchers", "state", "on_demand", "relists", "log_bytes", "optional", "index_bytes")
    class Phase(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        PHASE_UNSPECIFIED: _ClassVar[CacheStatus.Phase]
        SYNCING: _ClassVar[CacheStatus.Phase]
        LIVE: _ClassVar[CacheStatus.Phase]
        STALE: _ClassVar[CacheStatus.Phase]
    PHASE_UNSPECIFIED: CacheStatus.Phase
    SYNCING: CacheStatus.Phase
    LIVE: CacheStatus.Phase
    STALE: CacheStatus.Phase
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_FIELD_NUMBER: _ClassVar[int]
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    INDEXES_FIELD_NUMBER: _ClassVar[int]
    WATCHERS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    ON_DEMAND_FIELD_NUMBER: _ClassVar[int]
    RELISTS_FIELD_NUMBER: _ClassVar[int]
    LOG_BYTES_FIELD_NUMBER: _ClassVar[int]
    OPTIONAL_FIELD_NUMBER: _ClassVar[int]
    INDEX_BYTES_FIELD_NUMBER: _ClassVar[int]
    resource: str
    scope: Scope
    phase: CacheStatus.Phase
    last_error: str
    objects: int
    bytes: int
    indexes: _containers.RepeatedCompositeFieldContainer[IndexStatus]
    watchers: int
    state: _object_pb2.State
    on_demand: bool
    relists: int
    log_bytes: int
    optional: bool
    index_bytes: int
    def __init__(self, resource: _Optional[str] = ..., scope: _Optional[_Union[Scope, _Mapping]] = ..., phase: _Optional[_Union[CacheStatus.Phase, str]] = ..., last_error: _Optional[str] = ..., objects: _Optional[int] = ..., bytes: _Optional[int] = ..., indexes: _Optional[_Iterable[_Union[IndexStatus, _Mapping]]] = ..., watchers: _Optional[int] = ..., state: _Optional[_Union[_object_pb2.State, _Mapping]] = ..., on_demand: bool = ..., relists: _Optional[int] = ..., log_bytes: _Optional[int] = ..., optional: bool = ..., index_bytes: _Optional[int] = ...) -> None: ...

class Scope(_message.Message):
    __slots__ = ("namespaces", "namespace_selector", "label_selector", "field_selector", "metadata_only", "drop")
    NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    LABEL_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    FIELD_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    METADATA_ONLY_FIELD_NUMBER: _ClassVar[int]
    DROP_FIELD_NUMBER: _ClassVar[int]
    namespaces: _containers.RepeatedScalarFieldContainer[str]
    namespace_selector: str
    label_selector: str
    field_selector: str
    metadata_only: bool
    drop: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, namespaces: _Optional[_Iterable[str]] = ..., namespace_selector: _Optional[str] = ..., label_selector: _Optional[str] = ..., field_selector: _Optional[str] = ..., metadata_only: bool = ..., drop: _Optional[_Iterable[str]] = ...) -> None: ...

class IndexStatus(_message.Message):
    __slots__ = ("name", "entries", "failures", "automatic")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    AUTOMATIC_FIELD_NUMBER: _ClassVar[int]
    name: str
    entries: int
    failures: int
    automatic: bool
    def __init__(self, name: _Optional[str] = ..., entries: _Optional[int] = ..., failures: _Optional[int] = ..., automatic: bool = ...) -> None: ...

class QueueStatus(_message.Message):
    __slots__ = ("name", "workers", "depth", "in_flight", "delayed", "awaiting_writes", "retries", "last_errors", "synced", "standby", "definition", "worker_details", "keys_in_flight", "sources", "hints", "bytes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    DELAYED_FIELD_NUMBER: _ClassVar[int]
    AWAITING_WRITES_FIELD_NUMBER: _ClassVar[int]
    RETRIES_FIELD_NUMBER: _ClassVar[int]
    LAST_ERRORS_FIELD_NUMBER: _ClassVar[int]
    SYNCED_FIELD_NUMBER: _ClassVar[int]
    STANDBY_FIELD_NUMBER: _ClassVar[int]
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    WORKER_DETAILS_FIELD_NUMBER: _ClassVar[int]
    KEYS_IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    HINTS_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    name: str
    workers: int
    depth: int
    in_flight: int
    delayed: int
    awaiting_writes: int
    retries: int
    last_errors: _containers.RepeatedCompositeFieldContainer[KeyError]
    synced: bool
    standby: bool
    definition: _queue_pb2.Join
    worker_details: _containers.RepeatedCompositeFieldContainer[WorkerStatus]
    keys_in_flight: _containers.RepeatedCompositeFieldContainer[KeyInFlight]
    sources: _containers.RepeatedCompositeFieldContainer[SourceStatus]
    hints: _containers.RepeatedScalarFieldContainer[str]
    bytes: int
    def __init__(self, name: _Optional[str] = ..., workers: _Optional[int] = ..., depth: _Optional[int] = ..., in_flight: _Optional[int] = ..., delayed: _Optional[int] = ..., awaiting_writes: _Optional[int] = ..., retries: _Optional[int] = ..., last_errors: _Optional[_Iterable[_Union[KeyError, _Mapping]]] = ..., synced: bool = ..., standby: bool = ..., definition: _Optional[_Union[_queue_pb2.Join, _Mapping]] = ..., worker_details: _Optional[_Iterable[_Union[WorkerStatus, _Mapping]]] = ..., keys_in_flight: _Optional[_Iterable[_Union[KeyInFlight, _Mapping]]] = ..., sources: _Optional[_Iterable[_Union[SourceStatus, _Mapping]]] = ..., hints: _Optional[_Iterable[str]] = ..., bytes: _Optional[int] = ...) -> None: ...

class WorkerStatus(_message.Message):
    __slots__ = ("worker_id", "concurrency", "in_flight", "standing_by", "age", "item_timeout")
    WORKER_ID_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    IN_FLIGHT_FIELD_NUMBER: _ClassVar[int]
    STANDING_BY_FIELD_NUMBER: _ClassVar[int]
    AGE_FIELD_NUMBER: _ClassVar[int]
    ITEM_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    worker_id: str
    concurrency: int
    in_flight: int
    standing_by: bool
    age: _duration_pb2.Duration
    item_timeout: _duration_pb2.Duration
    def __init__(self, worker_id: _Optional[str] = ..., concurrency: _Optional[int] = ..., in_flight: _Optional[int] = ..., standing_by: bool = ..., age: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., item_timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class KeyInFlight(_message.Message):
    __slots__ = ("namespace", "name", "worker_id", "age", "attempt")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    WORKER_ID_FIELD_NUMBER: _ClassVar[int]
    AGE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    name: str
    worker_id: str
    age: _duration_pb2.Duration
    attempt: int
    def __init__(self, namespace: _Optional[str] = ..., name: _Optional[str] = ..., worker_id: _Optional[str] = ..., age: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., attempt: _Optional[int] = ...) -> None: ...

class SourceStatus(_message.Message):
    __slots__ = ("source", "resource", "changes_seen", "changes_dropped", "keys_made", "absent", "hints", "expressions")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    CHANGES_SEEN_FIELD_NUMBER: _ClassVar[int]
    CHANGES_DROPPED_FIELD_NUMBER: _ClassVar[int]
    KEYS_MADE_FIELD_NUMBER: _ClassVar[int]
    ABSENT_FIELD_NUMBER: _ClassVar[int]
    HINTS_FIELD_NUMBER: _ClassVar[int]
    EXPRESSIONS_FIELD_NUMBER: _ClassVar[int]
    source: str
    resource: str
    changes_seen: int
    changes_dropped: int
    keys_made: int
    absent: bool
    hints: _containers.RepeatedScalarFieldContainer[str]
    expressions: _object_pb2.ExpressionReport
    def __init__(self, source: _Optional[str] = ..., resource: _Optional[str] = ..., changes_seen: _Optional[int] = ..., changes_dropped: _Optional[int] = ..., keys_made: _Optional[int] = ..., absent: bool = ..., hints: _Optional[_Iterable[str]] = ..., expressions: _Optional[_Union[_object_pb2.ExpressionReport, _Mapping]] = ...) -> None: ...

class KeyError(_message.Message):
    __slots__ = ("namespace", "name", "error", "failures", "losses", "terminal")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    LOSSES_FIELD_NUMBER: _ClassVar[int]
    TERMINAL_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    name: str
    error: str
    failures: int
    losses: int
    terminal: bool
    def __init__(self, namespace: _Optional[str] = ..., name: _Optional[str] = ..., error: _Optional[str] = ..., failures: _Optional[int] = ..., losses: _Optional[int] = ..., terminal: bool = ...) -> None: ...
