#include "runtime/fork_safe_mutex.h"

#include <pthread.h>

#include <set>

namespace pippin::runtime {

struct ForkSafeMutex::Registry {
  std::mutex mutex;
  std::set<ForkSafeMutex*> members;

  static void lock_all() {
    registry().mutex.lock();
    for (ForkSafeMutex* member : registry().members) member->lock();
  }

  static void unlock_all() {
    for (ForkSafeMutex* member : registry().members) member->unlock();
    registry().mutex.unlock();
  }

  static void enter_child() {
    for (const ForkSafeMutex* member : registry().members) {
      if (member->in_child_) member->in_child_();
    }
    unlock_all();
  }
};

// Never destroyed, since a model may be a global too.
ForkSafeMutex::Registry& ForkSafeMutex::registry() {
  static Registry* const instance = [] {
    auto* made = new Registry;
    pthread_atfork(Registry::lock_all, Registry::unlock_all, Registry::enter_child);
    return made;
  }();
  return *instance;
}

ForkSafeMutex::ForkSafeMutex(std::function<void()> in_child) : in_child_(std::move(in_child)) {
  const std::lock_guard lock(registry().mutex);
  registry().members.insert(this);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::lock_guard lock(registry().mutex);
  registry().members.erase(this);
}

}  // namespace pippin::runtime
