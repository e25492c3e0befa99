"""What a trace says of itself: who ran and how they ended, when recording paused, and what is missing.

It comes from the small streams alone, so it costs the same for any length of trace, and damage elsewhere
does not stop it. Times are nanoseconds since the Unix epoch.
"""

from ctf_plugin.reading.account.ledger import OWN_STREAMS, Account, FolderAccount, Shortfall, read_account
from ctf_plugin.reading.account.lives import Life, Pause, State
from ctf_plugin.reading.account.losses import Loss
from ctf_plugin.reading.account.sentences import sentences

__all__ = [
    "OWN_STREAMS",
    "Account",
    "FolderAccount",
    "Life",
    "Loss",
    "Pause",
    "Shortfall",
    "State",
    "read_account",
    "sentences",
]
