#pragma once

#include "pippin/description.h"
#include "pippin/plan.h"

namespace pippin::cli {

/// One HTML page without scripts or links: the steps as a graph coloured by device, and the memory
/// in use over time.
std::string plan_page(const Plan& plan, const ModelDescription& model, std::string_view title);

}  // namespace pippin::cli
