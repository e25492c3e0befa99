"""Loads one YAML file of barectf_config/, holds it to its schema, and knows the line of each key."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jsonschema
import yaml

from ctf_plugin.messages import UserError

KeyPath = tuple[str | int, ...]


def unknown_name(what: str, name: object, known: Iterable[str]) -> str:
    choices = list(known)
    close = difflib.get_close_matches(str(name), choices, 1)
    hint = f"did you mean `{close[0]}`?" if close else f"choose from {', '.join(choices)}"
    return f"there is no {what} `{name}`; {hint}"


def _places(node: yaml.Node | None, path: KeyPath = ()) -> Iterator[tuple[KeyPath, int]]:
    if isinstance(node, yaml.MappingNode):
        children = [(key.value, key, value) for key, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(index, item, item) for index, item in enumerate(node.value)]
    else:
        return
    for key, start, value in children:
        yield (*path, key), start.start_mark.line + 1
        yield from _places(value, (*path, key))


class ConfigFile:
    def __init__(self, path: Path, schema: Path) -> None:
        self.path = path
        self._lines: dict[KeyPath, int] = {}
        text = path.read_text(encoding="utf-8", errors="replace")
        try:
            self.content: dict[str, Any] = yaml.safe_load(text)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise UserError(f"{path}:{line}: {error.problem}") from error
        except yaml.YAMLError as error:
            raise UserError(f"{path}: {' '.join(str(error).split())}") from error
        for keys, line in _places(yaml.compose(text, yaml.SafeLoader)):
            earlier = self._lines.get(keys)
            self._lines[keys] = line
            if earlier:  # YAML would silently keep the later one.
                raise self.mistake(keys, f"line {earlier} has this key already")
        self._hold_to(yaml.safe_load(schema.read_text(encoding="utf-8")))

    def mistake(self, keys: Sequence[str | int], problem: str) -> UserError:
        place = ".".join(map(str, keys)) or "top level"
        return UserError(f"{self.path}:{self._lines.get(tuple(keys), 1)}: {place}: {problem}")

    def _hold_to(self, schema: dict[str, Any]) -> None:
        errors = jsonschema.Draft7Validator(schema).iter_errors(self.content)
        # A misspelt key is also a missing one, and its spelling is the cause.
        error = min(errors, key=lambda error: error.validator != "additionalProperties", default=None)
        if error is None:
            return
        keys = list(error.absolute_path)
        if error.validator == "additionalProperties":
            known = error.schema["properties"]
            key = next(key for key in error.instance if key not in known)
            raise self.mistake([*keys, key], unknown_name("key", key, known))
        if "propertyNames" in error.absolute_schema_path:
            keys.append(error.instance)
        raise self.mistake(keys, error.message)
