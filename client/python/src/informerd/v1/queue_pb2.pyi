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
    __slots__ = ("queue", "primary", "owns", "watches", "concurrency", "resync_period", "lease")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    PRIMARY_FIELD_NUMBER: _ClassVar[int]
    OWNS_FIELD_NUMBER: _ClassVar[int]
    WATCHES_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    RESYNC_PERIOD_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    queue: str
    primary: Source
    owns: _containers.RepeatedCompositeFieldContainer[Source]
    watches: _containers.RepeatedCompositeFieldContainer[Mapping]
    concurrency: int
    resync_period: _duration_pb2.Duration
    lease: Lease
    def __init__(self, queue: _Optional[str] = ..., primary: _Optional[_Union[Source, _Mapping]] = ..., owns: _Optional[_Iterable[_Union[Source, _Mapping]]] = ..., watches: _Optional[_Iterable[_Union[Mapping, _Mapping]]] = ..., concurrency: _Optional[int] = ..., resync_period: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., lease: _Optional[_Union[Lease, _Mapping]] = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ("resource", "namespace", "label_selector", "field_selector", "changed", "cached_scope")
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    LABEL_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    FIELD_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    CACHED_SCOPE_FIELD_NUMBER: _ClassVar[int]
    resource: str
    namespace: str
    label_selector: str
    field_selector: str
    changed: _containers.RepeatedScalarFieldContainer[str]
    cached_scope: bool
    def __init__(self, resource: _Optional[str] = ..., namespace: _Optional[str] = ..., label_selector: _Optional[str] = ..., field_selector: _Optional[str] = ..., changed: _Optional[_Iterable[str]] = ..., cached_scope: bool = ...) -> None: ...

class Mapping(_message.Message):
    __slots__ = ("source", "by_path", "by_index", "key")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    BY_PATH_FIELD_NUMBER: _ClassVar[int]
    BY_INDEX_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    source: Source
    by_path: ByPath
    by_index: ByIndex
    key: Key
    def __init__(self, source: _Optional[_Union[Source, _Mapping]] = ..., by_path: _Optional[_Union[ByPath, _Mapping]] = ..., by_index: _Optional[_Union[ByIndex, _Mapping]] = ..., key: _Optional[_Union[Key, _Mapping]] = ...) -> None: ...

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
    __slots__ = ("items",)
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Item]
    def __init__(self, items: _Optional[_Iterable[_Union[Item, _Mapping]]] = ...) -> None: ...

class Item(_message.Message):
    __slots__ = ("id", "namespace", "name", "object", "absent", "attempt")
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
    id: int
    namespace: str
    name: str
    object: _object_pb2.Object
    absent: Item.Absence
    attempt: int
    def __init__(self, id: _Optional[int] = ..., namespace: _Optional[str] = ..., name: _Optional[str] = ..., object: _Optional[_Union[_object_pb2.Object, _Mapping]] = ..., absent: _Optional[_Union[Item.Absence, str]] = ..., attempt: _Optional[int] = ...) -> None: ...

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
