"""A change to one file rebuilds only what depends on it."""

import pytest

from ctf_plugin.building.objects import compile_objects

FILES = {
    "near.c": '#include "outer.h"\nint near(void) { return VALUE; }\n',
    "far.c": "int far(void) { return 1; }\n",
    "outer.h": '#pragma once\n#  include "inner.h"\n',
    "include/inner.h": '#pragma once\n#include "../outer.h"\nenum { VALUE = 1 };\n',
}


@pytest.mark.parametrize(
    ("changed", "rebuilt"), [("far.c", ["far.o"]), ("outer.h", ["near.o"]), ("include/inner.h", ["near.o"])]
)
def test_only_what_includes_a_changed_file_is_compiled_again(tmp_path, monkeypatch, changed, rebuilt):
    monkeypatch.setenv("CTF_PLUGIN_CACHE", str(tmp_path / "cache"))
    (tmp_path / "include").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    sources = [tmp_path / "near.c", tmp_path / "far.c"]
    before = compile_objects(sources, tmp_path / "include")

    (tmp_path / changed).write_text(FILES[changed] + "/* changed */\n")
    after = compile_objects(sources, tmp_path / "include")

    assert [file.name for file in after if file not in before] == rebuilt
