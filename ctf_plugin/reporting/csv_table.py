"""One table in the columns of rocprofv3's statistics files. rocprof v1's are the first five."""

import csv
from typing import TextIO

from ctf_plugin.reporting.tally import StatisticsByName
from ctf_plugin.text import as_cell

_COLUMNS = ("Name", "Calls", "TotalDurationNs", "AverageNs", "Percentage", "MinNs", "MaxNs", "StdDev")


def write_csv(table: StatisticsByName, stream: TextIO) -> None:
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(_COLUMNS)
    whole = sum(of.total for of in table.values())
    for name, of in table.items():
        mean, deviation = round(of.mean, 6), round(of.deviation, 6)
        percentage = round(100 * of.total / whole, 6) if whole else 0.0
        least, most = (of.least, of.most) if of.count else (0, 0)
        writer.writerow((as_cell(name), of.calls, of.total, mean, percentage, least, most, deviation))
