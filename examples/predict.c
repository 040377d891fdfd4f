// Runs a model that has one float array in and one out, on the numbers of the command line:
// predict MODEL 1 2 3

#include <pippin/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(pippin_status status) {
  if (status == PIPPIN_OK) return;
  fprintf(stderr, "%s\n", pippin_last_error());
  exit(1);
}

static int64_t elements(const pippin_array* array) {
  int64_t count = 1;
  for (int axis = 0; axis < array->rank; ++axis) count *= array->shape[axis];
  return count;
}

int main(int argc, char** argv) {
  pippin_model* model;
  check(pippin_model_load(argc > 1 ? argv[1] : NULL, NULL, &model));
  pippin_feature_info in, out;
  check(pippin_model_feature(model, PIPPIN_INPUTS, 0, &in));
  check(pippin_model_feature(model, PIPPIN_OUTPUTS, 0, &out));

  pippin_feature x = {.kind = PIPPIN_ARRAY, .array = {.dtype = PIPPIN_FLOAT32, .rank = in.rank}};
  memcpy(x.array.shape, in.shape, sizeof in.shape);
  if (elements(&x.array) != argc - 2 || out.kind != PIPPIN_ARRAY || out.dtype != PIPPIN_FLOAT32) {
    fprintf(stderr, "got %d numbers for a model from %s to %s\n", argc - 2, in.type, out.type);
    return 1;
  }
  float* numbers = malloc(sizeof(float) * (size_t)argc);
  if (numbers == NULL) return 1;
  for (int i = 2; i < argc; ++i) numbers[i - 2] = strtof(argv[i], NULL);
  x.array.data = numbers;

  pippin_session* session;
  pippin_features *inputs, *outputs;
  check(pippin_session_create(model, &session));
  check(pippin_features_create(&inputs));
  check(pippin_features_create(&outputs));
  check(pippin_features_set(inputs, in.name, &x));
  check(pippin_session_predict(session, inputs, outputs, NULL));

  pippin_feature y;
  check(pippin_features_get(outputs, out.name, &y));
  for (int64_t i = 0; i < elements(&y.array); ++i) printf("%g\n", ((float*)y.array.data)[i]);

  pippin_features_destroy(outputs);
  pippin_features_destroy(inputs);
  pippin_session_destroy(session);
  pippin_model_destroy(model);
  free(numbers);
  return 0;
}
