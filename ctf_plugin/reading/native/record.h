// The tables of the model, and their columns. tables.py learns them from here, and says what they mean.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The types of columns. An optional number is ABSENT where it is unknown.
typedef uint16_t column_u16;
typedef uint32_t column_u32;
typedef uint64_t column_u64;
typedef int32_t column_i32;
typedef int64_t column_i64;
typedef int64_t column_optional;
typedef double column_f64;
typedef bool column_flag;
typedef int64_t column_time;
typedef int64_t column_optional_time;
typedef int32_t column_text; // A number in the table of names, in which 0 is "".
typedef int32_t column_path; // See paths.h.
typedef int32_t column_process;
typedef uint8_t column_domain;
typedef uint8_t column_timing;
typedef uint8_t column_activity;
typedef uint8_t column_effect;

#define ABSENT INT64_MIN

// Timing of tables.py.
enum timing { SOUND, UNFINISHED, REVERSED, OUTSIDE_RUN };

// Activity of tables.py.
enum activity { COMPUTE, COMMUNICATION, COPYING, ACTIVITY_COUNT };

// clang-format off
#define PERIOD_COLUMNS(C) C(process, process) C(begin, time) C(end, time) C(ranges, path)
#define SPAN_COLUMNS(C) PERIOD_COLUMNS(C) C(order, i32) C(domain, domain) C(name, text) C(timing, timing)
#define LAUNCH_COLUMNS(C) \
    C(thread_id, u32) C(stack_id, u32) C(launch_time, optional_time) C(launch_return, optional_time) \
    C(last_wait, optional_time)
#define WORK_COLUMNS(C) \
    SPAN_COLUMNS(C) LAUNCH_COLUMNS(C) C(correlation_id, u64) C(call_id, i64) C(other_ranges, path) \
    C(agent_id, i64) C(queue_id, u32) C(stream_id, optional) C(internal, flag) C(activity, activity) \
    C(operators, path)

// Fields of kernel_event_begin that a kernel takes over as they are.
#define KERNEL_SHAPE(C) \
    C(grid_x, u32) C(grid_y, u32) C(grid_z, u32) C(workgroup_x, u16) C(workgroup_y, u16) C(workgroup_z, u16) \
    C(lds_bytes, u32) C(scratch_bytes, u32) C(vgpr_count, u16) C(sgpr_count, u16)
// The same, of collective_begin.
#define COLLECTIVE_NUMBERS(C) \
    C(collective_id, u64) C(communicator, u64) C(sequence, u64) C(count, u64) C(gpu_stream, u64) C(member, i32) \
    C(members, u32) C(history, u32) C(peer, i32)
#define COLLECTIVE_DETAILS(C) \
    COLLECTIVE_NUMBERS(C) C(kernel_begin, optional_time) C(kernel_end, optional_time) C(data_type, text) \
    C(reduction, text) C(shared_by, u32)
#define OPERATOR_DETAILS(C) C(shapes, text) C(is_operator, flag)
#define RESULT_COLUMNS(C) C(effect, effect) C(waits, flag) C(depth, i32) C(kernel_name, text) C(result, optional) C(result_name, text)
#define VALUE_COLUMNS(C) C(is_real, flag) C(integer_value, u64) C(real_value, f64)
#define IDENTITY_COLUMNS(C) C(folder, i32) C(pid, u32) C(rank, i32)

#define CALL_COLUMNS(C) \
    SPAN_COLUMNS(C) C(thread_id, u32) C(stack_id, u32) C(correlation_id, u64) C(call_id, i64) \
    C(internal, flag) RESULT_COLUMNS(C) C(operators, path)
