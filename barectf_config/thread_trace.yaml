# The events of a thread trace, in the form of trace.yaml. docs/format.md explains them.
#
# Durations are shader cycles. `cycle` is a time as the decoder gave it, on the count of its shader engine.

enumerations:  # The first two keep the numbers of AMD's trace_decoder_types.h.
  wave_state: [empty, idle, exec, wait, stall]
  instruction_category:
    [NONE, SMEM, SALU, VMEM, FLAT, LDS, VALU, JUMP, NEXT, IMMED, CONTEXT, MESSAGE, BVH]
  decoder_notice: [unknown, data_lost, stitch_incomplete, wave_incomplete, buffer_full]

streams:
  # All of these come before the first wave, so a report need read no further.
  att_summary:
    number: 12
    events:
      att_dispatch: {kernel_name: string, gpu_generation: u16, wave_count: u64}
      att_notice: {shader_engine: u8, notice: decoder_notice}
      att_code:
        code_object_id: u64
        pc: address
        hits: u64
        latency: u64
        stall: u64
        idle: u64
        instruction: string
        source: string
      att_category_total: {category: instruction_category, hits: u64, latency: u64, stall: u64}
      att_state_total: {state: wave_state, duration: u64}

  # Every wave of the traced shader engines.
  att_occupancy:
    number: 13
    context: {shader_engine: u8, cu: u8, simd: u8, slot: u8}
    events:
      att_occupancy_begin: {cycle: i64, kernel_name: string}
      att_occupancy_end: {cycle: i64}

  # The waves of the target compute unit. A state lasts until the wave's next state or its end.
  att_waves:
    number: 14
    context: {shader_engine: u8, cu: u8, simd: u8, slot: u8, wave_id: u32}
    events:
      att_wave_begin: {cycle: i64, duration: u64, instruction_count: u64, context_switches: u8}
      att_wave_state: {cycle: i64, duration: i32, state: wave_state}
      att_instruction:
        cycle: i64
        duration: i32
        stall: u32
        category: instruction_category
        code_object_id: u64
        pc: address
      att_wave_end: {cycle: i64}

  att_samples:
    number: 15
    context: {shader_engine: u8}
    events:
      att_perf_event: {cycle: i64, cu: u8, bank: u8, events0: u16, events1: u16, events2: u16, events3: u16}
      att_realtime: {cycle: i64, realtime: u64}
      att_shader_data: {cycle: i64, cu: u8, simd: u8, slot: u8, flags: u8, value: u64}
      att_other_simd: {cycle: i64, cu: u8, duration: u16, category: instruction_category}
