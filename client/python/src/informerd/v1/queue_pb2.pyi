from google.protobuf import duration_pb2 as _duration_pb2
from informerd.v1 import object_pb2 as _object_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class WorkRequest(_message.Message):
    __slots__ = ("join", "done")
    JOIN_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    join: Join
    done: Done
    def __init__(self, join: _Optional[_Union[Join, _Mapping]] = ..., done: _Optional[_Union[Done, _Mapping]] = ...) -> None: ...

class Join(_message.Message):
    __slots__ = ("queue", "primary", "owns", "watches", "concurrency", "resync_period", "lease", "worker_id", "item_timeout", "single_active", "debounce", "backoff")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    PRIMARY_FIELD_NUMBER: _ClassVar[int]
    OWNS_FIELD_NUMBER: _ClassVar[int]
    WATCHES_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    RESYNC_PERIOD_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    WORKER_ID_FIELD_NUMBER: _ClassVar[int]
    ITEM_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    SINGLE_ACTIVE_FIELD_NUMBER: _ClassVar[int]
    DEBOUNCE_FIELD_NUMBER: _ClassVar[int]
    BACKOFF_FIELD_NUMBER: _ClassVar[int]
    queue: str
    primary: Source
    owns: _containers.RepeatedCompositeFieldContainer[Source]
    watches: _containers.RepeatedCompositeFieldContainer[Mapping]
    concurrency: int
    resync_period: _duration_pb2.Duration
    lease: Lease
    worker_id: str
    item_timeout: _duration_pb2.Duration
    single_active: bool
    debounce: _duration_pb2.Duration
    backoff: Backoff
    def __init__(self, queue: _Optional[str] = ..., primary: _Optional[_Union[Source, _Mapping]] = ..., owns: _Optional[_Iterable[_Union[Source, _Mapping]]] = ..., watches: _Optional[_Iterable[_Union[Mapping, _Mapping]]] = ..., concurrency: _Optional[int] = ..., resync_period: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., lease: _Optional[_Union[Lease, _Mapping]] = ..., worker_id: _Optional[str] = ..., item_timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., single_active: bool = ..., debounce: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., backoff: _Optional[_Union[Backoff, _Mapping]] = ...) -> None: ...

