/* Ends the program if a HIP or HSA call fails. Success is 0 in both. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) \
    do { \
        int status_ = (int)(call); \
        if (status_) { \
            fprintf(stderr, "%s:%d: %s gave %d\n", __FILE__, __LINE__, #call, status_); \
            exit(1); \
        } \
    } while (0)
