"""The library's logger. No key or error can forge a line in it, or steer a terminal."""

from __future__ import annotations

import logging
import traceback


def _escaped(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _escape_record(record: logging.LogRecord) -> bool:
    # `msg` stays a template and `exc_info` stays set, since error trackers group records by them.
    if isinstance(record.args, tuple):
        record.args = tuple(
            arg if isinstance(arg, int | float) else _escaped(str(arg)) for arg in record.args
        )
    if record.exc_info:
        # A formatter prints `exc_text` if it is set. Each line is indented, so that a line break
        # in an exception's message can't start what looks like a new record.
        lines = "".join(traceback.format_exception(*record.exc_info)).rstrip("\n").split("\n")
        record.exc_text = "\n".join(f"  | {_escaped(line)}" for line in lines)
    return True


log = logging.getLogger("informerd")
log.addFilter(_escape_record)
