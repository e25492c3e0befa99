"""The C library must match a translated regex against the same names as Python matches the original."""

import ctypes
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctf_plugin.messages import UserError
from ctf_plugin.recording.patterns import any_of, to_posix

LIBC = ctypes.CDLL(None)
EXTENDED = 1
LETTERS = "ab1_ <>()[]*.,^-\\|{}$+?"
NAMES = st.text(LETTERS, min_size=1, max_size=6)
ATOMS = [
    *map(re.escape, LETTERS),
    *(".", "<", r"\<", r"\x61", r"\d", r"\D", r"\w", r"\W", r"\s", r"\S", "(a|b)", "(?:ab|1)"),
    *("[a-b]", r"[^\d]", r"[\w<]", r"[\]a]", r"[a\-1]", r"[\^\\]", "[a-]", r"[\[.]", "[^a^]"),
]
PIECES = st.builds(
    str.__add__, st.sampled_from(ATOMS), st.sampled_from(["", "", "*", "+?", "?", "??", "{1,2}"])
)


def libc_finds(pattern, name):
    compiled = ctypes.create_string_buffer(256)
    assert LIBC.regcomp(compiled, pattern.encode(), EXTENDED) == 0, pattern
    found = LIBC.regexec(compiled, name.encode(), 0, None, 0) == 0
    LIBC.regfree(compiled)
    return found


@given(
    st.sampled_from(["", "^", r"\b"]), st.lists(PIECES, min_size=1, max_size=3), st.sampled_from(["", "$"])
)
def test_a_translated_regex_matches_the_same_names(start, pieces, end):
    pattern = start + "".join(pieces) + end
    for name in (*LETTERS, *(first + second for first in "a1<[" for second in "b_ ]"), "ab1", "aab"):
        assert libc_finds(to_posix(pattern), name) == bool(re.search(pattern, name)), (pattern, name)


@given(st.lists(NAMES, min_size=1, max_size=3), NAMES)
def test_substrings_stay_text(substrings, name):
    for text in name, f"x{substrings[0]}y":
        assert libc_finds(any_of(substrings), text) == any(part in text for part in substrings)


@pytest.mark.parametrize("pattern", ["(", "*a", "[a", "a{2,1}", "(?!a)", "(?i)a", r"(a)\1", r"[\W]", "\0"])
def test_a_regex_that_is_bad_or_beyond_posix_is_refused_by_name(pattern):
    with pytest.raises(UserError, match=re.escape(f"bad regex `{pattern}`")):
        to_posix(pattern)
