/* Compiles only if runtime/hsa_table.h lays HSA's structures out as the headers do. */
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa.h>

#include "runtime/hsa_table.h"

#define SAME(ours, our_member, theirs, their_member) \
    _Static_assert(offsetof(struct ours, our_member) == offsetof(theirs, their_member), #our_member)

SAME(hsa_queue, size, hsa_queue_t, size);
SAME(hsa_queue, id, hsa_queue_t, id);
SAME(hsa_queue, write_index, amd_queue_t, write_dispatch_id);
SAME(hsa_queue, read_index, amd_queue_t, read_dispatch_id);
SAME(hsa_packet, workgroup, hsa_kernel_dispatch_packet_t, workgroup_size_x);
SAME(hsa_packet, grid, hsa_kernel_dispatch_packet_t, grid_size_x);
SAME(hsa_packet, scratch_bytes, hsa_kernel_dispatch_packet_t, private_segment_size);
SAME(hsa_packet, lds_bytes, hsa_kernel_dispatch_packet_t, group_segment_size);
SAME(hsa_packet, kernel_object, hsa_kernel_dispatch_packet_t, kernel_object);
SAME(hsa_packet, completion, hsa_kernel_dispatch_packet_t, completion_signal);
SAME(hsa_packet, completion, hsa_barrier_and_packet_t, completion_signal);
SAME(hsa_signal, value, amd_signal_t, value);
SAME(hsa_signal, start_ticks, amd_signal_t, start_ts);
SAME(hsa_signal, end_ticks, amd_signal_t, end_ts);

int main(void) { return sizeof(struct hsa_packet) != sizeof(hsa_kernel_dispatch_packet_t); }
