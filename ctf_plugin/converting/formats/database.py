"""Opens an SQLite file, and hands it to the module that knows its tables."""

import contextlib
import sqlite3
from collections.abc import Iterator

from ctf_plugin.converting.formats import rocpd, rocprof_results
from ctf_plugin.converting.records import Parsed
from ctf_plugin.converting.source import BadFile, Source

MAGIC = "SQLite format 3\0"


def read(source: Source) -> Iterator[Parsed]:
    with source.path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC.encode():
            raise BadFile("it is a compressed database; gunzip it first")
    try:
        uri = f"{source.path.resolve().as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda text: text.decode(errors="backslashreplace")
            tables = [
                name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type='table'")
            ]
            if not rocpd.suffixes(tables) and set(tables).isdisjoint(rocprof_results.TABLES):
                raise BadFile("it is a database, but neither rocprofv3's rocpd nor rocprof's results.db")
            for suffix in rocpd.suffixes(tables):
                yield from rocpd.read(source, database, suffix)
            yield from rocprof_results.read_database(source, database, tables)
    except sqlite3.Error as error:
        raise BadFile(f"the database cannot be read: {error}") from error
