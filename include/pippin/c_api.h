#pragma once

// The C API. Each handle stands for the C++ class of its name, and is freed by its `_destroy`,
// which also takes null. Handles may be freed in any order. Text is UTF-8 and ends in a zero.

#include <stddef.h>
#include <stdint.h>

#include "pippin/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum pippin_status {
  PIPPIN_OK = 0,
  PIPPIN_ERROR = 1,  ///< Any that is none of the others.
  PIPPIN_MODEL_ERROR = 2,
  PIPPIN_UNSUPPORTED = 3,
  PIPPIN_INPUT_ERROR = 4,
  PIPPIN_MEMORY_ERROR = 5,
  PIPPIN_DEVICE_ERROR = 6,
  PIPPIN_CANCELLED = 7,
} pippin_status;

/// Why the last call on this thread that failed did so.
PIPPIN_API const char* pippin_last_error(void);
PIPPIN_API const char* pippin_version(void);

// Features

typedef enum pippin_kind {
  PIPPIN_ARRAY,
  PIPPIN_IMAGE,
  PIPPIN_INTEGER,
  PIPPIN_DOUBLE,
  PIPPIN_STRING,
  PIPPIN_DICTIONARY,
  PIPPIN_SEQUENCE,
} pippin_kind;

typedef enum pippin_dtype {
  PIPPIN_FLOAT16,
  PIPPIN_FLOAT32,
  PIPPIN_FLOAT64,
  PIPPIN_INT8,
  PIPPIN_UINT8,
  PIPPIN_INT16,
  PIPPIN_UINT16,
  PIPPIN_INT32,
  PIPPIN_INT64,
  PIPPIN_BOOL,
} pippin_dtype;

typedef enum pippin_pixel_format {
  PIPPIN_GRAY,
  PIPPIN_GRAY_FLOAT16,
  PIPPIN_RGB,
  PIPPIN_BGR,
  PIPPIN_RGBA,
  PIPPIN_BGRA,
  PIPPIN_ARGB,
  PIPPIN_ABGR,
} pippin_pixel_format;

#define PIPPIN_MAX_RANK 8

typedef struct pippin_array {
  void* data;
  pippin_dtype dtype;
  int32_t rank;
  int64_t shape[PIPPIN_MAX_RANK];
  int64_t strides[PIPPIN_MAX_RANK];  ///< In elements. All zero means row-major without gaps.
  int32_t on_gpu;
} pippin_array;

typedef struct pippin_image {
  void* data;
  pippin_pixel_format format;
  int64_t width;
  int64_t height;
  int64_t row_bytes;  ///< Zero means rows without padding.
} pippin_image;

/// A sequence, or a dictionary's keys: `count` strings or, if those are null, integers.
typedef struct pippin_list {
  size_t count;
  const char* const* strings;
  const int64_t* integers;
} pippin_list;

typedef struct pippin_dictionary {
  pippin_list keys;
  const double* values;
} pippin_dictionary;

/// One input or output. Only the member that `kind` names counts.
typedef struct pippin_feature {
  pippin_kind kind;
  pippin_array array;
  pippin_image image;
  int64_t integer;
  double real;
  const char* string;
  pippin_dictionary dictionary;
  pippin_list sequence;
} pippin_feature;

/// Inputs or outputs by name.
typedef struct pippin_features pippin_features;

PIPPIN_API pippin_status pippin_features_create(pippin_features** features);
PIPPIN_API void pippin_features_destroy(pippin_features* features);
/// The memory of an array or picture is used where it is; all else is copied.
PIPPIN_API pippin_status pippin_features_set(pippin_features* features, const char* name,
                                             const pippin_feature* feature);
/// What `feature` points to lasts until `features` is next changed, predicted into or freed.
PIPPIN_API pippin_status pippin_features_get(pippin_features* features, const char* name,
                                             pippin_feature* feature);
PIPPIN_API void pippin_features_clear(pippin_features* features);

// Models

typedef struct pippin_options pippin_options;

