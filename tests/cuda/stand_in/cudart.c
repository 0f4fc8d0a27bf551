/* Stand-in CUDA runtime: "device" memory is host memory, kernels do nothing, downloads are 0. */
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "stand_in.h"

/* ---- Counters, in the order of COUNTER_NAMES in counters.py ---- */

enum {
    LAUNCHES, LIBRARY_CALLS, GRAPH_LAUNCHES,
    H2D, H2D_BYTES, D2H, D2H_BYTES, D2D, D2D_BYTES,
    SYNCS, STREAMS, COUNTERS
};

_Atomic int64_t stand_in_counters[COUNTERS];

static cudaError_t increment(int counter) {
    stand_in_counters[counter]++;
    return cudaSuccess;
}

void stand_in_library_call(void) { increment(LIBRARY_CALLS); }

void *stand_in_handle(void) { return calloc(1, 64); }

/* ---- One device, described roughly as an H100 ---- */

static const struct cudaDeviceProp DEVICE = {
    .name = "stand-in (not a GPU)",
    .major = 9,
    .minor = 0,
    .warpSize = 32,
    .multiProcessorCount = 132,
    .maxThreadsPerBlock = 1024,
    .maxThreadsPerMultiProcessor = 2048,
    .maxThreadsDim = {1024, 1024, 64},
    .maxGridSize = {INT32_MAX, 65535, 65535},
    .sharedMemPerBlock = 49152,
    .sharedMemPerBlockOptin = 232448,
    .totalGlobalMem = 80UL << 30,
    .cooperativeLaunch = 1,
};

static cudaError_t write_result(int *out, int value) {
    *out = value;
    return cudaSuccess;
}

/* CUDA_STAND_IN_DELAY_US widens the window for races between threads, as preemption would. */
cudaError_t cudaSetDevice(int device) {
    const char *delay = getenv("CUDA_STAND_IN_DELAY_US");
    if (delay) usleep(atoi(delay));
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *n) { return write_result(n, 1); }
cudaError_t cudaGetDevice(int *device) { return write_result(device, 0); }
cudaError_t cudaDriverGetVersion(int *version) { return write_result(version, 13000); }
cudaError_t cudaRuntimeGetVersion(int *version) { return write_result(version, 13000); }
const char *cudaGetErrorName(cudaError_t error) { return "stand-in"; }

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    *properties = DEVICE;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:  return write_result(value, DEVICE.major);
    case cudaDevAttrComputeCapabilityMinor:  return write_result(value, DEVICE.minor);
    case cudaDevAttrMultiProcessorCount:     return write_result(value, DEVICE.multiProcessorCount);
    case cudaDevAttrWarpSize:                return write_result(value, DEVICE.warpSize);
    case cudaDevAttrMaxGridDimX:             return write_result(value, DEVICE.maxGridSize[0]);
    case cudaDevAttrMaxSharedMemoryPerBlock: return write_result(value, DEVICE.sharedMemPerBlock);
    default:                                 return write_result(value, 1024);
    }
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
    *available = *total = DEVICE.totalGlobalMem;
    return cudaSuccess;
}

/* ---- Memory: blocks are listed so that a pointer can be told to be on the device ---- */

enum { ALIGNMENT = 256 };

static struct block {
    struct block *next;
    uintptr_t start;
    size_t size;
    int on_device;
} *blocks;
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;

