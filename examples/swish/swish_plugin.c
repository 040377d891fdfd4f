// The custom layer Swish as a plugin, with CPU and GPU code:
//   cc -O2 -shared -fPIC -I include examples/swish/swish_plugin.c -lm -o swish.so
//   pippin run MODEL --plugin swish.so -i PICTURE

#include <math.h>
#include <pippin/plugin.h>
#include <string.h>

static const char* swish(const pippin_plugin_call* call) {
  for (size_t p = 0; p < call->parameter_count; ++p) {
    if (strcmp(call->parameters[p].name, "beta") != 0) continue;
    const float beta = (float)call->parameters[p].number;
    const float* x = call->inputs[0].data;
    float* y = call->outputs[0].data;
    for (int64_t i = 0; i < call->outputs[0].elements; ++i) y[i] = x[i] / (1 + expf(-beta * x[i]));
    return NULL;
  }
  return "the parameter beta is missing";
}

pippin_plugin_layers pippin_plugin(void) {
  static const pippin_plugin_layer layer = {
      .class_name = "Swish",
      .cpu = swish,
      .pointwise = 1,
      .gpu_body = "output0[index] = input0[index] / (1.0f + exp(-beta * input0[index]));",
  };
  return (pippin_plugin_layers){PIPPIN_PLUGIN_VERSION, &layer, 1};
}
