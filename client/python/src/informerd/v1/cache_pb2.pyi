from google.protobuf import duration_pb2 as _duration_pb2
from informerd.v1 import object_pb2 as _object_pb2
from informerd.v1 import status_pb2 as _status_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetRequest(_message.Message):
    __slots__ = ("resource", "namespace", "label_selector", "field_selector", "cached_scope", "fields", "keys_only", "as_struct", "min_resource_version", "gone_uid", "max_staleness", "cache_selected", "consistent", "filter", "name")
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    LABEL_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    FIELD_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    CACHED_SCOPE_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    KEYS_ONLY_FIELD_NUMBER: _ClassVar[int]
    AS_STRUCT_FIELD_NUMBER: _ClassVar[int]
    MIN_RESOURCE_VERSION_FIELD_NUMBER: _ClassVar[int]
    GONE_UID_FIELD_NUMBER: _ClassVar[int]
    MAX_STALENESS_FIELD_NUMBER: _ClassVar[int]
    CACHE_SELECTED_FIELD_NUMBER: _ClassVar[int]
    CONSISTENT_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    resource: str
    namespace: str
    label_selector: str
    field_selector: str
    cached_scope: bool
    fields: _containers.RepeatedScalarFieldContainer[str]
    keys_only: bool
    as_struct: bool
    min_resource_version: str
    gone_uid: str
    max_staleness: _duration_pb2.Duration
    cache_selected: bool
    consistent: bool
    filter: str
    name: str
    def __init__(self, resource: _Optional[str] = ..., namespace: _Optional[str] = ..., label_selector: _Optional[str] = ..., field_selector: _Optional[str] = ..., cached_scope: bool = ..., fields: _Optional[_Iterable[str]] = ..., keys_only: bool = ..., as_struct: bool = ..., min_resource_version: _Optional[str] = ..., gone_uid: _Optional[str] = ..., max_staleness: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., cache_selected: bool = ..., consistent: bool = ..., filter: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class GetResponse(_message.Message):
    __slots__ = ("object", "state")
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    object: _object_pb2.Object
    state: _object_pb2.State
    def __init__(self, object: _Optional[_Union[_object_pb2.Object, _Mapping]] = ..., state: _Optional[_Union[_object_pb2.State, _Mapping]] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("resource", "namespace", "label_selector", "field_selector", "cached_scope", "fields", "keys_only", "as_struct", "min_resource_version", "gone_uid", "max_staleness", "cache_selected", "consistent", "filter", "limit")
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    LABEL_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    FIELD_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    CACHED_SCOPE_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    KEYS_ONLY_FIELD_NUMBER: _ClassVar[int]
    AS_STRUCT_FIELD_NUMBER: _ClassVar[int]
    MIN_RESOURCE_VERSION_FIELD_NUMBER: _ClassVar[int]
    GONE_UID_FIELD_NUMBER: _ClassVar[int]
    MAX_STALENESS_FIELD_NUMBER: _ClassVar[int]
    CACHE_SELECTED_FIELD_NUMBER: _ClassVar[int]
    CONSISTENT_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    resource: str
    namespace: str
    label_selector: str
    field_selector: str
    cached_scope: bool
    fields: _containers.RepeatedScalarFieldContainer[str]
    keys_only: bool
    as_struct: bool
    min_resource_version: str
    gone_uid: str
    max_staleness: _duration_pb2.Duration
    cache_selected: bool
    consistent: bool
    filter: str
    limit: int
    def __init__(self, resource: _Optional[str] = ..., namespace: _Optional[str] = ..., label_selector: _Optional[str] = ..., field_selector: _Optional[str] = ..., cached_scope: bool = ..., fields: _Optional[_Iterable[str]] = ..., keys_only: bool = ..., as_struct: bool = ..., min_resource_version: _Optional[str] = ..., gone_uid: _Optional[str] = ..., max_staleness: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., cache_selected: bool = ..., consistent: bool = ..., filter: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("objects", "state", "truncated", "resume_token")
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    objects: _containers.RepeatedCompositeFieldContainer[_object_pb2.Object]
    state: _object_pb2.State
    truncated: bool
    resume_token: str
    def __init__(self, objects: _Optional[_Iterable[_Union[_object_pb2.Object, _Mapping]]] = ..., state: _Optional[_Union[_object_pb2.State, _Mapping]] = ..., truncated: bool = ..., resume_token: _Optional[str] = ...) -> None: ...

class GetByIndexRequest(_message.Message):
    __slots__ = ("resource", "namespace", "label_selector", "field_selector", "cached_scope", "fields", "keys_only", "as_struct", "min_resource_version", "gone_uid", "max_staleness", "cache_selected", "consistent", "filter", "limit", "index", "values")
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    LABEL_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    FIELD_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    CACHED_SCOPE_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    KEYS_ONLY_FIELD_NUMBER: _ClassVar[int]
    AS_STRUCT_FIELD_NUMBER: _ClassVar[int]
    MIN_RESOURCE_VERSION_FIELD_NUMBER: _ClassVar[int]
    GONE_UID_FIELD_NUMBER: _ClassVar[int]
    MAX_STALENESS_FIELD_NUMBER: _ClassVar[int]
    CACHE_SELECTED_FIELD_NUMBER: _ClassVar[int]
    CONSISTENT_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    resource: str
    namespace: str
    label_selector: str
    field_selector: str
    cached_scope: bool
    fields: _containers.RepeatedScalarFieldContainer[str]
    keys_only: bool
    as_struct: bool
    min_resource_version: str
    gone_uid: str
    max_staleness: _duration_pb2.Duration
    cache_selected: bool
    consistent: bool
    filter: str
    limit: int
    index: str
    values: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, resource: _Optional[str] = ..., namespace: _Optional[str] = ..., label_selector: _Optional[str] = ..., field_selector: _Optional[str] = ..., cached_scope: bool = ..., fields: _Optional[_Iterable[str]] = ..., keys_only: bool = ..., as_struct: bool = ..., min_resource_version: _Optional[str] = ..., gone_uid: _Optional[str] = ..., max_staleness: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., cache_selected: bool = ..., consistent: bool = ..., filter: _Optional[str] = ..., limit: _Optional[int] = ..., index: _Optional[str] = ..., values: _Optional[_Iterable[str]] = ...) -> None: ...

class GetByIndexResponse(_message.Message):
    __slots__ = ("objects", "state", "truncated")
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    TRUNCATED_FIELD_NUMBER: _ClassVar[int]
    objects: _containers.RepeatedCompositeFieldContainer[_object_pb2.Object]
    state: _object_pb2.State
    truncated: bool
    def __init__(self, objects: _Optional[_Iterable[_Union[_object_pb2.Object, _Mapping]]] = ..., state: _Optional[_Union[_object_pb2.State, _Mapping]] = ..., truncated: bool = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("resource", "namespace", "label_selector", "field_selector", "cached_scope", "fields", "keys_only", "as_struct", "min_resource_version", "gone_uid", "max_staleness", "cache_selected", "consistent", "filter", "resume_token", "skip_initial", "with_old", "changed", "resync_period", "changed_when")
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    LABEL_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    FIELD_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    CACHED_SCOPE_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    KEYS_ONLY_FIELD_NUMBER: _ClassVar[int]
    AS_STRUCT_FIELD_NUMBER: _ClassVar[int]
    MIN_RESOURCE_VERSION_FIELD_NUMBER: _ClassVar[int]
    GONE_UID_FIELD_NUMBER: _ClassVar[int]
    MAX_STALENESS_FIELD_NUMBER: _ClassVar[int]
    CACHE_SELECTED_FIELD_NUMBER: _ClassVar[int]
    CONSISTENT_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    SKIP_INITIAL_FIELD_NUMBER: _ClassVar[int]
    WITH_OLD_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    RESYNC_PERIOD_FIELD_NUMBER: _ClassVar[int]
    CHANGED_WHEN_FIELD_NUMBER: _ClassVar[int]
    resource: str
    namespace: str
    label_selector: str
    field_selector: str
    cached_scope: bool
    fields: _containers.RepeatedScalarFieldContainer[str]
    keys_only: bool
    as_struct: bool
    min_resource_version: str
    gone_uid: str
    max_staleness: _duration_pb2.Duration
    cache_selected: bool
    consistent: bool
    filter: str
    resume_token: str
    skip_initial: bool
    with_old: bool
    changed: _containers.RepeatedScalarFieldContainer[str]
    resync_period: _duration_pb2.Duration
    changed_when: str
    def __init__(self, resource: _Optional[str] = ..., namespace: _Optional[str] = ..., label_selector: _Optional[str] = ..., field_selector: _Optional[str] = ..., cached_scope: bool = ..., fields: _Optional[_Iterable[str]] = ..., keys_only: bool = ..., as_struct: bool = ..., min_resource_version: _Optional[str] = ..., gone_uid: _Optional[str] = ..., max_staleness: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., cache_selected: bool = ..., consistent: bool = ..., filter: _Optional[str] = ..., resume_token: _Optional[str] = ..., skip_initial: bool = ..., with_old: bool = ..., changed: _Optional[_Iterable[str]] = ..., resync_period: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., changed_when: _Optional[str] = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ("events", "resume_token", "state")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    RESUME_TOKEN_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    resume_token: str
    state: _object_pb2.State
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., resume_token: _Optional[str] = ..., state: _Optional[_Union[_object_pb2.State, _Mapping]] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("type", "object", "old_object", "delete_reason")
    class Type(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        TYPE_UNSPECIFIED: _ClassVar[Event.Type]
        ADDED: _ClassVar[Event.Type]
        MODIFIED: _ClassVar[Event.Type]
        DELETED: _ClassVar[Event.Type]
        SYNCED: _ClassVar[Event.Type]
        RESET: _ClassVar[Event.Type]
        RESYNC: _ClassVar[Event.Type]
    TYPE_UNSPECIFIED: Event.Type
    ADDED: Event.Type
    MODIFIED: Event.Type
    DELETED: Event.Type
    SYNCED: Event.Type
    RESET: Event.Type
    RESYNC: Event.Type
    class DeleteReason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        DELETE_REASON_UNSPECIFIED: _ClassVar[Event.DeleteReason]
        OBSERVED: _ClassVar[Event.DeleteReason]
        INFERRED: _ClassVar[Event.DeleteReason]
        LEFT_SELECTOR: _ClassVar[Event.DeleteReason]
        LEFT_SCOPE: _ClassVar[Event.DeleteReason]
    DELETE_REASON_UNSPECIFIED: Event.DeleteReason
    OBSERVED: Event.DeleteReason
    INFERRED: Event.DeleteReason
    LEFT_SELECTOR: Event.DeleteReason
    LEFT_SCOPE: Event.DeleteReason
    TYPE_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    OLD_OBJECT_FIELD_NUMBER: _ClassVar[int]
    DELETE_REASON_FIELD_NUMBER: _ClassVar[int]
    type: Event.Type
    object: _object_pb2.Object
    old_object: _object_pb2.Object
    delete_reason: Event.DeleteReason
    def __init__(self, type: _Optional[_Union[Event.Type, str]] = ..., object: _Optional[_Union[_object_pb2.Object, _Mapping]] = ..., old_object: _Optional[_Union[_object_pb2.Object, _Mapping]] = ..., delete_reason: _Optional[_Union[Event.DeleteReason, str]] = ...) -> None: ...
