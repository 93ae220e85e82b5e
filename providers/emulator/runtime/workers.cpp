#include "workers.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <deque>
#include <mutex>
#include <optional>

#include "mapping.h"
#include "memory.h"

namespace emulator {
namespace {

constexpr int kMaxWorkers = 32;
constexpr int kFaultSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};

// A worker's memory. The C library puts a thread's pointer at a fixed place in the stack that it is given.
constexpr size_t kMib = 1 << 20;
constexpr size_t kRunner = 0;
constexpr size_t kStaticLds = kRunner + kMib + kGuardBytes;
constexpr size_t kDynamicLds = kStaticLds + kStaticLdsCapacity + kGuardBytes;
constexpr size_t kDynamicLdsEnd = kDynamicLds + kLdsBytes;
constexpr size_t kFiberStacks = kDynamicLdsEnd + kGuardBytes;
constexpr size_t kSignalStack = kFiberStacks + round_up(kFiberStacksBytes, kMib) + kGuardBytes;
constexpr size_t kThreadStack = kSignalStack + kMib + kGuardBytes;
constexpr size_t kWorkerBytes = kThreadStack + 8 * kMib;
static_assert(sizeof(BlockRunner) <= kMib);

size_t dynamic_lds_start(size_t bytes) { return kDynamicLdsEnd - round_up(bytes, 16); }

std::string to_text(Dim3 index) { return join("(", index.x, ", ", index.y, ", ", index.z, ")"); }

struct Worker {
  Mapping memory{kWorkerBytes};
  BlockRunner* runner;
  ptrdiff_t offset;  // of `memory` from the thread pointer
  sigjmp_buf recovery;
  volatile bool in_kernel = false;
  siginfo_t fault;
};

class Pool {
 public:
  Pool();
  ptrdiff_t offset() const { return workers_.front().offset; }
  void run(const Grid& grid);

 private:
  void start(Worker& worker);
  [[noreturn]] void serve(Worker& worker);
  void run_blocks(Worker& worker);
  void run_block(Worker& worker, uint64_t index);
  Error describe_fault(const Worker& worker) const;
  static void on_signal(int number, siginfo_t* info, void* context);

  static inline Pool* instance_;
  std::deque<Worker> workers_;
  struct sigaction previous_actions_[NSIG];

  std::mutex mutex_;
  std::condition_variable work_offered_, work_done_;
  size_t vacancies_ = 0, busy_ = 0;
  std::optional<Error> error_;
  Grid grid_;
  uint64_t block_count_, batch_;
  std::atomic<uint64_t> next_block_;
};

Pool::Pool() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : kMaxWorkers;
  workers_.resize(std::min(cores, kMaxWorkers));
  for (Worker& worker : workers_) {
    const Mapping& memory = worker.memory;
    memory.open(kStaticLds, kStaticLdsCapacity);
    memory.open(kDynamicLds, kLdsBytes);
    memory.open(kSignalStack, kMib);
    memory.open(kThreadStack, kWorkerBytes - kThreadStack);
    char* const stacks = memory.open(kFiberStacks, kFiberStacksBytes);
    madvise(stacks, kFiberStacksBytes, MADV_NOHUGEPAGE);  // only the top of each is ever touched
    worker.runner = new (memory.open(kRunner, kMib)) BlockRunner(stacks);
  }

  instance_ = this;
  std::unique_lock lock(mutex_);
  for (Worker& worker : workers_) start(worker);
  work_done_.wait(lock, [&] { return busy_ == 0; });

  struct sigaction action = {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  for (const int number : kFaultSignals) sigaction(number, &action, &previous_actions_[number]);
}

void Pool::start(Worker& worker) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, worker.memory.start() + kThreadStack, kWorkerBytes - kThreadStack);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread;
  const auto entry = [](void* self) -> void* { instance_->serve(*static_cast<Worker*>(self)); };
  const int status = pthread_create(&thread, &attributes, entry, &worker);
  pthread_attr_destroy(&attributes);
  if (status == 0) {
    ++busy_;
  } else if (busy_ == 0) {  // with one thread or more we can go on
    fail(hipErrorOutOfMemory, "the emulated device could not start a thread: ", std::strerror(status));
  }
}

