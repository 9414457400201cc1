from google.protobuf import duration_pb2 as _duration_pb2
from informerd.v1 import object_pb2 as _object_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CountRequest(_message.Message):
    __slots__ = ("resource", "namespace", "label_selector", "field_selector", "cached_scope", "min_resource_version", "gone_uid", "max_staleness", "cache_selected", "consistent", "filter", "group_by")
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    LABEL_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    FIELD_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    CACHED_SCOPE_FIELD_NUMBER: _ClassVar[int]
    MIN_RESOURCE_VERSION_FIELD_NUMBER: _ClassVar[int]
    GONE_UID_FIELD_NUMBER: _ClassVar[int]
    MAX_STALENESS_FIELD_NUMBER: _ClassVar[int]
    CACHE_SELECTED_FIELD_NUMBER: _ClassVar[int]
    CONSISTENT_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    GROUP_BY_FIELD_NUMBER: _ClassVar[int]
    resource: str
    namespace: str
    label_selector: str
    field_selector: str
    cached_scope: bool
    min_resource_version: str
    gone_uid: str
    max_staleness: _duration_pb2.Duration
    cache_selected: bool
    consistent: bool
    filter: str
    group_by: str
    def __init__(self, resource: _Optional[str] = ..., namespace: _Optional[str] = ..., label_selector: _Optional[str] = ..., field_selector: _Optional[str] = ..., cached_scope: bool = ..., min_resource_version: _Optional[str] = ..., gone_uid: _Optional[str] = ..., max_staleness: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., cache_selected: bool = ..., consistent: bool = ..., filter: _Optional[str] = ..., group_by: _Optional[str] = ...) -> None: ...

class CountResponse(_message.Message):
    __slots__ = ("total", "groups", "ungrouped", "state")
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    UNGROUPED_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    total: int
    groups: _containers.RepeatedCompositeFieldContainer[Group]
    ungrouped: int
    state: _object_pb2.State
    def __init__(self, total: _Optional[int] = ..., groups: _Optional[_Iterable[_Union[Group, _Mapping]]] = ..., ungrouped: _Optional[int] = ..., state: _Optional[_Union[_object_pb2.State, _Mapping]] = ...) -> None: ...

class Group(_message.Message):
    __slots__ = ("value", "count")
    VALUE_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    value: str
    count: int
    def __init__(self, value: _Optional[str] = ..., count: _Optional[int] = ...) -> None: ...

class WatchCountRequest(_message.Message):
    __slots__ = ("resource", "namespace", "label_selector", "field_selector", "cached_scope", "min_resource_version", "gone_uid", "max_staleness", "cache_selected", "consistent", "filter", "group_by")
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    LABEL_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    FIELD_SELECTOR_FIELD_NUMBER: _ClassVar[int]
    CACHED_SCOPE_FIELD_NUMBER: _ClassVar[int]
    MIN_RESOURCE_VERSION_FIELD_NUMBER: _ClassVar[int]
    GONE_UID_FIELD_NUMBER: _ClassVar[int]
    MAX_STALENESS_FIELD_NUMBER: _ClassVar[int]
    CACHE_SELECTED_FIELD_NUMBER: _ClassVar[int]
    CONSISTENT_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    GROUP_BY_FIELD_NUMBER: _ClassVar[int]
    resource: str
    namespace: str
    label_selector: str
    field_selector: str
    cached_scope: bool
    min_resource_version: str
    gone_uid: str
    max_staleness: _duration_pb2.Duration
    cache_selected: bool
    consistent: bool
    filter: str
    group_by: str
    def __init__(self, resource: _Optional[str] = ..., namespace: _Optional[str] = ..., label_selector: _Optional[str] = ..., field_selector: _Optional[str] = ..., cached_scope: bool = ..., min_resource_version: _Optional[str] = ..., gone_uid: _Optional[str] = ..., max_staleness: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., cache_selected: bool = ..., consistent: bool = ..., filter: _Optional[str] = ..., group_by: _Optional[str] = ...) -> None: ...

class WatchCountResponse(_message.Message):
    __slots__ = ("total", "groups", "ungrouped", "state", "complete")
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    UNGROUPED_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    total: int
    groups: _containers.RepeatedCompositeFieldContainer[Group]
    ungrouped: int
    state: _object_pb2.State
    complete: bool
    def __init__(self, total: _Optional[int] = ..., groups: _Optional[_Iterable[_Union[Group, _Mapping]]] = ..., ungrouped: _Optional[int] = ..., state: _Optional[_Union[_object_pb2.State, _Mapping]] = ..., complete: bool = ...) -> None: ...

class PageRequest(_message.Message):
    __slots__ = ("resource", "namespace", "label_selector", "field_selector", "cached_scope", "fields", "keys_only", "as_struct", "min_resource_version", "gone_uid", "max_staleness", "cache_selected", "consistent", "filter", "limit", "sort_by", "reverse", "page_size", "page_token")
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
    SORT_BY_FIELD_NUMBER: _ClassVar[int]
    REVERSE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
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
    sort_by: str
    reverse: bool
    page_size: int
    page_token: str
    def __init__(self, resource: _Optional[str] = ..., namespace: _Optional[str] = ..., label_selector: _Optional[str] = ..., field_selector: _Optional[str] = ..., cached_scope: bool = ..., fields: _Optional[_Iterable[str]] = ..., keys_only: bool = ..., as_struct: bool = ..., min_resource_version: _Optional[str] = ..., gone_uid: _Optional[str] = ..., max_staleness: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., cache_selected: bool = ..., consistent: bool = ..., filter: _Optional[str] = ..., limit: _Optional[int] = ..., sort_by: _Optional[str] = ..., reverse: bool = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class PageResponse(_message.Message):
    __slots__ = ("objects", "state", "total", "next_page_token")
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    objects: _containers.RepeatedCompositeFieldContainer[_object_pb2.Object]
    state: _object_pb2.State
    total: int
    next_page_token: str
    def __init__(self, objects: _Optional[_Iterable[_Union[_object_pb2.Object, _Mapping]]] = ..., state: _Optional[_Union[_object_pb2.State, _Mapping]] = ..., total: _Optional[int] = ..., next_page_token: _Optional[str] = ...) -> None: ...
