#include "host_copy.h"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <system_error>
#include <thread>

namespace rocm_ep {
namespace {

constexpr size_t kSmallestSharedCopy = 512 << 10;
constexpr size_t kShare = 64 << 10;
constexpr size_t kPage = 4096;
constexpr int kMostHelpers = 3;
constexpr int kCoresPerHelper = 4;
// A tensor comes in pieces, and waking up takes longer than a piece does.
constexpr std::chrono::microseconds kLinger{100};

using Task = void (*)(char* to, const char* from, size_t bytes);

// The caller takes shares too, so it never waits for a helper that has not started one.
class Crew {
 public:
  Crew() {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0) return;
    try {
      for (int i = 0; i < std::min(kMostHelpers, CPU_COUNT(&cores) / kCoresPerHelper); ++i) {
        std::thread(&Crew::help, this).detach();
      }
    } catch (const std::system_error&) {  // the caller then does more
    }
  }

  bool try_to(Task task, char* to, const char* from, size_t bytes) {
    const std::unique_lock hired(hired_, std::try_to_lock);
    if (!hired) return false;
    {
      const std::lock_guard lock(mutex_);
      task_ = task, to_ = to, from_ = from;
      unfinished_ = bytes;
      unclaimed_ = bytes;
    }
    wake_.notify_all();
    while (take_share()) {
    }
    while (unfinished_ > 0) std::this_thread::yield();
    return true;
  }

 private:
  bool take_share() {
    std::unique_lock lock(mutex_);
    const size_t bytes = std::min<size_t>(unclaimed_, kShare);
    if (bytes == 0) return false;
    const Task task = task_;
    char* const to = to_;
    const char* const from = from_;
    to_ += bytes, from_ += bytes, unclaimed_ -= bytes;
    lock.unlock();
    task(to, from, bytes);
    unfinished_ -= bytes;
    return true;
  }

  [[noreturn]] void help() {
    while (true) {
      while (take_share()) {
      }
      const auto until = std::chrono::steady_clock::now() + kLinger;
      while (unclaimed_ == 0 && std::chrono::steady_clock::now() < until) {
      }
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [&] { return unclaimed_ > 0; });
    }
  }

  std::mutex hired_, mutex_;
  std::condition_variable wake_;
  Task task_ = nullptr;
  char* to_ = nullptr;
  const char* from_ = nullptr;
  std::atomic<size_t> unclaimed_ = 0, unfinished_ = 0;
};

void share_out(Task task, char* to, const char* from, size_t bytes) {
  if (bytes >= kSmallestSharedCopy) {
    static Crew* const crew = new Crew;  // never destroyed: its threads last as long as the process
    if (crew->try_to(task, to, from, bytes)) return;
  }
  task(to, from, bytes);
}

void populate(char* pages, const char*, size_t bytes) {
#ifdef MADV_POPULATE_WRITE
  if (madvise(pages, bytes, MADV_POPULATE_WRITE) == 0) return;  // saves a trap for each page, since Linux 5.14
#endif
  for (size_t offset = 0; offset < bytes; offset += kPage) *static_cast<volatile char*>(pages + offset) = 0;
}

}  // namespace

void copy_on_host(char* to, const char* from, size_t bytes) {
  share_out([](char* to, const char* from, size_t bytes) { std::memcpy(to, from, bytes); }, to, from, bytes);
}

void map_pages(char* array, size_t bytes) {
  if (bytes < kShare) return;
  char* const pages = array + -reinterpret_cast<std::uintptr_t>(array) % kPage;
  const size_t whole = (array + bytes - pages) / kPage * kPage;
  // An allocator grows its memory at the end, so if the last page is mapped the others usually are.
  unsigned char last = 0;
  if (mincore(pages + whole - kPage, kPage, &last) != 0 || !(last & 1)) share_out(populate, pages, pages, whole);
}

}  // namespace rocm_ep
