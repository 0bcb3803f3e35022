// The DSP library's one export: what FastRPC calls, with arguments marshalled by hand.
#include <cstddef>
#include <cstdint>

#include "device/skel/main_thread.h"
#include "wire/rpc.h"

namespace hexatile::device::skel {
namespace {

namespace rpc = wire::rpc;

// FastRPC's remote_arg. Its other forms, handles among them, overlay these bytes.
struct Argument {
  void* data;
  size_t bytes;
};

// Never "bad state", 0x8000040D, which tells the host that the process has died.
constexpr int kFailed = static_cast<int>(0x80000401U);
constexpr int kBadParameter = static_cast<int>(0x8000040EU);
constexpr int kUnsupported = static_cast<int>(0x80000414U);

constexpr uint32_t kOpenScalars = 0x00020001;
constexpr uint32_t kCloseScalars = 0x01000010;
constexpr uint64_t kHandle = 1;

constinit MainThread main_thread;

// Calls method(input, output) on copies, because the driver's buffers may be unaligned.
template <class Input, class Output, class Method>
int exchange(const Argument* arguments, Method method) {
  if (arguments[0].bytes != sizeof(Input) || arguments[1].bytes != sizeof(Output)) return kBadParameter;
  Input input;
  Output output;
  __builtin_memcpy(&input, arguments[0].data, sizeof(input));
  if (!method(input, output)) return kFailed;
  __builtin_memcpy(arguments[1].data, &output, sizeof(output));
  return 0;
}

int invoke(uint32_t scalars, Argument* arguments) {
  switch (scalars) {
    case kOpenScalars:
      __builtin_memcpy(static_cast<void*>(&arguments[2]), &kHandle, sizeof(kHandle));
      return 0;
    case kCloseScalars:
    case rpc::scalars(rpc::Method::kStop, 0, 0):
      main_thread.stop();
      return 0;
    case rpc::scalars(rpc::Method::kStart, 1, 1):
      return exchange<rpc::Start, rpc::Started>(arguments,
                                                [](const rpc::Start& start, rpc::Started& started) {
                                                  if (main_thread.is_running()) return false;
                                                  started = main_thread.start(start);
                                                  return true;
                                                });
    case rpc::scalars(rpc::Method::kSubmit, 1, 1):
      return exchange<rpc::Request, rpc::Reply>(
          arguments,
          [](const rpc::Request& request, rpc::Reply& reply) { return main_thread.call(request, reply); });
    default:
      return kUnsupported;
  }
}

}  // namespace
}  // namespace hexatile::device::skel

extern "C" __attribute__((visibility("default"))) int hexatile_skel_handle_invoke(uint64_t /*handle*/,
                                                                                  uint32_t scalars,
                                                                                  void* arguments) {
  using namespace hexatile::device::skel;
  return invoke(scalars, static_cast<Argument*>(arguments));
}