static cudaError_t allocate(void **pointer, size_t size, int on_device) {
    struct block *block = calloc(1, sizeof *block + ALIGNMENT + size);
    if (!block)
        return cudaErrorMemoryAllocation;
    block->start = ((uintptr_t)(block + 1) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    block->size = size;
    block->on_device = on_device;
    *pointer = (void *)block->start;
    pthread_mutex_lock(&blocks_lock);
    block->next = blocks;
    blocks = block;
    pthread_mutex_unlock(&blocks_lock);
    return cudaSuccess;
}

static cudaError_t release(void *pointer) {
    pthread_mutex_lock(&blocks_lock);
    struct block **link = &blocks;
    while (*link && (*link)->start != (uintptr_t)pointer)
        link = &(*link)->next;
    struct block *block = *link;
    if (block)
        *link = block->next;
    pthread_mutex_unlock(&blocks_lock);
    free(block);
    return cudaSuccess;
}

static int is_on_device(const void *pointer) {
    pthread_mutex_lock(&blocks_lock);
    struct block *block = blocks;
    while (block && (uintptr_t)pointer - block->start >= block->size)
        block = block->next;
    int on_device = block && block->on_device;
    pthread_mutex_unlock(&blocks_lock);
    return on_device;
}

cudaError_t cudaMalloc(void **p, size_t size) { return allocate(p, size, 1); }
cudaError_t cudaMallocHost(void **p, size_t size) { return allocate(p, size, 0); }
cudaError_t cudaHostAlloc(void **p, size_t size, unsigned flags) { return allocate(p, size, 0); }
cudaError_t cudaFree(void *p) { return release(p); }
cudaError_t cudaFreeHost(void *p) { return release(p); }
cudaError_t cudaFreeAsync(void *p, cudaStream_t stream) { return release(p); }

cudaError_t cudaMallocFromPoolAsync(void **p, size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream) {
    return allocate(p, size, 1);
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *p) {
    memset(attributes, 0, sizeof *attributes);
    attributes->type = is_on_device(p) ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
    return cudaSuccess;
}

cudaError_t cudaMemset(void *p, int value, size_t size) {
    memset(p, value, size);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *p, int value, size_t size, cudaStream_t stream) {
    return cudaMemset(p, value, size);
}

/* ---- Copies ---- */

static cudaError_t count_copy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind) {
    int to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    int from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    if (kind == cudaMemcpyDefault) {
        to_device = is_on_device(to);
        from_device = is_on_device(from);
    }
    if (!to_device && !from_device)
        return cudaSuccess;
    int counter = !from_device ? H2D : !to_device ? D2H : D2D;
    stand_in_counters[counter + 1] += size; /* Each count is followed by its bytes. */
    return increment(counter);
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind) {
    /* No kernel has written the source, so a download would return arbitrary bytes. */
    if (is_on_device(from) && !is_on_device(to))
        memset(to, 0, size);
    else
        memmove(to, from, size);
    return count_copy(to, from, size, kind);
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return cudaMemcpy(to, from, size, kind);
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t width, size_t height, enum cudaMemcpyKind kind,
                              cudaStream_t stream) {
    for (size_t row = 0; row < height; row++)
        memmove((char *)to + row * to_pitch, (const char *)from + row * from_pitch, width);
    return count_copy(to, from, width * height, kind);
}

/* ---- Kernels ---- */

void **__cudaRegisterFatBinary(void *binary) { return stand_in_handle(); }

cudaError_t __cudaGetKernel(const void **kernel, const void *function) {
    *kernel = function;
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void *kernel) { return increment(LAUNCHES); }

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **args,
                             size_t shared, cudaStream_t stream) {
    return increment(LAUNCHES);
}

cudaError_t cudaLaunchCooperativeKernel(const void *kernel, dim3 grid, dim3 block, void **args,
                                        size_t shared, cudaStream_t stream) {
    return increment(LAUNCHES);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *kernel, void **args) {
    return increment(LAUNCHES);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) {
    function(data);
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel) {
    memset(attributes, 0, sizeof *attributes);
    attributes->ptxVersion = attributes->binaryVersion = 10 * DEVICE.major + DEVICE.minor;
    attributes->maxThreadsPerBlock = DEVICE.maxThreadsPerBlock;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int *n, const void *kernel, int block_size, size_t shared, unsigned flags) {
    return write_result(n, 2);
}

/* ---- Streams and events ---- */

cudaError_t cudaStreamCreate(cudaStream_t *stream) {
    *stream = stand_in_handle();
    return increment(STREAMS);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    return cudaStreamCreate(stream);
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    *event = stand_in_handle();
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    return cudaEventCreate(event);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return increment(SYNCS); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return increment(SYNCS); }
cudaError_t cudaDeviceSynchronize(void) { return increment(SYNCS); }

/* ---- CUDA graphs: nothing is recorded, so a replay is only counted ---- */

static _Thread_local enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    capture = cudaStreamCaptureStatusActive;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    capture = cudaStreamCaptureStatusNone;
    *graph = stand_in_handle();
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    *status = capture;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *replay, cudaGraph_t graph,
                                 unsigned long long flags) {
    *replay = stand_in_handle();
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t replay, cudaStream_t stream) {
    return increment(GRAPH_LAUNCHES);
}
