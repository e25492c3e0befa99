/* The HIP front end. docs/rocm-versions.md describes what it does about each release. */
#pragma once

/* Hooks the HSA functions through which HIP submits its work and learns of its end. HIP may be loaded later. */
void hip_attach_to_hsa(void);

/* Does nothing if HIP is not loaded, or is attached already. */
void hip_attach(void);