class Backoff(_message.Message):
    __slots__ = ("initial", "max")
    INITIAL_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    initial: _duration_pb2.Duration
    max: _duration_pb2.Duration
    def __init__(self, initial: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., max: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ("resource", "namespace", "label_selector", "field_selector", "changed", "cached_scope", "optional", "filter", "changed_when")
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    LABEL_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    FIELD_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    CACHED_SCOPE_FIELD_NUMBER: _ClassVar[int]
    OPTIONAL_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    CHANGED_WHEN_FIELD_NUMBER: _ClassVar[int]
    resource: str
    namespace: str
    label_selector: str
    field_selector: str
    changed: _containers.RepeatedScalarFieldContainer[str]
    cached_scope: bool
    optional: bool
    filter: str
    changed_when: str
    def __init__(self, resource: _Optional[str] = ..., namespace: _Optional[str] = ..., label_selector: _Optional[str] = ..., field_selector: _Optional[str] = ..., changed: _Optional[_Iterable[str]] = ..., cached_scope: bool = ..., optional: bool = ..., filter: _Optional[str] = ..., changed_when: _Optional[str] = ...) -> None: ...

class Mapping(_message.Message):
    __slots__ = ("source", "by_path", "by_index", "key", "by_selector")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    BY_PATH_FIELD_NUMBER: _ClassVar[int]
    BY_INDEX_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    BY_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    source: Source
    by_path: ByPath
    by_index: ByIndex
    key: Key
    by_selector: BySelector
    def __init__(self, source: _Optional[_Union[Source, _Mapping]] = ..., by_path: _Optional[_Union[ByPath, _Mapping]] = ..., by_index: _Optional[_Union[ByIndex, _Mapping]] = ..., key: _Optional[_Union[Key, _Mapping]] = ..., by_selector: _Optional[_Union[BySelector, _Mapping]] = ...) -> None: ...

class ByPath(_message.Message):
    __slots__ = ("name", "namespace")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    name: str
    namespace: str
    def __init__(self, name: _Optional[str] = ..., namespace: _Optional[str] = ...) -> None: ...

class ByIndex(_message.Message):
    __slots__ = ("index", "value", "all_namespaces")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ALL_NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    index: str
    value: str
    all_namespaces: bool
    def __init__(self, index: _Optional[str] = ..., value: _Optional[str] = ..., all_namespaces: bool = ...) -> None: ...

class BySelector(_message.Message):
    __slots__ = ("in_primary", "in_source", "all_namespaces")
    IN_PRIMARY_FIELD_NUMBER: _ClassVar[int]
    IN_SOURCE_FIELD_NUMBER: _ClassVar[int]
    ALL_NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    in_primary: str
    in_source: str
    all_namespaces: bool
    def __init__(self, in_primary: _Optional[str] = ..., in_source: _Optional[str] = ..., all_namespaces: bool = ...) -> None: ...

class Key(_message.Message):
    __slots__ = ("namespace", "name")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    name: str
    def __init__(self, namespace: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class Lease(_message.Message):
    __slots__ = ("namespace", "name")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    name: str
    def __init__(self, namespace: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class WorkResponse(_message.Message):
    __slots__ = ("items", "accepted", "cancel", "leading", "expression_error")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    LEADING_FIELD_NUMBER: _ClassVar[int]
    EXPRESSION_ERROR_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Item]
    accepted: Accepted
    cancel: _containers.RepeatedScalarFieldContainer[int]
    leading: bool
    expression_error: str
    def __init__(self, items: _Optional[_Iterable[_Union[Item, _Mapping]]] = ..., accepted: _Optional[_Union[Accepted, _Mapping]] = ..., cancel: _Optional[_Iterable[int]] = ..., leading: bool = ..., expression_error: _Optional[str] = ...) -> None: ...

class Accepted(_message.Message):
    __slots__ = ("single_active", "item_timeout", "expressions")
    SINGLE_ACTIVE_FIELD_NUMBER: _ClassVar[int]
    ITEM_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    EXPRESSIONS_FIELD_NUMBER: _ClassVar[int]
    single_active: bool
    item_timeout: bool
    expressions: bool
    def __init__(self, single_active: bool = ..., item_timeout: bool = ..., expressions: bool = ...) -> None: ...

class Item(_message.Message):
    __slots__ = ("id", "namespace", "name", "object", "absent", "attempt", "triggers", "more_triggers")
    class Absence(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ABSENCE_UNSPECIFIED: _ClassVar[Item.Absence]
        NOT_FOUND: _ClassVar[Item.Absence]
        NOT_SELECTED: _ClassVar[Item.Absence]
        OUT_OF_SCOPE: _ClassVar[Item.Absence]
    ABSENCE_UNSPECIFIED: Item.Absence
    NOT_FOUND: Item.Absence
    NOT_SELECTED: Item.Absence
    OUT_OF_SCOPE: Item.Absence
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    ABSENT_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    TRIGGERS_FIELD_NUMBER: _ClassVar[int]
    MORE_TRIGGERS_FIELD_NUMBER: _ClassVar[int]
    id: int
    namespace: str
    name: str
    object: _object_pb2.Object
    absent: Item.Absence
    attempt: int
    triggers: _containers.RepeatedCompositeFieldContainer[Trigger]
    more_triggers: bool
    def __init__(self, id: _Optional[int] = ..., namespace: _Optional[str] = ..., name: _Optional[str] = ..., object: _Optional[_Union[_object_pb2.Object, _Mapping]] = ..., absent: _Optional[_Union[Item.Absence, str]] = ..., attempt: _Optional[int] = ..., triggers: _Optional[_Iterable[_Union[Trigger, _Mapping]]] = ..., more_triggers: bool = ...) -> None: ...

class Trigger(_message.Message):
    __slots__ = ("cause", "source", "resource", "namespace", "name")
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    cause: str
    source: str
    resource: str
    namespace: str
    name: str
    def __init__(self, cause: _Optional[str] = ..., source: _Optional[str] = ..., resource: _Optional[str] = ..., namespace: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class Done(_message.Message):
    __slots__ = ("id", "error", "terminal", "requeue_after", "wrote")
    ID_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    TERMINAL_FIELD_NUMBER: _ClassVar[int]
    REQUEUE_AFTER_FIELD_NUMBER: _ClassVar[int]
    WROTE_FIELD_NUMBER: _ClassVar[int]
    id: int
    error: str
    terminal: bool
    requeue_after: _duration_pb2.Duration
    wrote: _containers.RepeatedCompositeFieldContainer[Write]
    def __init__(self, id: _Optional[int] = ..., error: _Optional[str] = ..., terminal: bool = ..., requeue_after: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., wrote: _Optional[_Iterable[_Union[Write, _Mapping]]] = ...) -> None: ...

class Write(_message.Message):
    __slots__ = ("resource", "namespace", "resource_version", "gone_uid")
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_VERSION_FIELD_NUMBER: _ClassVar[int]
    GONE_UID_FIELD_NUMBER: _ClassVar[int]
    resource: str
    namespace: str
    resource_version: str
    gone_uid: str
    def __init__(self, resource: _Optional[str] = ..., namespace: _Optional[str] = ..., resource_version: _Optional[str] = ..., gone_uid: _Optional[str] = ...) -> None: ...

class EnqueueRequest(_message.Message):
    __slots__ = ("queue", "namespace", "name")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    queue: str
    namespace: str
    name: str
    def __init__(self, queue: _Optional[str] = ..., namespace: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class EnqueueResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
