/* The driver functions that agree-decode itself calls. */
#include <stddef.h>

int cuInit(unsigned flags) { return 0; }

int cuDeviceGet(int *device, int index) {
    *device = index;
    return 0;
}

int cuDeviceTotalMem_v2(size_t *byte_count, int device) {
    *byte_count = 16UL << 30;
    return 0;
}
