"""The report's answer: what costs the most time, by the rules of findings/."""

import textwrap
from collections.abc import Iterator

from ctf_plugin.reporting.findings import RULES
from ctf_plugin.reporting.section import Json, Section, Summary
from ctf_plugin.text import duration, line_width, share

_MOST_FINDINGS = 5
_HEADING = "Findings, by the time that they cost and its share of the whole run"


class TopFindings(Section):
    is_essential = True
    concludes = True

    @classmethod
    def describe(cls, summary: Summary) -> Json:
        found = {rule: finding for rule, find in RULES.items() if (finding := find(summary))}
        length = sum(run["duration_ns"] for run in summary.report["runs"])
        return {
            "findings": [
                {
                    "rule": rule,
                    "text": of.text,
                    "cost_ns": of.cost,
                    "share": of.cost / max(length, of.cost),
                    "evidence": of.evidence,
                    "source": of.source,
                    "advice": of.advice,
                }
                for rule, of in sorted(found.items(), key=lambda item: -item[1].cost)[:_MOST_FINDINGS]
            ]
        }

    @classmethod
    def render(cls, summary: Summary, top: int) -> Iterator[str]:
        findings = summary.report["findings"]
        if findings or summary.report["breakdown"]:
            yield ""
            yield (_HEADING if findings else "No findings: nothing that we look for costs much.")
        for number, of in enumerate(findings, 1):
            yield from _wrapped(
                f"{duration(of['cost_ns'])} ({share(of['share'])}): {of['text']}", f"  {number}. "
            )
            yield from _wrapped(of["evidence"])
            if of["source"]:
                yield f"     At {of['source']}"
            yield from _wrapped("Try: " + of["advice"][0].lower() + of["advice"][1:])


def _wrapped(text: str, opening: str = " " * 5) -> list[str]:
    indent = " " * len(opening)
    return textwrap.wrap(text, max(line_width(), 60), initial_indent=opening, subsequent_indent=indent)
