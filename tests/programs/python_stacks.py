"""Waits for the GPU from many kinds of frame, and prints the stack that Python itself gives for each."""

import asyncio
import ctypes
import json
import os
import sys
import threading

work = ctypes.CDLL(sys.argv[1])


def tell():
    frame, stack = sys._getframe(1), []
    while frame:
        code = frame.f_code
        stack.append([code.co_filename, frame.f_lineno, getattr(code, "co_qualname", code.co_name)])
        frame = frame.f_back
    print(json.dumps(stack), flush=True)
    return work.synchronize


def wait(*_):
    return tell()()


class Holder:
    def __init__(self):
        wait()

    def __del__(self):
        wait()


def generate():
    yield wait()
    yield [wait() for _ in range(2)]


async def run_later():
    await asyncio.sleep(0)
    wait()


def recurse(depth):
    return recurse(depth - 1) if depth else wait()


for _ in range(20):  # Often enough for the interpreter to specialise.
    Holder()
    list(generate())
    sorted([1], key=wait)
    ctypes.CFUNCTYPE(None)(lambda: wait() and None)()
asyncio.run(run_later())
recurse(100)
thread = threading.Thread(target=wait)
thread.start()
thread.join()

# Each of these takes the address of the one before.
for number in range(200):
    exec(compile("\n" * (number * 37 % 500) + "wait()", f"<made {number % 7}>", "exec"))
for name in "café", "你好", "\N{ROCKET}":
    exec(compile("wait()", name, "exec"))
wait(
    1,
    wait(),
)
os._exit(0)
