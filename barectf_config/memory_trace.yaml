# The events of a memory trace, in the form of trace.yaml. docs/inside-a-kernel.md explains them.

enumerations:
  access_target: [matrix, elsewhere, out_of_range]
  matrix_layout: [row_major, column_major]

streams:
  memory_accesses:
    number: 11
    events:
      memory_matrix:
        kernel_name: string
        workgroup_x: u32
        workgroup_y: u32
        workgroup_z: u32
        base: address
        rows: u64
        columns: u64
        element_bytes: u32
        leading_dimension: u64
        layout: matrix_layout
      memory_access:
        hit: u64
        instruction_offset: i64
        wave: u32
        lane: u32
        address: address
        bytes: u32
        target: access_target
        row: i64
        column: i64
