"""Whatever the damage, a repair leaves every true event that babeltrace2 could read."""

import random
import shutil
import subprocess
from collections import Counter

import pytest
from lifecycles import write_ended_run
from small_traces import Command

from ctf_plugin.reading.packets import layout_of, read_packets

ROUNDS = 6  # For each kind of damage and each layout.
STREAMS = ("1_hip_api_0", "1_hip_activity_0")


def babeltrace_prints(trace):
    """Whether it succeeded, and the events that it printed until then."""
    command = ["babeltrace2", trace, "--clock-cycles", "--no-delta"]
    try:
        done = subprocess.run(command, capture_output=True, timeout=60)
    except subprocess.TimeoutExpired:
        return False, Counter()
    return done.returncode == 0, Counter(done.stdout.splitlines())


@pytest.fixture(scope="module", params=["recorded", "rewritten"])
def sound(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sound")
    folder = write_ended_run(directory / "recorded")
    if request.param == "rewritten":
        copy = directory / "rewritten"
        subprocess.run(["babeltrace2", folder, "-o", "ctf", "-w", copy], check=True, capture_output=True)
        folder = next(copy.rglob("metadata")).parent
        # Babeltrace 2.1 repeats a declaration in its copy, which it then refuses to read.
        declarations = dict.fromkeys((folder / "metadata").read_bytes().split(b"\x1e"))
        (folder / "metadata").write_bytes(b"\x1e".join(declarations))
    return folder, babeltrace_prints(folder)[1]


def overwrite(file, offset, data):
    with file.open("r+b") as stream:
        stream.seek(offset)
        stream.write(data)


def flip_a_bit(file, offset, dice):
    overwrite(file, offset, bytes([file.read_bytes()[offset] ^ 1 << dice.randrange(8)]))


def a_bit_in_a_header(file, packet, dice):
    # The last 8 bytes are the pid and the rank: no reader can tell that they are wrong.
    flip_a_bit(file, packet.offset + dice.randrange(layout_of(file.parent).header.size - 8), dice)


def a_bit_in_the_events(file, packet, dice):
    flip_a_bit(file, packet.offset + dice.randrange(layout_of(file.parent).header.size, packet.content), dice)


def noise(file, packet, dice):
    overwrite(file, packet.offset + dice.randrange(packet.content), dice.randbytes(dice.randrange(1, 300)))


def zeros(file, packet, dice):
    overwrite(file, packet.offset + dice.randrange(100, packet.content), bytes(dice.randrange(20, 300)))


def cut(file, packet, dice):
    file.write_bytes(file.read_bytes()[: packet.offset + dice.choice([0, dice.randrange(packet.size)])])


def padding_trimmed(file, packet, dice):
    layout, data = layout_of(file.parent), file.read_bytes()
    header = layout.pack(type(packet)(**vars(packet) | {"size": packet.content}))
    events = data[packet.offset + len(header) : packet.offset + packet.content]
    file.write_bytes(data[: packet.offset] + header + events + data[packet.offset + packet.size :])


def renamed(file, packet, dice):
    file.rename(file.with_name(dice.choice(["stream", f"{file.name}.bak", f"{file.name}-0"])))


@pytest.mark.parametrize(
    "damage", [a_bit_in_a_header, a_bit_in_the_events, noise, zeros, cut, padding_trimmed, renamed]
)
def test_a_repair_never_leaves_less_than_babeltrace_could_read(capsys, tmp_path, sound, damage):
    folder, true_events = sound
    for seed in range(ROUNDS):
        dice = random.Random(f"{damage.__name__} {seed}")
        trace = shutil.copytree(folder, tmp_path / str(seed) / "CTF_trace")
        file = trace / dice.choice(STREAMS)
        damage(file, dice.choice(list(read_packets(file))), dice)
        was_read_to_its_end, before = babeltrace_prints(trace)

        repair = Command(capsys, "check", "--repair", trace)
        is_readable, after = babeltrace_prints(trace)
        assert is_readable and after, f"seed {seed}: {repair.out}"
        assert "Damaged" not in repair.out, f"seed {seed}"
        assert Command(capsys, "report", trace).status == 0, f"seed {seed}"
        # Zeros may have cut short the event before them, and of two events out of order either may be wrong.
        doubtful = damage in (a_bit_in_the_events, noise, zeros) or not was_read_to_its_end
        assert ((before & true_events) - after).total() <= doubtful, f"seed {seed}: {repair.out}"
