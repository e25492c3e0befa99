# What a trace says about itself, and the enumerations that domains.yaml uses.
# docs/format.md explains the events. A released name or field never changes.
#
# Types: u8 to u64, i8 to i64, f32, f64, address, string, or an enumeration of any file in this folder.
# schemas/events.yaml describes each key.

enumerations:  # Labels count from 0, so add new ones at the end.
  operation: [dispatch, copy, barrier]
  operation_kind:
    - Other
    - KernelExecution
    - CopyHostToDevice
    - CopyDeviceToHost
    - CopyDeviceToDevice
    - CopyHostToHost
    - FillBuffer
    - Marker
  loss_reason: [write_failed, size_limit, too_late, never_completed, no_memory, too_deep, file_removed]
  loss_unit: [events, calls, kernels, copies, operations, annotations]
  ending: [exit, exec]

streams:
  metrics:
    number: 8
    events:
      metric_name: {name: string}

  strings_association:
    number: 9
    events:
      function_name: {api: string, function_id: u32, name: string}
      process_name: {name: string}

  losses:
    number: 10
    events:
      events_lost:
        reason: loss_reason
        count: u64
        stream: string
        lost_pid: u32
        unit: loss_unit
        items: u64
        at_least: u8
        first_time: u64
        last_time: u64

  lifecycle:
    number: 17
    events:
      run_begin: &identity {parent_pid: u32, start_ticks: u64, pid_namespace: u64, boot_id: string}
      run_end: {status: i32}
      notice: {text: string}
      events_written: {stream: string, count: u64}
      process_begin: *identity
      process_end: {how: ending, status: i32}
      process_died: {dead_pid: u32, signal: u8}
      stream_file: {name: string}
      recording_paused: {}
      recording_resumed: {}

  communicators:
    number: 21
    events:
      communicator_joined: {communicator: u64, member: i32, members: u32}
