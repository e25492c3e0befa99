/* A library that is linked to a copy of RCCL, as a framework's is. */
#include <stddef.h>

int ncclSend(void *from, size_t count, int type, int peer, void *communicator, void *stream);

int send_through_own_copy(void) { return 100 + ncclSend(NULL, 1, 0, 0, NULL, NULL); }
