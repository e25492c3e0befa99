"""Record and read CTF traces of AMD ROCm programs."""

from __future__ import annotations

from ctf_plugin.version import FORMAT_VERSION, __version__

# The launcher imports this package before every run, so it imports nothing more, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from collections.abc import Iterable

    from ctf_plugin.reading import Trace

__all__ = ["FORMAT_VERSION", "__version__", "open"]


def open(
    directory: str | os.PathLike[str],
    *,
    domains: Iterable[str] | None = None,
    ranks: Iterable[int] | None = None,
    since: int | None = None,
    until: int | None = None,
    arguments: bool = False,
) -> Trace:
    """Open every trace at or below `directory` as one timeline. Iterate over the result for its spans.

    `domains` are stream names, such as "hip_api". `since` and `until` are nanoseconds since the epoch, like
    a span's times and `Trace.start`; spans that overlap that window are kept whole. With `arguments`, each
    call has its arguments as a dict.
    """
    from ctf_plugin.reading import Trace

    return Trace(directory, domains=domains, ranks=ranks, since=since, until=until, arguments=arguments)
