#include "base/threads.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <system_error>
#include <thread>

#include "base/buffer.h"

namespace pippin {
namespace {

constexpr int kMaxThreads = 256;

// Longer than the gap between two steps or two predictions in a loop; waking costs about 50 µs.
constexpr std::chrono::microseconds kSpinTime{300};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Returns once `word` differs from `old`: spinning at first, then asleep.
void await_change(const std::atomic<uint32_t>& word, uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (word.load(std::memory_order_acquire) == old) {
    if (std::chrono::steady_clock::now() > deadline) return word.wait(old);
    relax();
  }
}

class Pool {
 public:
  using Body = FunctionRef<void(int64_t, int)>;

  bool try_claim() { return !claimed_.exchange(true, std::memory_order_acquire); }
  void release() { claimed_.store(false, std::memory_order_release); }

  // The rest needs the claim. Returns how many threads there are, which is fewer if the system
  // refuses more.
  int grow(int threads) {
    threads = std::min(threads, kMaxThreads);
    try {
      for (; threads_ < threads; ++threads_) {
        std::thread([this, slot = threads_] { serve(slot); }).detach();
      }
    } catch (const std::exception&) {
      return threads_;
    }
    return threads;
  }

  std::exception_ptr run(int64_t tasks, int threads, const Body& body) {
    body_ = &body;
    active_ = threads;
    failed_.store(false, std::memory_order_relaxed);
    for (int slot = 0; slot < threads; ++slot) {
      seats_[slot].next.store(tasks * slot / threads, std::memory_order_relaxed);
      seats_[slot].end = tasks * (slot + 1) / threads;
    }
    for (int slot = 1; slot < threads; ++slot) {
      seats_[slot].state.store(kCalled);
      seats_[slot].state.notify_one();
    }
    work(0);
    // A worker that has not turned up yet is not waited for: its tasks are done.
    for (int slot = 1; slot < threads; ++slot) {
      uint32_t state = kCalled;
      if (!seats_[slot].state.compare_exchange_strong(state, kIdle)) {
        await_change(seats_[slot].state, kWorking);
      }
    }
    return std::exchange(error_, nullptr);
  }

 private:
  enum : uint32_t { kIdle, kCalled, kWorking };

  struct alignas(kCacheLine) Seat {
    std::atomic<uint32_t> state{kIdle};
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  [[noreturn]] void serve(int slot) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    std::atomic<uint32_t>& state = seats_[slot].state;
    for (;;) {
      await_change(state, kIdle);
      uint32_t expected = kCalled;
      if (!state.compare_exchange_strong(expected, kWorking)) continue;
      work(slot);
      state.store(kIdle);
      state.notify_one();
    }
  }

  // A thread begins with its own share, the same from step to step, so it finds its rows in its own
  // cache. Then it helps the others.
  void work(int slot) {
    try {
      for (int i = 0; i < active_; ++i) {
        Seat& seat = seats_[(slot + i) % active_];
        for (int64_t task = seat.next++; task < seat.end && !failed_; task = seat.next++) {
          (*body_)(task, slot);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  std::array<Seat, kMaxThreads> seats_;
  std::atomic<bool> claimed_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  const Body* body_ = nullptr;
  int threads_ = 1;
  int active_ = 0;
};

// Never destroyed, since its workers outlive `main`. A forked child has none of them: it starts
// over.
Pool& shared_pool() {
  alignas(Pool) static std::array<std::byte, sizeof(Pool)> storage;
  static Pool* const pool = [] {
    pthread_atfork(nullptr, nullptr, [] { new (storage.data()) Pool; });
    return new (storage.data()) Pool;
  }();
  return *pool;
}

}  // namespace

void reserve_threads(int threads) {
  Pool& pool = shared_pool();
  if (!pool.try_claim()) return;
  pool.grow(threads);
  pool.release();
}

void parallel_for(int64_t tasks, int threads, FunctionRef<void(int64_t, int)> body) {
  Pool& pool = shared_pool();
  if (tasks <= 1 || threads <= 1 || !pool.try_claim()) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  const int usable = pool.grow(static_cast<int>(std::min<int64_t>(threads, tasks)));
  const std::exception_ptr error = pool.run(tasks, usable, body);
  pool.release();
  if (error) std::rethrow_exception(error);
}

}  // namespace pippin
