"""Opens an input that is an SQLite file."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ctf_plugin.converting.parsing.input_file import BadFile

MAGIC = "SQLite format 3\0"


@contextlib.contextmanager
def open_database(path: Path) -> Iterator[sqlite3.Connection]:
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC.encode():
            raise BadFile("it is a compressed database; gunzip it first")
    try:
        with contextlib.closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda text: text.decode(errors="backslashreplace")
            yield database
    except sqlite3.Error as error:
        raise BadFile(f"the database cannot be read: {error}") from error


def table_names(database: sqlite3.Connection) -> list[str]:
    return [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type='table'")]