PIPPIN_API pippin_status pippin_options_create(pippin_options** options);
PIPPIN_API void pippin_options_destroy(pippin_options* options);
/// `name` is "compute_units", "precision", "memory_budget", "threads", "gpu", "function_name" or
/// "plugin", which adds the custom layers of a library. Values are as on the command line.
PIPPIN_API pippin_status pippin_options_set(pippin_options* options, const char* name,
                                            const char* value);
/// Runs the layers of one name or kind on "cpu" or "gpu".
PIPPIN_API pippin_status pippin_options_pin(pippin_options* options, const char* layer,
                                            const char* device);

/// Any number of threads may use one at once.
typedef struct pippin_model pippin_model;

/// `options` may be null.
PIPPIN_API pippin_status pippin_model_load(const char* path, const pippin_options* options,
                                           pippin_model** model);
PIPPIN_API void pippin_model_destroy(pippin_model* model);

typedef enum pippin_role { PIPPIN_INPUTS, PIPPIN_OUTPUTS, PIPPIN_STATES } pippin_role;

/// Its text lasts as long as the model.
typedef struct pippin_feature_info {
  const char* name;
  const char* type;  ///< In words, with any ranges, as in "float32 array (1, 3, 16..64)".
  pippin_kind kind;
  int32_t optional;
  pippin_dtype dtype;              ///< Of an array.
  pippin_pixel_format format;      ///< Of a picture.
  int32_t rank;                    ///< -1 if no shape is declared.
  int64_t shape[PIPPIN_MAX_RANK];  ///< The default; a picture's is (height, width).
} pippin_feature_info;

PIPPIN_API size_t pippin_model_feature_count(const pippin_model* model, pippin_role role);
PIPPIN_API pippin_status pippin_model_feature(const pippin_model* model, pippin_role role,
                                              size_t index, pippin_feature_info* info);

/// The plan for `inputs`, or for the default shapes if that is null. Either result may be null;
/// `json` lasts until this thread asks for the next plan.
PIPPIN_API pippin_status pippin_model_plan(const pippin_model* model, const pippin_features* inputs,
                                           int64_t* peak_bytes, const char** json);

typedef struct pippin_state pippin_state;

PIPPIN_API pippin_status pippin_state_create(const pippin_model* model, pippin_state** state);
PIPPIN_API void pippin_state_destroy(pippin_state* state);
/// Copies one of the model's states into the caller's array.
PIPPIN_API pippin_status pippin_state_read(const pippin_state* state, const char* name,
                                           const pippin_array* into);
PIPPIN_API pippin_status pippin_state_write(pippin_state* state, const char* name,
                                            const pippin_array* values);

// Predictions

/// Fields that are not needed stay zero.
typedef struct pippin_predict_options {
  pippin_state* state;
  void* stream;  ///< The CUDA stream that arrays in GPU memory are used on.
  /// Gets the share done, from 0 to 1. Returning zero ends the prediction as cancelled.
  int (*progress)(double share, void* context);
  void* context;
} pippin_predict_options;

/// Makes one prediction at a time.
typedef struct pippin_session pippin_session;

PIPPIN_API pippin_status pippin_session_create(const pippin_model* model, pippin_session** session);
/// Waits for a prediction under way.
PIPPIN_API void pippin_session_destroy(pippin_session* session);

/// Writes into the arrays and pictures that `outputs` holds, and adds the outputs that it lacks.
/// A repeat with the same shapes and the same `outputs` allocates nothing. `options` may be null.
PIPPIN_API pippin_status pippin_session_predict(pippin_session* session,
                                                const pippin_features* inputs,
                                                pippin_features* outputs,
                                                const pippin_predict_options* options);

/// Runs on a thread of the session, where `pippin_last_error` has the cause of a failure.
typedef void (*pippin_completion)(pippin_status status, void* context);

/// Starts `pippin_session_predict` and returns. The features and the state must be left alone until
/// `done` is called, which happens only if this returns `PIPPIN_OK`.
PIPPIN_API pippin_status pippin_session_predict_async(pippin_session* session,
                                                      const pippin_features* inputs,
                                                      pippin_features* outputs,
                                                      const pippin_predict_options* options,
                                                      pippin_completion done, void* context);

/// Returns once no prediction is under way and its handler has returned.
PIPPIN_API pippin_status pippin_session_wait(pippin_session* session);

#ifdef __cplusplus
}
#endif
