"""Walks a JSON file of any size, and builds only the values that are asked for."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, TextIO

import ijson

from ctf_plugin.converting.parsing.input_file import BadFile, InputFile

_NOT_FINITE = re.compile(r'"value":\s*(NaN|-?Infinity)')


class _Mended:
    """The parser would stop at two things that AMD writes: bytes that are not UTF-8, and a bare NaN."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        text = self._file.read(size)
        while size and text[-1:] != "," and (more := self._file.read(1)):  # Never split a NaN.
            text += more
        return _NOT_FINITE.sub(r'"value":"\1"', text).encode()


class Cursor:
    """Stands on one value. Call one of the methods for each value, or `keys` and `items` lose their place."""

    def __init__(self, file: TextIO) -> None:
        # Without use_float, because it limits integers to 63 bits.
        self._tokens: Iterator[tuple[str, Any]] = ijson.basic_parse(_Mended(file))
        self._token = next(self._tokens)

    def keys(self) -> Iterator[str]:
        if self._token[0] != "start_map":
            self.skip()
            return
        for kind, key in self._tokens:
            if kind == "end_map":
                return
            self._token = next(self._tokens)
            yield key

    def items(self) -> Iterator[int]:
        """Steps through an array, and yields each item's number."""
        if self._token[0] != "start_array":
            self.skip()
            return
        for number, token in enumerate(self._tokens, 1):
            if token[0] == "end_array":
                return
            self._token = token
            yield number

    def value(self) -> Any:
        return self._build(*self._token)

    def skip(self) -> None:
        depth = self._token[0] in ("start_map", "start_array") and 1
        while depth:
            kind = next(self._tokens)[0]
            depth += (kind in ("start_map", "start_array")) - (kind in ("end_map", "end_array"))

    def _build(self, kind: str, scalar: Any) -> Any:
        tokens = self._tokens
        if kind == "start_map":
            members = {}
            for kind, key in tokens:
                if kind == "end_map":
                    break
                members[key] = self._build(*next(tokens))
            return members
        if kind == "start_array":
            elements = []
            for kind, element in tokens:
                if kind == "end_array":
                    break
                elements.append(self._build(kind, element))
            return elements
        return scalar


@contextlib.contextmanager
def walk(source: InputFile) -> Iterator[Cursor]:
    try:
        with source.text("replace") as file:
            yield Cursor(file)
    except (ijson.JSONError, UnicodeError, RecursionError) as error:
        cause = str(error).splitlines()[0][:100]
        raise BadFile(f"its JSON is cut short or damaged ({cause})") from error
