/* rushlight's tensors in C. Each describes a contiguous CPU tensor's own memory, for the length of one call. */
#ifndef RUSHLIGHT_TENSOR_H
#define RUSHLIGHT_TENSOR_H

#include <stdbool.h>
#include <stdint.h>

typedef struct { float *data; int64_t numel, ndim; const int64_t *sizes; } RLFloatTensor;
typedef struct { double *data; int64_t numel, ndim; const int64_t *sizes; } RLDoubleTensor;
typedef struct { int64_t *data; int64_t numel, ndim; const int64_t *sizes; } RLLongTensor;
typedef struct { int32_t *data; int64_t numel, ndim; const int64_t *sizes; } RLIntTensor;
typedef struct { int16_t *data; int64_t numel, ndim; const int64_t *sizes; } RLShortTensor;
typedef struct { int8_t *data; int64_t numel, ndim; const int64_t *sizes; } RLCharTensor;
typedef struct { uint8_t *data; int64_t numel, ndim; const int64_t *sizes; } RLByteTensor;
typedef struct { bool *data; int64_t numel, ndim; const int64_t *sizes; } RLBoolTensor;

#endif
