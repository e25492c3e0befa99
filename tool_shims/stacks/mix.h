/* The hash by which a stack is recognised. */
#pragma once
#include <stdint.h>

static inline uint64_t stacks_mix(uint64_t first, uint64_t second) {
    __uint128_t product = (__uint128_t)(first ^ 0xa0761d6478bd642f) * (second ^ 0xe7037ed1a0b428db);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}
