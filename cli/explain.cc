#include "feature_files.h"
#include "plan_page.h"
#include "terminal.h"

namespace pippin::cli {

int explain(const Arguments& arguments) {
  const Model model = load(arguments.model, arguments.options);
  const ModelDescription& description = model.description();
  const Plan plan = arguments.inputs.empty()
                        ? model.plan(read_shapes(arguments, description))
                        : model.plan_for(given_or_seeded_inputs(arguments, description));
  if (!arguments.html.empty())
    write_file(arguments.html, plan_page(plan, description, arguments.model));
  if (arguments.json) fmt::print("{}\n", plan.to_json());
  if (arguments.html.empty() && !arguments.json) fmt::print("{}", plan.to_string());
  return 0;
}

}  // namespace pippin::cli
