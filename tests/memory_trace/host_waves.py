"""A gdb script that stands in for rocGDB's registers, with variables set from tile_walk.c's `wave`."""

import gdb


class SetRegisters(gdb.Breakpoint):
    def stop(self):
        wave = gdb.parse_and_eval("wave")
        gdb.set_convenience_variable("_dispatch_pos", wave["position"].string())
        for name in ("s8", "s9", "s10", "s11", "s12", "v2", "exec"):
            gdb.set_convenience_variable(name, wave[name])
        return False


SetRegisters("*tile_kernel", internal=True)
