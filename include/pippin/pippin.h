#pragma once

// The whole C++ API.

#include "pippin/error.h"
#include "pippin/model.h"
#include "pippin/text.h"
