/* The cuDNN functions whose results onnxruntime reads. Needs no cuDNN headers. */
#include <stddef.h>

enum { PLACEHOLDER_BYTES = 256 };

size_t cudnnGetVersion(void) { return 91900; }

/* Every tensor claims to hold one element, so little is copied into an RNN's weight space. */
int cudnnGetTensorNdDescriptor(void *tensor, int max_rank, int *type, int *rank, int *dims,
                               int *strides) {
    *type = 0;
    *rank = 3;
    for (int i = 0; i < 3 && i < max_rank; i++)
        dims[i] = strides[i] = 1;
    return 0;
}

int cudnnGetRNNWeightParams(void *handle, void *rnn, int layer, size_t space_size, void *space,
                            int gate, void *matrix_tensor, void **matrix, void *bias_tensor,
                            void **bias) {
    static char sink[PLACEHOLDER_BYTES];
    if (matrix)
        *matrix = sink;
    if (bias)
        *bias = sink;
    return 0;
}

int cudnnGetRNNTempSpaceSizes(void *handle, void *rnn, int mode, void *x, size_t *work,
                              size_t *reserve) {
    *work = PLACEHOLDER_BYTES;
    if (reserve)
        *reserve = 0;
    return 0;
}

int cudnnDropoutGetStatesSize(void *handle, size_t *size) {
    *size = PLACEHOLDER_BYTES;
    return 0;
}

int cudnnGetReductionIndicesSize(void *handle, void *reduction, void *x, void *y, size_t *size) {
    *size = PLACEHOLDER_BYTES;
    return 0;
}

int cudnnGetReductionWorkspaceSize(void *handle, void *reduction, void *x, void *y, size_t *size) {
    *size = PLACEHOLDER_BYTES;
    return 0;
}
