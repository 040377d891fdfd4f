#pragma once

// The whole C++ API.

#include "pippin/devices.h"
#include "pippin/error.h"
#include "pippin/graph_builder.h"
#include "pippin/model.h"
#include "pippin/text.h"
