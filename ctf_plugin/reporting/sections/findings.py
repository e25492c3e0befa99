"""The report's answer: what costs the most time, by the rules of findings/."""

import math
import textwrap
from collections.abc import Iterator

from ctf_plugin.reporting.findings import RULES
from ctf_plugin.reporting.findings.finding import FEWEST_REPEATS, chosen_length
from ctf_plugin.reporting.section import Json, Section, Summary
from ctf_plugin.text import duration, line_width, share

_MOST_FINDINGS = 5
_LONG_START = 0.2  # Of the run.
_SHORTEST_START = 10**7  # Nanoseconds.
_HEADING = "Findings, by the time that they cost and its share of "


class TopFindings(Section):
    is_essential = True
    concludes = True

    @classmethod
    def describe(cls, summary: Summary) -> Json:
        found = {rule: finding for rule, find in RULES.items() if (finding := find(summary))}
        length = chosen_length(summary)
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
            is_limited = summary.selection["from_ns"] is not None or summary.selection["to_ns"] is not None
            heading = _HEADING + ("the chosen time" if is_limited else "the whole run")
            yield (heading if findings else "No findings: nothing that we look for costs much.")
        for number, of in enumerate(findings, 1):
            yield from _wrapped(
                f"{duration(of['cost_ns'])} ({share(of['share'])}): {of['text']}", f"  {number}. "
            )
            yield from _wrapped(of["evidence"])
            if of["source"]:
                yield f"     At {of['source']}"
            yield from _wrapped("Try: " + of["advice"][0].lower() + of["advice"][1:])
        if findings:
            yield from _about_the_start(summary.report)


def _about_the_start(report: Json) -> list[str]:
    """Findings are of the whole run, and in a short one most come from loading the model."""
    steps, selection = report["steps"], report["selection"]
    if steps["count"] < FEWEST_REPEATS or selection["from_ns"] is not None or len(report["runs"]) > 1:
        return []
    start = steps["at_ns"] + steps["warm_up"]["duration_ns"]
    if start < max(_LONG_START * report["duration_ns"], _SHORTEST_START):
        return []
    flag = f"--from {math.ceil(start / 1000) / 1000}ms"
    return [f"  These include the {duration(start)} before the steps settle. To leave that out, add {flag}."]


def _wrapped(text: str, opening: str = " " * 5) -> list[str]:
    indent = " " * len(opening)
    return textwrap.wrap(text, max(line_width(), 60), initial_indent=opening, subsequent_indent=indent)
