"""Turns a Kubernetes LabelSelector object into a selector's text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias


class _Model(Protocol):
    """The official client's `V1LabelSelector`."""

    @property
    def match_labels(self) -> Any: ...

    @property
    def match_expressions(self) -> Any: ...


LabelSelector: TypeAlias = str | Mapping[str, Any] | _Model

# The fields of each object, by their names in JSON and in the official client's models.
_SELECTOR_FIELDS = {"matchLabels": "match_labels", "matchExpressions": "match_expressions"}
_EXPRESSION_FIELDS = {"key": "key", "operator": "operator", "values": "values"}

# The sidecar checks the rest of a label's syntax. These characters can't change the meaning.
_LABEL_CHARACTERS = re.compile(r"[A-Za-z0-9._/-]*")


def selector_text(selector: LabelSelector) -> str:
    """Raises `ValueError` for an object that no text stands for."""
    if isinstance(selector, str | bytes):
        return selector
    labels, expressions = _fields(selector, "a label selector", _SELECTOR_FIELDS)
    if not isinstance(labels, Mapping | None):
        raise ValueError(f"matchLabels must be a mapping, not {type(labels).__name__}")
    pairs = sorted((_key(key), _value(value)) for key, value in (labels or {}).items())
    terms = [f"{key}={value}" for key, value in pairs]
    terms += map(_term, _list(expressions, "matchExpressions"))
    return ",".join(terms)


def _term(expression: object) -> str:
    key, operator, values = _fields(expression, "a selector's expression", _EXPRESSION_FIELDS)
    key = _key(key)
    values = [_value(value) for value in _list(values, "values")]
    if operator in ("In", "NotIn"):
        if not values:
            raise ValueError(f"the operator {operator} needs a value for the label {key}")
        return f"{key} {operator.lower()} ({','.join(values)})"
    if operator in ("Exists", "DoesNotExist"):
        if values:
            raise ValueError(f"the operator {operator} takes no values for the label {key}")
        return key if operator == "Exists" else f"!{key}"
    raise ValueError(f"the operator {operator!r} is not In, NotIn, Exists or DoesNotExist")


def _fields(holder: object, what: str, names: Mapping[str, str]) -> list[Any]:
    if isinstance(holder, Mapping):
        # A misspelt field, if it were ignored, would select more objects than were meant.
        for name in holder:
            if name not in names:
                raise ValueError(f"{what} has no field {name!r}: it takes {', '.join(names)}")
        return [holder.get(name) for name in names]
    try:
        return [getattr(holder, attribute) for attribute in names.values()]
    except AttributeError:
        raise ValueError(f"{what} can't be of the type {type(holder).__name__}") from None


def _list(value: object, what: str) -> list[Any]:
    if not isinstance(value, list | tuple | None):
        raise ValueError(f"{what} must be a list, not {type(value).__name__}")
    return list(value or ())


def _key(key: object) -> str:
    if not (isinstance(key, str) and key and _LABEL_CHARACTERS.fullmatch(key)):
        raise ValueError(f"{key!r} is not a label's key")
    return key


def _value(value: object) -> str:
    if not (isinstance(value, str) and _LABEL_CHARACTERS.fullmatch(value)):
        raise ValueError(f"{value!r} is not a label's value")
    return value
