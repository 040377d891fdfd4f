#include <condition_variable>
#include <thread>
#include <utility>

#include "base/fail.h"
#include "runtime/runner.h"

namespace pippin {
namespace runtime {

class SessionCore {
 public:
  struct Job {
    const Features* inputs = nullptr;
    Features* outputs = nullptr;
    Completion done;
    std::optional<PredictOptions> options;  ///< Default: the bound ones.
  };

  explicit SessionCore(std::shared_ptr<LoadedModel> model)
      : model_(std::move(model)), runner_(*model_, /*owns_workspaces=*/true) {}
  SessionCore(const SessionCore&) = delete;
  SessionCore& operator=(const SessionCore&) = delete;

  ~SessionCore() {
    if (!worker_) return;
    wait();
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    worker_->join();
  }

  void predict(const Features& inputs, Features& outputs, const PredictOptions& options) {
    const Claim claim(busy_);
    runner_.predict(inputs, outputs, options);
  }

  void bind(Features inputs, Features outputs, PredictOptions options) {
    const Claim claim(busy_);
    inputs_ = std::move(inputs);
    outputs_ = std::move(outputs);
    options_ = std::move(options);
  }

  const Features& predict() {
    predict(inputs_, outputs_, options_);
    return outputs_;
  }

  void predict_async(Completion done) {
    start({&inputs_, &outputs_, std::move(done), std::nullopt});
  }

  void start(Job job) {
    require<InputError>(job.done != nullptr, "predict_async needs a completion handler");
    const std::lock_guard lock(mutex_);
    if (!worker_) start_worker();
    Claim::take(busy_);
    next_ = std::move(job);
    ++unfinished_;
    changed_.notify_all();
  }

  void wait() {
    std::unique_lock<std::mutex> lock(mutex_);
    require<InputError>(!worker_ || worker_->get_id() != std::this_thread::get_id(),
                        "a completion handler can't wait for its own session");
    changed_.wait(lock, [this] { return unfinished_ == 0; });
  }

 private:
  // Turns the use of a session by two calls at once into an error.
  class Claim {
   public:
    explicit Claim(std::atomic<bool>& busy) : busy_(busy) { take(busy); }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() { busy_.store(false, std::memory_order_release); }

    static void take(std::atomic<bool>& busy) {
      require<InputError>(!busy.exchange(true, std::memory_order_acquire),
                          "the session is busy: it makes one prediction at a time");
    }

   private:
    std::atomic<bool>& busy_;
  };

  void start_worker() {
    try {
      worker_ = std::make_unique<std::thread>([this] { serve(); });
    } catch (const std::system_error& error) {
      fail<Error>("can't start the session's thread: {}", error.what());
    }
  }

  void serve() {
    std::unique_lock<std::mutex> lock(mutex_);
    for (;;) {
      changed_.wait(lock, [this] { return next_.done || stopping_; });
      if (!next_.done) return;
      Job job = std::exchange(next_, {});
      lock.unlock();
      std::exception_ptr error;
      try {
        runner_.predict(*job.inputs, *job.outputs, job.options ? *job.options : options_);
      } catch (...) {
        error = std::current_exception();
      }
      busy_.store(false, std::memory_order_release);
      job.done(*job.outputs, error);
      job = {};
      lock.lock();
      --unfinished_;
      changed_.notify_all();
    }
  }

  // A forked child has no worker; it starts its own when it needs one.
  void forget_worker() {
    if (!worker_) return;
    std::ignore = worker_.release();
    new (&changed_) std::condition_variable;
    next_ = {};
    unfinished_ = 0;
    busy_ = false;
  }

  std::shared_ptr<LoadedModel> model_;
  Runner runner_;
  std::atomic<bool> busy_{false};
  Features inputs_;
  Features outputs_;
  PredictOptions options_;

  std::condition_variable changed_;
  std::unique_ptr<std::thread> worker_;
  Job next_;
  int unfinished_ = 0;
  bool stopping_ = false;
  ForkSafeMutex mutex_{[this] { forget_worker(); }};
};

}  // namespace runtime

Session Model::session() const { return Session(std::make_unique<runtime::SessionCore>(model_)); }

Session::Session(std::unique_ptr<runtime::SessionCore> core) : core_(std::move(core)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

void Session::predict(const Features& inputs, Features& outputs, const PredictOptions& options) {
  core_->predict(inputs, outputs, options);
}

void Session::bind(Features inputs, Features outputs, PredictOptions options) {
  core_->bind(std::move(inputs), std::move(outputs), std::move(options));
}

void Session::predict_async(const Features& inputs, Features& outputs, Completion done,
                            PredictOptions options) {
  core_->start({&inputs, &outputs, std::move(done), std::move(options)});
}

const Features& Session::predict() { return core_->predict(); }
void Session::predict_async(Completion done) { core_->predict_async(std::move(done)); }
void Session::wait() { core_->wait(); }

}  // namespace pippin
