#include "stream.h"

namespace rocm_ep {
namespace {

struct Notification : OrtSyncNotificationImpl {
  explicit Notification(const Stream& stream) : stream(stream) {
    Release = [](OrtSyncNotificationImpl* self) { delete static_cast<Notification*>(self); };
    Activate = [](OrtSyncNotificationImpl* self) {
      return guarded([&] { static_cast<Notification*>(self)->stream.wait(); });
    };
    // Activate has waited already.
    WaitOnDevice = [](OrtSyncNotificationImpl*, OrtSyncStream*) -> OrtStatus* { return nullptr; };
    WaitOnHost = [](OrtSyncNotificationImpl*) -> OrtStatus* { return nullptr; };
  }

  const Stream& stream;
};

}  // namespace

Stream::Stream(const Provider& provider, RocmEpStream* handle) : provider_(provider), handle_(handle) {
  Release = [](OrtSyncStreamImpl* self) { delete static_cast<Stream*>(self); };
  GetHandle = [](OrtSyncStreamImpl* self) -> void* { return static_cast<Stream*>(self)->handle_; };
  CreateNotification = [](OrtSyncStreamImpl* self, OrtSyncNotificationImpl** notification) {
    return guarded([&] { *notification = new Notification(*static_cast<Stream*>(self)); });
  };
  Flush = [](OrtSyncStreamImpl* self) { return guarded([&] { static_cast<Stream*>(self)->wait(); }); };
  OnSessionRunEnd = [](OrtSyncStreamImpl*) -> OrtStatus* { return nullptr; };
}

Stream::Stream(const Provider& provider) : Stream(provider, nullptr) {
  provider.check(provider.api.create_stream(provider.handle, &handle_));
  is_owned_ = true;
}

Stream::~Stream() {
  if (is_owned_) provider_.api.destroy_stream(provider_.handle, handle_);
}

void Stream::wait() const {
  if (handle_) provider_.check(provider_.api.synchronize_stream(provider_.handle, handle_));
}

}  // namespace rocm_ep
