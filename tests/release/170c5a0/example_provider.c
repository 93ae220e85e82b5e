/* A whole provider, in plain C. It takes float32 LeakyRelu nodes, and runs them on the host.
 *
 *     cc -shared -fPIC -I providers/include providers/example/example_provider.c -o libexample.so
 */
#include <rocm_ep_provider.h>
#include <stdlib.h>
#include <string.h>

#define FLOAT32 1 /* ONNX's TensorProto.FLOAT */
#define DEFAULT_ALPHA 0.01f

/* Passes on the status of a call that fails. */
#define TRY(call)                              \
  do {                                         \
    const RocmEpStatus status_ = (call);       \
    if (status_ != ROCM_EP_OK) return status_; \
  } while (0)

struct RocmEpProvider {
  const RocmEpHost* host;
};

/* One LeakyRelu. Values are numbered: the inputs first, then the result of each step. */
typedef struct Step {
  uint32_t source;
  float alpha;
} Step;

/* Also the blob. It has a step for each node, and then one that copies each output. */
struct RocmEpExecutable {
  uint32_t input_count, node_count, output_count;
  Step steps[];
};

static __thread const char* error_text = "";

static RocmEpStatus fail(RocmEpStatus status, const char* text) {
  error_text = text;
  return status;
}

static RocmEpStatus out_of_memory(void) { return fail(ROCM_EP_OUT_OF_MEMORY, "Out of memory."); }

static const char* last_error(void) { return error_text; }

/* ---- The provider ---- */

static RocmEpStatus count_devices(int32_t* count) {
  *count = 1;
  return ROCM_EP_OK;
}

static RocmEpStatus open_provider(const RocmEpHost* host, const RocmEpOption* options, size_t count,
                                  RocmEpProvider** provider) {
  (void)options, (void)count;
  if (!(*provider = malloc(sizeof **provider))) return out_of_memory();
  (*provider)->host = host;
  return ROCM_EP_OK;
}

static void close_provider(RocmEpProvider* provider) { free(provider); }

static void describe(RocmEpProvider* provider, RocmEpProviderInfo* info) {
  (void)provider;
  *info = (RocmEpProviderInfo){.target = "example"};
}

/* ---- Choosing and compiling nodes ---- */

static RocmEpStatus answer(const RocmEpHost* host, RocmEpGraph* graph, size_t index) {
  RocmEpNode node;
  RocmEpValue input;
  TRY(host->get_node(graph, index, &node));
  if (strcmp(node.op_type, "LeakyRelu") != 0 || node.domain[0] || node.inputs.count != 1 || node.outputs.count != 1) {
    return host->decline_node(graph, index, "it is not LeakyRelu");
  }
  TRY(host->get_value(graph, node.inputs.items[0], &input));
  if (input.tensor.element_type != FLOAT32) return host->decline_node(graph, index, "its input is not float32");
  if (input.is_constant) return host->decline_node(graph, index, "its input is a constant");
  return host->take_node(graph, index);
}

static RocmEpStatus get_capability(RocmEpProvider* provider, RocmEpGraph* graph) {
  RocmEpGraphInfo info;
  TRY(provider->host->get_graph_info(graph, &info));
  for (size_t i = 0; i < info.node_count; ++i) TRY(answer(provider->host, graph, i));
  return ROCM_EP_OK;
}

static size_t size_of(size_t step_count) { return sizeof(RocmEpExecutable) + step_count * sizeof(Step); }

static uint32_t find_name(const char* const* names, size_t count, const char* name) {
  uint32_t number = 0;
  while (number < count && strcmp(names[number], name) != 0) ++number;
  return number;
}

/* `names` has room for the name of every input and of every node's result. */
static RocmEpStatus write_steps(const RocmEpHost* host, RocmEpGraph* graph, const RocmEpGraphInfo* info,
                                const char** names, Step* step) {
  size_t count = 0;
  for (; count < info->inputs.count; ++count) names[count] = info->inputs.items[count];
  for (size_t i = 0; i < info->node_count; ++i) {
    RocmEpNode node;
    RocmEpAttribute alpha;
    TRY(host->get_node(graph, i, &node));
    TRY(host->get_attribute(graph, i, "alpha", &alpha));
    *step++ = (Step){find_name(names, count, node.inputs.items[0]),
                     alpha.kind == ROCM_EP_ATTRIBUTE_FLOATS ? *(const float*)alpha.items : DEFAULT_ALPHA};
    names[count++] = node.outputs.items[0];
  }
  for (size_t i = 0; i < info->outputs.count; ++i) *step++ = (Step){find_name(names, count, info->outputs.items[i]), 1};
  return ROCM_EP_OK;
}

