/* A third party's provider that asks the host's compiler for its plans, and runs them on the ROCm library.
 * So the released header meets both today's host and today's library. ROCM_LIBRARY is that library's path.
 */
#include <dlfcn.h>
#include <rocm_ep_provider.h>

static const RocmEpProviderApi* rocm;
static const RocmEpHost* host;

static RocmEpStatus open_provider(const RocmEpHost* given, const RocmEpOption* options, size_t count,
                                  RocmEpProvider** provider) {
  host = given;
  return rocm->open(given, options, count, provider);
}

static RocmEpStatus get_capability(RocmEpProvider* provider, RocmEpGraph* graph) {
  RocmEpProviderInfo info = {0};
  rocm->describe(provider, &info);
  return host->plan_capability(graph, info.target, info.options, info.option_count);
}

static RocmEpStatus compile(RocmEpProvider* provider, RocmEpGraph* graph, int32_t complete) {
  RocmEpProviderInfo info = {0};
  rocm->describe(provider, &info);
  const RocmEpStatus status = host->report_progress(graph, 0, 1);
  if (status != ROCM_EP_OK) return status;
  return host->plan_compile(graph, info.target, info.options, info.option_count, complete);
}

const RocmEpProviderApi* rocm_ep_get_provider_api(uint32_t host_abi_version) {
  static RocmEpProviderApi api;
  const RocmEpProviderApi* (*get_api)(uint32_t);
  (void)host_abi_version;
  *(void**)&get_api = dlsym(dlopen(ROCM_LIBRARY, RTLD_NOW), "rocm_ep_get_provider_api");
  rocm = get_api(ROCM_EP_ABI_VERSION);
  api = *rocm;
  api.open = open_provider;
  api.get_capability = get_capability;
  api.compile = compile;
  return &api;
}
