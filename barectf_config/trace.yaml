# The events of a trace, apart from API calls, which come from ROCm's headers.
# docs/format.md explains them. A released name or field never changes.
#
# Types: u8 to u64, i8 to i64, f32, f64, address, string, or an enumeration below.
# Every other *trace.yaml in this folder adds enumerations and streams in the same way.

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
  # `calls` holds the patterns of a function's two event names. Trace Compass fixes HIP's and HSA's.
  hip_api:
    calls: ["%sBegin", "%sEnd"]
    context: &call_context {thread_id: u32, correlation_id: u64}
  hsa_api:
    calls: ["%s_begin", "%s_end"]
    context: *call_context
  kfd_api:
    calls: ["%s_begin", "%s_end"]
    context: *call_context

  hip_activity:
    context: {agent_id: u32, queue_id: u32, correlation_id: u64}
    events:
      hip_op_begin: {op_id: u64, op: operation, kind: operation_kind, bytes: u64, kernel_name: string}
      hip_op_end: {op_id: u64}

  hsa_activity:
    context: {correlation_id: u64}
    events:
      hsa_op_begin: {op_id: u64, kind: operation_kind, bytes: u64, src_agent_id: i32, dst_agent_id: i32}
      hsa_op_end: {op_id: u64}

  kernel_events:
    context: {agent_id: u32, queue_id: u32}
    events:
      kernel_event_begin:
        dispatch_id: u64
        correlation_id: u64
        queue_index: u64
        thread_id: u32
        grid_x: u32
        grid_y: u32
        grid_z: u32
        workgroup_x: u16
        workgroup_y: u16
        workgroup_z: u16
        lds_bytes: u32
        scratch_bytes: u32
        vgpr_count: u16
        sgpr_count: u16
        kernel_object: address
        submit_time: u64
        kernel_name: string
      kernel_event_end: {dispatch_id: u64}

  counters:
    context: {agent_id: u32, queue_id: u32}
    events:
      counter: {dispatch_id: u64, name: string, value: u64}
      counter_float: {dispatch_id: u64, name: string, value: f64}

  roctx:
    context: {thread_id: u32}
    events:
      roctx_mark: {message: string}
      roctx_push: {message: string}
      roctx_pop: {}
      roctx_start: {range_id: u64, message: string}
      roctx_stop: {range_id: u64}

  metrics:
    events:
      metric_name: {name: string}

  strings_association:
    events:
      function_name: {api: string, function_id: u32, name: string}
      process_name: {name: string}

  losses:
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
