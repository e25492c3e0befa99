/* linux/kfd_ioctl.h includes this header only for its integer types, and many systems lack it. */
#include <linux/types.h>
