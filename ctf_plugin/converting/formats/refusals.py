"""What people try that we can name but do not convert. Each reason says what to do instead."""

from ctf_plugin.converting.parsing.input_file import BadFile
from ctf_plugin.converting.parsing.inputs import Candidate, Inputs

# By how a file starts. A byte that is not UTF-8 is spelt out there.
_REASONS = {
    (r"\xff\xfe", r"\xfe\xff"): "it is UTF-16 text; save it as UTF-8",
    ("PK\3\4",): "it is a workbook or a zip archive; save it as CSV, or unpack it",
}


def claim(candidate: Candidate, inputs: Inputs) -> bool:
    if (candidate.path / "metadata").is_file():
        raise BadFile("it is a CTF trace already")
    for starts, reason in _REASONS.items():
        if candidate.text.startswith(starts):
            raise BadFile(reason)
    return False


def why_unclaimed(candidate: Candidate) -> str:
    if candidate.is_database:
        return "it is a database, but neither rocprofv3's rocpd nor rocprof's results.db"
    return "it is not a trace of rocprofv3 or rocprof" if candidate.text.strip() else "it is empty"
