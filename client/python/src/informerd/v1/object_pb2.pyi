from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Object(_message.Message):
    __slots__ = ("namespace", "name", "uid", "resource_version", "json", "value", "partial")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_VERSION_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    name: str
    uid: str
    resource_version: str
    json: str
    value: _struct_pb2.Struct
    partial: bool
    def __init__(self, namespace: _Optional[str] = ..., name: _Optional[str] = ..., uid: _Optional[str] = ..., resource_version: _Optional[str] = ..., json: _Optional[str] = ..., value: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., partial: bool = ...) -> None: ...

class State(_message.Message):
    __slots__ = ("resource_version", "stale", "last_contact", "reason", "message", "missing_namespaces", "consistent", "expressions")
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        REASON_UNSPECIFIED: _ClassVar[State.Reason]
        SYNCING: _ClassVar[State.Reason]
        UNREACHABLE: _ClassVar[State.Reason]
        THROTTLED: _ClassVar[State.Reason]
        UNAUTHORIZED: _ClassVar[State.Reason]
        FORBIDDEN: _ClassVar[State.Reason]
        NOT_SERVED: _ClassVar[State.Reason]
        UPSTREAM_ERROR: _ClassVar[State.Reason]
    REASON_UNSPECIFIED: State.Reason
    SYNCING: State.Reason
    UNREACHABLE: State.Reason
    THROTTLED: State.Reason
    UNAUTHORIZED: State.Reason
    FORBIDDEN: State.Reason
    NOT_SERVED: State.Reason
    UPSTREAM_ERROR: State.Reason
    RESOURCE_VERSION_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    LAST_CONTACT_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    MISSING_NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    CONSISTENT_FIELD_NUMBER: _ClassVar[int]
    EXPRESSIONS_FIELD_NUMBER: _ClassVar[int]
    resource_version: str
    stale: bool
    last_contact: _timestamp_pb2.Timestamp
    reason: State.Reason
    message: str
    missing_namespaces: _containers.RepeatedScalarFieldContainer[str]
    consistent: bool
    expressions: ExpressionReport
    def __init__(self, resource_version: _Optional[str] = ..., stale: bool = ..., last_contact: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., reason: _Optional[_Union[State.Reason, str]] = ..., message: _Optional[str] = ..., missing_namespaces: _Optional[_Iterable[str]] = ..., consistent: bool = ..., expressions: _Optional[_Union[ExpressionReport, _Mapping]] = ...) -> None: ...

class ExpressionReport(_message.Message):
    __slots__ = ("errors", "first_error")
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    FIRST_ERROR_FIELD_NUMBER: _ClassVar[int]
    errors: int
    first_error: str
    def __init__(self, errors: _Optional[int] = ..., first_error: _Optional[str] = ...) -> None: ...