static RocmEpStatus compile(RocmEpProvider* provider, RocmEpGraph* graph, int32_t complete) {
  (void)complete; /* every blob serves all inputs */
  RocmEpGraphInfo info;
  TRY(provider->host->get_graph_info(graph, &info));
  const size_t size = size_of(info.node_count + info.outputs.count);
  RocmEpExecutable* const blob = malloc(size);
  const char** const names = calloc(info.inputs.count + info.node_count, sizeof *names);
  RocmEpStatus status = blob && names ? write_steps(provider->host, graph, &info, names, blob->steps) : out_of_memory();
  if (status == ROCM_EP_OK) {
    blob->input_count = info.inputs.count;
    blob->node_count = info.node_count;
    blob->output_count = info.outputs.count;
    status = provider->host->set_blob(graph, blob, size, 0);
  }
  free(names);
  free(blob);
  return status;
}

/* ---- Loading and running ---- */

static int is_sound(const RocmEpExecutable* blob, size_t size) {
  if (size < size_of(0)) return 0;
  const size_t step_count = (size_t)blob->node_count + blob->output_count;
  if (size != size_of(step_count)) return 0;
  for (size_t i = 0; i < step_count; ++i) {
    if (blob->steps[i].source >= blob->input_count + i) return 0;
  }
  return 1;
}

static RocmEpStatus load(RocmEpProvider* provider, const void* blob, size_t size, RocmEpExecutable** executable) {
  (void)provider;
  if (!(*executable = malloc(size + 1))) return out_of_memory();
  if (is_sound(memcpy(*executable, blob, size), size)) return ROCM_EP_OK;
  free(*executable);
  return fail(ROCM_EP_INVALID_BLOB, "The example provider's blob is damaged. Compile the model again.");
}

static void unload(RocmEpExecutable* executable) { free(executable); }

static size_t count_elements(const RocmEpTensor* tensor) {
  size_t count = 1;
  for (int64_t axis = 0; axis < tensor->rank; ++axis) count *= tensor->dims[axis];
  return count;
}

/* The input from which a value comes. */
static const RocmEpTensor* origin_of(const RocmEpExecutable* executable, const RocmEpRun* run, size_t value) {
  while (value >= executable->input_count) value = executable->steps[value - executable->input_count].source;
  return &run->inputs[value];
}

static float evaluate(const RocmEpExecutable* executable, size_t value, float input) {
  if (value < executable->input_count) return input;
  const Step step = executable->steps[value - executable->input_count];
  const float x = evaluate(executable, step.source, input);
  return x < 0 ? step.alpha * x : x;
}

/* The results wait in run->state, because the host may give an output the memory of an input. */
static RocmEpStatus start_run(RocmEpExecutable* executable, RocmEpRun* run) {
  if (run->input_count != executable->input_count || run->output_count != executable->output_count) {
    return fail(ROCM_EP_INVALID_INPUT, "The run has the wrong number of inputs or outputs.");
  }
  const size_t first_output = (size_t)executable->input_count + executable->node_count;
  size_t total = 0;
  for (size_t i = 0; i < run->output_count; ++i) {
    const RocmEpTensor* const origin = origin_of(executable, run, first_output + i);
    if (origin->element_type != FLOAT32) return fail(ROCM_EP_INVALID_INPUT, "Every input must be float32.");
    run->outputs[i] = *origin; /* its type and shape; the host then sets `data` */
    total += count_elements(origin);
  }
  float* result = run->state = calloc(total + 1, sizeof(float));
  if (!result) return out_of_memory();
  for (size_t i = 0; i < run->output_count; ++i) {
    const RocmEpTensor* const origin = origin_of(executable, run, first_output + i);
    const float* const x = origin->data;
    for (size_t j = 0, n = count_elements(origin); j < n; ++j) *result++ = evaluate(executable, first_output + i, x[j]);
  }
  return ROCM_EP_OK;
}

static void cancel_run(RocmEpExecutable* executable, RocmEpRun* run) {
  (void)executable;
  free(run->state);
  run->state = NULL;
}

static RocmEpStatus finish_run(RocmEpExecutable* executable, RocmEpRun* run) {
  const float* result = run->state;
  for (size_t i = 0; i < run->output_count; ++i) {
    const size_t count = count_elements(&run->outputs[i]);
    if (count > 0) memcpy(run->outputs[i].data, result, count * sizeof(float));
    result += count;
  }
  run->launches = run->arena_bytes = 0;
  cancel_run(executable, run);
  return ROCM_EP_OK;
}

const RocmEpProviderApi* rocm_ep_get_provider_api(uint32_t host_abi_version) {
  static const RocmEpProviderApi api = {
      .abi_version = ROCM_EP_ABI_VERSION,
      .last_error = last_error,
      .count_devices = count_devices,
      .open = open_provider,
      .close = close_provider,
      .describe = describe,
      .get_capability = get_capability,
      .compile = compile,
      .load = load,
      .unload = unload,
      .start_run = start_run,
      .finish_run = finish_run,
      .cancel_run = cancel_run,
      /* It has no device memory and no streams, so the rest are NULL. */
  };
  (void)host_abi_version;
  return &api;
}
