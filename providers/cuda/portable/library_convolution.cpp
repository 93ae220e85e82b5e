#include "library_convolution.h"

#include <algorithm>
#include <climits>
#include <cstdio>

#include "dnn_context.h"
#include "error.h"

namespace rocm_ep {

bool try_library_convolution(Device& device, std::span<const std::int64_t> operands, CUstream stream) {
  if (device.has_given_up_dnn) return false;
  const auto address = [&](size_t index) { return reinterpret_cast<void*>(operands[index]); };
  auto next = [rest = operands.begin() + 3]() mutable {
    return static_cast<int>(std::clamp<std::int64_t>(*rest++, -1, INT_MAX));
  };
  constexpr int kChannelsFirst = 256;
  const int format = next(), type = format & ~kChannelsFirst;
  const bool channels_last = !(format & kChannelsFirst);
  // A braced list is evaluated from left to right, here in the order of rocm_ep/_plan/program.py.
  const ConvolutionShape shape{{type, 2, {next(), next()}, {next(), next()}, {next(), next()}, next()},
                               {type, channels_last, 4, {next(), next(), next(), next()}},
                               {type, channels_last, 4, {next(), next(), next(), next()}}};
  try {
    DnnContext::of_this_thread(device).convolve(shape, device.dnn, address(0), address(1), address(2), stream);
    return true;
  } catch (const Error& error) {
    if (!device.has_given_up_dnn.exchange(true)) {
      std::fprintf(stderr, "rocm-ep: convolutions go on with our own kernels. %s\n", error.what());
    }
    return false;
  }
}

}  // namespace rocm_ep
