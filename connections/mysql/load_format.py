"""Where a file does not have the format that LOAD DATA states, and the server would not warn."""

import codecs
import mmap
import re
from pathlib import Path
from typing import NamedTuple

from ...config.errors import Failure

FIELDS_AT_ONCE = 10_000
"""A match holds the interpreter's lock."""


class Format(NamedTuple):
    separator: bytes
    quote: bytes
    escape: bytes
    line_end: bytes
    escape_is_stated: bool
    ignored_lines: int

    def check(self, path: Path) -> None:
        """Refuse a quote that swallows rows, and a backslash that would just be dropped."""
        if not path.stat().st_size or not self.separator or not self.line_end:
            return
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if not any(mark and data.find(mark) >= 0 for mark in (self.quote, self.escape)):
                return
            at = len(codecs.BOM_UTF8) * (data[:3] == codecs.BOM_UTF8)
            for _ in range(self.ignored_lines):
                if (at := data.find(self.line_end, at)) < 0:
                    return
                at += len(self.line_end)
            fields = self._pattern(any_escape=self.escape_is_stated)
            while at < len(data) and (found := fields.match(data, at)):
                at = found.end()
            if at == len(data):
                return
            line = 1 + sum(
                data[start : min(start + (1 << 20), at)].count(self.line_end[-1:])
                for start in range(0, at, 1 << 20)
            )
            if self._pattern(any_escape=True).match(data, at):
                raise Failure(
                    f"line {line:,} of the file has a backslash that the server would drop; "
                    r"write ESCAPED BY '' to keep it, or ESCAPED BY '\\' if it is an escape"
                )
            raise Failure(f"line {line:,} of the file opens a quote and does not close it")

    def _pattern(self, any_escape: bool) -> re.Pattern[bytes]:
        """It matches a run of sound fields, each with its separator or line end."""
        quote, separator, line_end = map(re.escape, (self.quote, self.separator, self.line_end))
        escape = re.escape(self.escape) if self.escape != self.quote else b""
        stops = re.escape(self.separator[:1] + self.line_end[:1])
        end = rb"(?:%b|%b|\Z)" % (separator, line_end)
        meant = b"." if any_escape else rb"""[0bnrtZN'"%b]""" % (escape + quote + stops)
        escaped = rb"|%b(?:%b|\Z)" % (escape, meant) if escape else b""
        bare = rb"(?:[^%b]++|(?!%b)[%b]%b)*+" % (stops + escape, end, stops, escaped)
        field = bare
        if quote:
            text = rb"[^%b]" % (quote + escape)
            proper = rb"(?:%b++|%b%b)*+" % (text, quote * 2, escaped)
            # The server takes a lone quote for text, which is harmless within one line.
            lone = rb"%b(?!%b)" % (quote, end)
            one_line = rb"(?:%b|%b|(?!%b)%b%b)*+" % (quote * 2, lone, line_end, text, escaped)
            quoted = rb"%b(?:%b|%b)%b" % (quote, proper, one_line, quote)
            field = rb"(?:%b|(?!%b)%b)" % (quoted, quote, bare)
        return re.compile(rb"(?:%b%b){1,%d}+" % (field, end, FIELDS_AT_ONCE), re.DOTALL)