#define KERNEL_COLUMNS(C) WORK_COLUMNS(C) C(dispatch_id, u64) KERNEL_SHAPE(C) C(collective, text)
#define COPY_COLUMNS(C) WORK_COLUMNS(C) C(bytes, u64) C(is_pageable, flag)
#define MARK_COLUMNS(C) SPAN_COLUMNS(C) C(thread_id, u32)
#define RANGE_COLUMNS(C) MARK_COLUMNS(C) C(is_started, flag) C(range_id, u64) C(operators, path) OPERATOR_DETAILS(C)
#define COLLECTIVE_COLUMNS(C) \
    MARK_COLUMNS(C) C(agent_id, i64) C(bytes, u64) C(result, optional) COLLECTIVE_DETAILS(C)
#define COUNTER_COLUMNS(C) \
    SPAN_COLUMNS(C) C(agent_id, i64) C(queue_id, u32) C(dispatch_id, u64) C(kernel_name, text) VALUE_COLUMNS(C)
#define MEMORY_OP_COLUMNS(C) SPAN_COLUMNS(C) C(correlation_id, u64) C(agent_id, i64) C(bytes, u64) C(address, u64)
#define HOLDING_COLUMNS(C) C(memory_kind, text) C(is_pinned, flag) C(change, i32) C(held_bytes, u64)
#define MEMORY_CHANGE_COLUMNS(C) \
    PERIOD_COLUMNS(C) C(domain, domain) C(name, text) C(stack_id, u32) C(address, u64) C(bytes, u64) \
    C(result, optional) HOLDING_COLUMNS(C)
#define BUSY_COLUMNS(C) PERIOD_COLUMNS(C) C(agent_id, i64) C(activity, activity)
#define HOST_TASK_COLUMNS(C) C(allocating, i64) C(loading, i64) C(inspecting, i64) C(staging, i64)
#define GAP_COLUMNS(C) \
    PERIOD_COLUMNS(C) C(agent_id, i64) C(name, text) LAUNCH_COLUMNS(C) C(earlier_ranges, path) C(waits, flag) \
    HOST_TASK_COLUMNS(C)
#define PROCESS_COLUMNS(C) C(process, process) C(name, text) C(end, time) IDENTITY_COLUMNS(C)

#define TABLES(T) \
    T(CALLS, calls, CALL_COLUMNS) \
    T(KERNELS, kernels, KERNEL_COLUMNS) \
    T(COPIES, copies, COPY_COLUMNS) \
    T(BARRIERS, barriers, WORK_COLUMNS) \
    T(RANGES, ranges, RANGE_COLUMNS) \
    T(MARKS, marks, MARK_COLUMNS) \
    T(COUNTERS, counters, COUNTER_COLUMNS) \
    T(MEMORY_OPS, memory_ops, MEMORY_OP_COLUMNS) \
    T(COLLECTIVES, collectives, COLLECTIVE_COLUMNS) \
    T(MEMORY_CHANGES, memory_changes, MEMORY_CHANGE_COLUMNS) \
    T(BUSY, busy, BUSY_COLUMNS) \
    T(GAPS, gaps, GAP_COLUMNS) \
    T(STRAY_ENDS, stray_ends, SPAN_COLUMNS) \
    T(LONE_LAUNCHES, lone_launches, MARK_COLUMNS) \
    T(PROCESSES, processes, PROCESS_COLUMNS) \
    T(NEW_PROCESSES, new_processes, PROCESS_COLUMNS)

// Every column, once.
#define RECORD_FIELDS(C) \
    HOLDING_COLUMNS(C) \
    KERNEL_COLUMNS(C) RESULT_COLUMNS(C) VALUE_COLUMNS(C) IDENTITY_COLUMNS(C) C(bytes, u64) C(address, u64) \
    C(is_started, flag) C(range_id, u64) C(earlier_ranges, path) C(is_pageable, flag) HOST_TASK_COLUMNS(C) \
    OPERATOR_DETAILS(C) COLLECTIVE_DETAILS(C)

enum table {
#define DECLARE(NAME, name, COLUMNS) NAME,
    TABLES(DECLARE)
#undef DECLARE
    TABLE_COUNT
};

// A row of any table, while it is put together.
struct record {
    enum table table;
#define DECLARE(name, type) column_##type name;
    RECORD_FIELDS(DECLARE)
#undef DECLARE
};
// clang-format on
