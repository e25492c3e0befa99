"""Reads an input that is an SQLite file."""

import contextlib
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ctf_plugin.converting.parsing.cells import BATCH_ROWS, Cells
from ctf_plugin.converting.parsing.input_file import BadFile, InputFile

MAGIC = "SQLite format 3\0"


def _connect(source: InputFile) -> sqlite3.Connection:
    if not source.is_zipped:
        return sqlite3.connect(f"{source.path.resolve().as_uri()}?mode=ro", uri=True)
    # SQLite keeps the copy open, so its name can go at once.
    with source.binary() as zipped, tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(zipped, copy)
        copy.flush()
        return sqlite3.connect(f"{Path(copy.name).as_uri()}?immutable=1", uri=True)


@contextlib.contextmanager
def open_database(source: InputFile) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(_connect(source)) as database:
            database.text_factory = lambda text: text.decode(errors="backslashreplace")
            yield database
    except sqlite3.Error as error:
        raise BadFile(f"the database cannot be read: {error}; was it cut short?") from error


def table_names(database: sqlite3.Connection) -> list[str]:
    return [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type='table'")]


def column_names(database: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", (table,))]


def cells_of(source: InputFile, label: str, result: sqlite3.Cursor) -> Iterator[Cells]:
    """The first column of the result is each row's number."""
    names = [column[0] for column in result.description[1:]]
    while rows := result.fetchmany(BATCH_ROWS):
        places, *columns = zip(*rows, strict=True)
        yield Cells(source, label, places, dict(zip(names, columns, strict=True)))
