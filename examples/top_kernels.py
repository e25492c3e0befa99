"""The kernels that took the most GPU time, with pandas. Usage: top_kernels.py DIR"""

import sys

import pandas

import ctf_plugin
from ctf_plugin.reading import Kernel

kernels = pandas.DataFrame(ctf_plugin.open(sys.argv[1]).table(Kernel))
by_name = kernels.groupby("name").duration.agg(["count", "sum", "median"])
print(by_name.nlargest(10, "sum"))
