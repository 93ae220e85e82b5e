// An open provider, and how a failure becomes a status. The provider ABI and the extension interface share these.
#pragma once

#include <rocm_ep_provider.h>

#include <set>

#include "copier.h"
#include "error.h"
#include "options.h"

struct RocmEpProvider {
  RocmEpProvider(const RocmEpHost& host, std::span<const RocmEpOption> given)
      : host(host),
        options(given),
        device(rocm_ep::Gpu::find(rocm_ep::platform::load_driver(), options.device_id), options.memory, options.dnn),
        copier(device) {}

  const RocmEpHost& host;
  const rocm_ep::Options options;
  rocm_ep::Device device;
  rocm_ep::Copier copier;
  std::mutex mutex;
  std::set<RocmEpExecutable*> executables;
};

namespace rocm_ep {

inline thread_local std::string latest_error;

template <class Body>
RocmEpStatus guarded(Body body) noexcept {
  try {
    body();
    return ROCM_EP_OK;
  } catch (const Error& error) {
    latest_error = error.what();
    return error.status;
  } catch (const std::bad_alloc&) {
    latest_error = "Out of memory.";  // short enough to need none
    return ROCM_EP_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    latest_error = error.what();
    return ROCM_EP_FAILED;
  }
}

template <class Body>
RocmEpStatus on_device(const Gpu& device, Body body) noexcept {
  return guarded([&] {
    const DeviceScope scope(device);
    body();
  });
}

}  // namespace rocm_ep
