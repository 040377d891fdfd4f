#pragma once

// The C interface of a library of custom layers. A plugin defines `pippin_plugin` and links to
// nothing of pippin's. The fields mean what those of `pippin::CustomLayer` do.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Goes up when a struct below changes. pippin reads plugins of this and every earlier version.
#define PIPPIN_PLUGIN_VERSION 1

/// Dense and row-major.
typedef struct pippin_plugin_tensor {
  void* data;          ///< Null in a shape rule.
  int32_t is_integer;  ///< Elements are int32_t if set, else float.
  int32_t rank;
  int64_t shape[8];
  int64_t elements;
} pippin_plugin_tensor;

typedef struct pippin_plugin_parameter {
  const char* name;
  const char* text;  ///< Null if the parameter is a number.
  double number;
  int64_t integer;  ///< Exact if the parameter is an integer or a boolean, else 0.
} pippin_plugin_parameter;

typedef struct pippin_plugin_call {
  const char* layer_name;
  const pippin_plugin_tensor* inputs;  ///< The layer's inputs, then its weights.
  size_t input_count;
  pippin_plugin_tensor* outputs;
  size_t output_count;
  const pippin_plugin_parameter* parameters;
  size_t parameter_count;
  void* stream;  ///< For `gpu`: a CUstream or a cl_command_queue.
} pippin_plugin_call;

/// Returns null, or the text of an error, which must outlive the call.
typedef const char* (*pippin_plugin_function)(const pippin_plugin_call* call);

/// Fields that are not needed stay zero.
typedef struct pippin_plugin_layer {
  const char* class_name;
  const char* expression;
  pippin_plugin_function cpu;
  pippin_plugin_function shapes;  ///< Sets the `rank` and `shape` of each output.
  int32_t pointwise;
  int32_t has_halo;
  int32_t halo;
  const char* gpu_body;
  pippin_plugin_function gpu;
} pippin_plugin_layer;

typedef struct pippin_plugin_layers {
  uint32_t version;  ///< PIPPIN_PLUGIN_VERSION.
  const pippin_plugin_layer* layers;
  size_t layer_count;
} pippin_plugin_layers;

__attribute__((visibility("default"))) pippin_plugin_layers pippin_plugin(void);

#ifdef __cplusplus
}
#endif
