"""The one definition of a failed call."""

import errno

import numpy as np

from ctf_plugin.format.schema import span_streams
from ctf_plugin.reading.folders import DOMAINS
from ctf_plugin.reading.legend import Legend
from ctf_plugin.reading.tables import ABSENT, Table

# Results that are answers, by domain.
_ANSWERS = {
    "hip_api": (600, 704),  # hipErrorNotReady, hipErrorPeerAccessAlreadyEnabled
    "hsa_api": (1,),  # HSA_STATUS_INFO_BREAK
    "rccl_api": (7,),  # ncclInProgress
}
_HIP_UNKNOWN = -1
# These return the error of an earlier call.
_MESSENGERS = ("hipGetLastError", "hipPeekAtLastError", "hipExtGetLastError")
# hipErrorOutOfMemory and HSA_STATUS_ERROR_OUT_OF_RESOURCES. The latter means more than memory.
_HIP_OUT_OF_MEMORY, _HSA_OUT_OF_RESOURCES = 2, 0x1008


def failed_calls(calls: Table, legend: Legend) -> Table:
    calls = calls.where((calls["result"] != 0) & (calls["result"] != ABSENT))
    if not len(calls):
        return calls
    messengers = [name for name in np.unique(calls["name"]).tolist() if legend.names[name] in _MESSENGERS]
    failed = ~np.isin(calls["name"], messengers)
    for domain, answers in _ANSWERS.items():
        failed &= (calls["domain"] != DOMAINS.index(domain)) | ~np.isin(calls["result"], answers)
    return calls.where(failed)


def has_failed(domain: str, function: str, result: int | None) -> bool:
    """The same for one call."""
    is_status = result is not None and (domain, result) != ("hip_api", _HIP_UNKNOWN)
    return is_status and result not in (0, *_ANSWERS.get(domain, ())) and function not in _MESSENGERS


def result_name(domain: str, result: int, label: str) -> str:
    return errno.errorcode.get(-result, "") if span_streams()[domain].result_is_errno else label


def is_out_of_memory(domain: str, function: str, result: int) -> bool:
    if span_streams()[domain].result_is_errno:
        return result == -errno.ENOMEM
    if domain == "hsa_api":
        return result == _HSA_OUT_OF_RESOURCES and "allocate" in function
    return (domain, result) == ("hip_api", _HIP_OUT_OF_MEMORY)
