#include "gpu/driver/open.h"

#include <glob.h>

#include <map>
#include <mutex>

#include "base/fail.h"

namespace pippin::gpu {
namespace {

struct Driver {
  std::string_view name;
  std::vector<Offer> (*offers)();
  const char* device_files;  // One of them exists where the driver can have a GPU.
};

constexpr std::array kDrivers{
    Driver{"cuda", cuda_offers, "/dev/{nvidiactl,dxg,nvgpu,nvhost-gpu}"},
    Driver{"opencl", opencl_offers, "/dev/{dri/renderD*,kfd,mali*,kgsl*,dxg,nvidiactl}"},
};

bool shows_hardware(const Driver& driver) {
  glob_t found{};
  const bool any = glob(driver.device_files, GLOB_BRACE, nullptr, &found) == 0;
  globfree(&found);
  return any;
}

// A driver that offers nothing stands for itself, with the reason.
std::vector<Offer> ask(const Driver& driver) {
  try {
    std::vector<Offer> offers = driver.offers();
    require<DeviceError>(!offers.empty(), "the driver offers no device");
    return offers;
  } catch (const Error& error) {
    return {{{.id = std::string(driver.name), .problem = error.what()}}};
  }
}

Offer named(const std::string& id) {
  const std::string name = id.substr(0, id.find(':'));
  const auto* driver = std::ranges::find(kDrivers, name, &Driver::name);
  require<InputError>(driver != kDrivers.end(),
                      "there is no GPU {:?}: ids look like cuda:0 or opencl:0, and `pippin "
                      "devices` lists them",
                      id);
  std::vector<std::string> others;
  for (const Offer& offer : ask(*driver)) {
    const DeviceDescription& device = offer.description;
    if (device.id == id || id == name || device.id == name) {
      require<DeviceError>(device.problem.empty(), "{} is unusable: {}", id, device.problem);
      return offer;
    }
    others.push_back(device.id);
  }
  fail<DeviceError>("there is no GPU {:?}; the driver offers {}", id, fmt::join(others, ", "));
}

Offer first_gpu() {
  std::vector<std::string> reasons;
  for (const Driver& driver : kDrivers) {
    if (!shows_hardware(driver)) continue;
    for (const Offer& offer : ask(driver)) {
      const DeviceDescription& device = offer.description;
      if (device.problem.empty() && device.is_gpu) return offer;
      reasons.push_back(fmt::format("{}: {}", device.id,
                                    device.problem.empty() ? "it is not a GPU" : device.problem));
    }
  }
  fail<DeviceError>("no GPU: {}", fmt::join(reasons, "; "));
}

std::string resolved(std::string id) {
  if (const char* variable = std::getenv("PIPPIN_GPU"); id.empty() && variable != nullptr) {
    id = variable;
  }
  std::ranges::transform(id, id.begin(), [](unsigned char c) { return std::tolower(c); });
  return id;
}

}  // namespace

std::optional<std::string> missing_hardware(const std::string& id) {
  if (!resolved(id).empty() || std::ranges::any_of(kDrivers, shows_hardware)) return {};
  return "no GPU: the system shows no GPU device";
}

Context& open_device(std::string id) {
  id = resolved(id);

  static std::mutex mutex;
  // Never destroyed: at exit, the driver may be gone first.
  static auto& contexts = *new std::map<std::string, Context*>;
  const std::lock_guard lock(mutex);
  if (const auto found = contexts.find(id); found != contexts.end()) return *found->second;
  if (const auto problem = missing_hardware(id)) throw DeviceError(*problem);
  const Offer offer = id.empty() ? first_gpu() : named(id);
  if (!contexts.contains(offer.description.id)) {
    contexts.emplace(offer.description.id, offer.open(offer.description, offer.ordinal).release());
  }
  return *(contexts[id] = contexts.at(offer.description.id));
}

}  // namespace pippin::gpu

std::vector<pippin::DeviceDescription> pippin::devices() {
  std::vector<DeviceDescription> result;
  for (const gpu::Driver& driver : gpu::kDrivers) {
    for (const gpu::Offer& offer : gpu::ask(driver)) result.push_back(offer.description);
  }
  return result;
}