void Pool::serve(Worker& worker) {
  const stack_t signal_stack = {.ss_sp = worker.memory.start() + kSignalStack, .ss_flags = 0, .ss_size = kMib};
  sigaltstack(&signal_stack, nullptr);
  sigset_t signals;  // all others are the application's business
  sigfillset(&signals);
  for (const int number : kFaultSignals) sigdelset(&signals, number);
  pthread_sigmask(SIG_SETMASK, &signals, nullptr);
  std::fesetenv(FE_DFL_ENV);  // the thread that started us may flush subnormals
  worker.offset = worker.memory.start() - static_cast<char*>(__builtin_thread_pointer());

  std::unique_lock lock(mutex_);
  for (;;) {
    if (--busy_ == 0) work_done_.notify_one();
    work_offered_.wait(lock, [&] { return vacancies_ > 0; });
    --vacancies_;
    ++busy_;
    lock.unlock();
    try {
      run_blocks(worker);
      lock.lock();
    } catch (const Error& error) {
      next_block_ = block_count_;
      lock.lock();
      if (!error_) error_ = {error.code, join("block ", to_text(worker.runner->position().block), ": ", error.message)};
    }
    worker.in_kernel = false;
    vacancies_ = 0;  // no block is left for a latecomer
  }
}

void Pool::run(const Grid& grid) {
  std::unique_lock lock(mutex_);
  grid_ = grid;
  block_count_ = uint64_t{grid.blocks.x} * grid.blocks.y * grid.blocks.z;
  batch_ = std::max<uint64_t>(block_count_ / (16 * workers_.size()), 1);
  next_block_ = 0;
  error_.reset();
  vacancies_ = std::min<uint64_t>(workers_.size(), block_count_);
  for (size_t i = 0; i < vacancies_; ++i) work_offered_.notify_one();
  work_done_.wait(lock, [&] { return vacancies_ == 0 && busy_ == 0; });
  if (error_) throw *error_;
}

void Pool::run_blocks(Worker& worker) {
  if (worker.offset != offset()) fail(hipErrorNotSupported, "this C library lays its threads out unevenly");
  worker.runner->begin(grid_);
  if (sigsetjmp(worker.recovery, 0)) throw describe_fault(worker);
  worker.in_kernel = true;
  for (uint64_t first; (first = next_block_.fetch_add(batch_, std::memory_order_relaxed)) < block_count_;) {
    for (uint64_t turn = first; turn < std::min(first + batch_, block_count_); ++turn) {
      run_block(worker, machine().seed % 2 ? block_count_ - 1 - turn : turn);
    }
  }
}

void Pool::run_block(Worker& worker, uint64_t index) {
  const size_t dynamic_start = dynamic_lds_start(grid_.dynamic_lds_bytes);
  std::memset(worker.memory.start() + dynamic_start, kPoison, kDynamicLdsEnd - dynamic_start);
  std::memset(worker.memory.start() + kStaticLds, kPoison, grid_.static_lds_bytes);
  worker.runner->run(index);
}

Error Pool::describe_fault(const Worker& worker) const {
  const std::string thread = "thread " + to_text(worker.runner->position().thread);
  const siginfo_t& fault = worker.fault;
  if (fault.si_signo == SIGFPE) return {hipErrorLaunchFailure, thread + " divided an integer by zero, or overflowed"};
  if (fault.si_signo == SIGILL || fault.si_signo == SIGTRAP) return {hipErrorLaunchFailure, thread + " trapped"};
  if (fault.si_signo == SIGBUS || fault.si_code == SI_KERNEL) {
    return {hipErrorIllegalAddress, thread + " used a misaligned or wild address"};
  }
  if (worker.memory.contains(fault.si_addr)) {
    const char* lds = worker.memory.start() + dynamic_lds_start(grid_.dynamic_lds_bytes);
    return {hipErrorIllegalAddress, join(thread, " touched offset ", static_cast<char*>(fault.si_addr) - lds, " of ",
                                         grid_.dynamic_lds_bytes, " bytes of dynamic LDS")};
  }
  return {hipErrorIllegalAddress, join(thread, " touched ", describe_address(fault.si_addr))};
}

// A kernel's fault fails its launch. Any other goes to whoever handled the signal before us.
void Pool::on_signal(int number, siginfo_t* info, void* context) {
  for (Worker& worker : instance_->workers_) {
    if (worker.memory.contains(__builtin_thread_pointer()) && worker.in_kernel) {
      worker.in_kernel = false;
      worker.fault = *info;
      siglongjmp(worker.recovery, 1);
    }
  }
  const struct sigaction& previous = instance_->previous_actions_[number];
  if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
    sigaction(number, &previous, nullptr);
    raise(number);
  } else if (previous.sa_flags & SA_SIGINFO) {
    previous.sa_sigaction(number, info, context);
  } else {
    previous.sa_handler(number);
  }
}

Pool& pool() {
  static Pool& instance = *new Pool;
  return instance;
}

}  // namespace

ptrdiff_t position_offset() { return pool().offset() + kRunner; }
ptrdiff_t static_lds_offset() { return pool().offset() + kStaticLds; }
ptrdiff_t dynamic_lds_offset(size_t bytes) { return pool().offset() + dynamic_lds_start(bytes); }

void run_grid(const Grid& grid) { pool().run(grid); }

}  // namespace emulator
