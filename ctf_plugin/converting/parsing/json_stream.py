"""Walks a JSON file of any size. NumPy finds where values end, and msgspec decodes many at a time."""

import codecs
import contextlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from ctf_plugin.converting.parsing.input_file import BadFile, InputFile

T = TypeVar("T")

_WINDOW = 1 << 20
_LARGEST_VALUE = 1 << 30
_BLANKS = re.compile(rb"[\s,:]*")
_SCALAR = re.compile(rb'"(?:[^"\\]|\\.)*+"|[^\s,:"\[\]{}]++(?=.)', re.DOTALL)
# A string, or what AMD's and PyTorch's writers put where a value belongs.
_NO_JSON = re.compile(r'("(?:[^"\\]|\\.)*+")|(?i:([-+]?(?:nan|inf(?:inity)?))\b)|:\s*(?=[,}])', re.DOTALL)
_CUT_SHORT = "its JSON is cut short or damaged"


def _brackets(text: bytes) -> tuple[NDArray[Any], NDArray[Any]]:
    """The offset after each closing bracket outside a string, and the depth that it leaves."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    characters = np.frombuffer(text, np.uint8)
    folded = characters | 0x20  # Makes braces of square brackets.
    marks = np.flatnonzero((characters == ord('"')) | (folded == ord("{")) | (folded == ord("}")))
    is_quote = characters[marks] == ord('"')
    marks = marks[~(is_quote | np.bitwise_xor.accumulate(is_quote))]
    closes = folded[marks] == ord("}")
    return marks[closes] + 1, np.cumsum(np.where(closes, -1, 1))[closes]


def _mend(match: re.Match[str]) -> str:
    if not match[1]:
        return f'"{match[2]}"' if match[2] else ":null"
    # A lone backslash or a control character stands for itself.
    escaped = re.sub(r'(\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])|\\', lambda each: each[1] or "\\\\", match[1])
    return json.dumps(json.loads(escaped, strict=False).encode(errors="replace").decode())


def decode_leniently(text: bytes, decode: Callable[[bytes], T]) -> T:
    try:
        return decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return decode(_NO_JSON.sub(_mend, text.decode(errors="replace")).encode())


class Cursor:
    """Stands on one value. Call one of the methods for each value, or `keys` and `items` lose their place."""

    def __init__(self, source: InputFile, file: BinaryIO) -> None:
        self._source, self._file = source, file
        self._text = file.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        self._at = 0

    def _ahead(self, size: int) -> bytes:
        """At most `size` bytes. Damage further on is raised only when nothing before it is left."""
        while len(self._text) - self._at < size:
            try:
                more = self._file.read1(max(size, _WINDOW))  # type: ignore[attr-defined]
            except EOFError:
                break
            if not more:
                break
            self._text, self._at = self._text[self._at :] + more, 0
        return self._text[self._at : self._at + size]

    def _windows(self, size: int) -> Iterator[bytes]:
        """Ever more of what lies ahead, until the caller has found what it seeks."""
        while size <= _LARGEST_VALUE:
            yield (window := self._ahead(size))
            if len(window) < size:
                break
            size *= 4
        raise BadFile(_CUT_SHORT)

    def peek(self) -> bytes:
        """The first character of the value."""
        for window in self._windows(64):
            blanks = _BLANKS.match(window)
            if blanks and blanks.end() < len(window):
                break
        self._at += blanks.end() if blanks else 0
        return self._ahead(1)

    def _take(self) -> bytes:
        is_container = self.peek() in b"[{"
        for window in self._windows(1024):
            if is_container:
                ends, depths = _brackets(window)
                size = int(ends[depths == 0][:1].sum())
            else:
                size = match.end() if (match := _SCALAR.match(window)) else 0
            if size:
                break
        self._at += size
        return window[:size]

    def _members(self, opening: bytes, closing: bytes) -> Iterator[None]:
        if self.peek() != opening:
            self.skip()
            return
        self._at += 1
        while self.peek() != closing:
            yield
        self._at += 1

    def keys(self) -> Iterator[str]:
        return (str(self.value()) for _ in self._members(b"{", b"}"))

    def at_key(self, *wanted: str) -> Iterator[None]:
        for key in self.keys():
            if key in wanted:
                yield
            else:
                self.skip()

    def items(self) -> Iterator[None]:
        return self._members(b"[", b"]")

    def value(self) -> Any:
        try:
            return decode_leniently(self._take(), msgspec.json.decode)
        except (ValueError, RecursionError) as error:
            raise BadFile(f"{_CUT_SHORT} ({error})") from error

    def skip(self) -> None:
        if self.peek() == b"{":
            for _key in self.keys():
                self.skip()
        elif self.peek() == b"[":
            for _piece in self._pieces():
                pass
        else:
            self._take()

    def _pieces(self) -> Iterator[tuple[bytes, list[int]]]:
        """Runs of an array's objects, with the offset after each."""
        for _ in self._members(b"[", b"]"):
            if self.peek() not in b"[{":
                self._take()
                continue
            for window in self._windows(_WINDOW):
                ends, depths = _brackets(window)
                ends = ends[(depths == 0) & (np.minimum.accumulate(depths) >= 0)]
                if len(ends):
                    break
            self._at += int(ends[-1])
            yield window[: ends[-1]], ends.tolist()

    def objects(self, label: str, decode: Callable[[bytes], list[T]]) -> Iterator[list[tuple[int, T]]]:
        """Runs of an array's objects, numbered. `decode` takes an array. A bad one costs only itself."""
        first = 1
        for text, ends in self._pieces():
            try:
                yield list(enumerate(decode(b"[%b]" % text), first))
            except (ValueError, RecursionError):
                texts = (text[start:end] for start, end in zip([0, *ends], ends, strict=False))
                yield list(self._singly(label, decode, enumerate(texts, first)))
            first += len(ends)

    def _singly(
        self, label: str, decode: Callable[[bytes], list[T]], texts: Iterator[tuple[int, bytes]]
    ) -> Iterator[tuple[int, T]]:
        for number, text in texts:
            try:
                yield number, decode_leniently(b"[%b]" % text.lstrip(b", \t\r\n"), decode)[-1]
            except (ValueError, RecursionError) as error:
                self._source.fault(f"{label} {number}", error)


@contextlib.contextmanager
def walk(source: InputFile) -> Iterator[Cursor]:
    with source.binary() as file:
        yield Cursor(source, file)
