#pragma once

#include "coreml/proto.h"
#include "coreml/source.h"
#include "graph/definition.h"
#include "pippin/options.h"

namespace pippin::coreml::program {

/// Reads one function of an ML Program: sets the body of `stage`, whose features are described
/// already, and lists the function's operations in `layers`. `program` is a `Program` message
/// inside `source.bytes`; for a compiled source it is ignored and the text is read.
void read(const Message& program, const Source& source, std::string_view function,
          const Options& options, graph::Stage& stage, std::vector<LayerDescription>& layers);

}  // namespace pippin::coreml::program
