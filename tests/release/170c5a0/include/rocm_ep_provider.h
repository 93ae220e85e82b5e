/* The interface between a host (rocm-ep's session, or its ONNX Runtime plugin) and an execution provider
 * (a shared library).
 *
 * A library exports one function, rocm_ep_get_provider_api. Any function of its table may be called from any thread,
 * and from several at once. Strings are UTF-8. What a caller passes is valid only during the call, unless stated.
 */
#ifndef ROCM_EP_PROVIDER_H
#define ROCM_EP_PROVIDER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ROCM_EP_ABI_VERSION 3
#define ROCM_EP_MAX_RANK 32

typedef enum RocmEpStatus {
  ROCM_EP_OK = 0,
  ROCM_EP_FAILED = 1,
  ROCM_EP_UNAVAILABLE = 2,   /* no runtime, or no such device: the host moves on to its next provider */
  ROCM_EP_INVALID_INPUT = 3, /* an option or a tensor is at fault */
  ROCM_EP_INVALID_BLOB = 4,
  ROCM_EP_OUT_OF_MEMORY = 5,
  ROCM_EP_NEEDS_COMPLETE = 6, /* these inputs need the blob that compile() gives with `complete` set */
  ROCM_EP_HOST_FAILED = 7     /* a function of the host failed, and the host knows why: pass it on */
} RocmEpStatus;

typedef enum RocmEpMemory {
  ROCM_EP_MEMORY_HOST = 0,
  ROCM_EP_MEMORY_DEVICE = 1,
  ROCM_EP_MEMORY_PINNED = 2, /* the host's, and known to the device's runtime */
  ROCM_EP_MEMORY_MANAGED = 3 /* in reach of the host and of every device; in a tensor, it counts as DEVICE */
} RocmEpMemory;

typedef struct RocmEpLocation {
  int32_t memory;    /* a RocmEpMemory */
  int32_t device_id; /* -1 for host and pinned memory */
} RocmEpLocation;

/* Dense and row-major. */
typedef struct RocmEpTensor {
  void* data;           /* may be NULL where there are no elements */
  int32_t element_type; /* ONNX's TensorProto.DataType */
  int32_t memory;       /* HOST or DEVICE, or see start_run; a provider that can `locate` finds out where an input is */
  int64_t rank;
  int64_t dims[ROCM_EP_MAX_RANK];
} RocmEpTensor;

typedef struct RocmEpOption {
  const char* key;
  const char* value;
} RocmEpOption;

/* ---- The graph view. The host builds only what is asked for, and keeps it until the provider's call returns. ---- */

typedef struct RocmEpGraph RocmEpGraph;

typedef struct RocmEpNames {
  const char* const* items;
  size_t count;
} RocmEpNames;

typedef struct RocmEpGraphInfo {
  size_t node_count; /* nodes are in topological order */
  RocmEpNames inputs;
  RocmEpNames outputs;
} RocmEpGraphInfo;

typedef struct RocmEpNode {
  const char* name;
  const char* op_type;
  const char* domain; /* "" for ONNX's own */
  int64_t opset;
  RocmEpNames inputs; /* "" stands for an omitted optional input or output */
  RocmEpNames outputs;
  RocmEpNames attributes;
} RocmEpNode;

typedef struct RocmEpValue {
  /* element_type is 0, and rank or a dim is -1, where unknown. Only a constant has data, and only a constant's
   * dims can be relied on. */
  RocmEpTensor tensor;
  int32_t is_constant;
} RocmEpValue;

typedef enum RocmEpAttributeKind {
  ROCM_EP_ATTRIBUTE_ABSENT = 0,
  ROCM_EP_ATTRIBUTE_INTS = 1,    /* int64_t; an empty list is also of this kind */
  ROCM_EP_ATTRIBUTE_FLOATS = 2,  /* float */
  ROCM_EP_ATTRIBUTE_STRINGS = 3, /* const char* */
  ROCM_EP_ATTRIBUTE_TENSORS = 4, /* RocmEpTensor */
  ROCM_EP_ATTRIBUTE_GRAPHS = 5   /* RocmEpGraph* */
} RocmEpAttributeKind;

/* A single value is a list of one. */
typedef struct RocmEpAttribute {
  int32_t kind;
  size_t count;
  const void* items;
} RocmEpAttribute;

typedef struct RocmEpHost {
  RocmEpStatus (*get_graph_info)(RocmEpGraph* graph, RocmEpGraphInfo* info);
  RocmEpStatus (*get_node)(RocmEpGraph* graph, size_t index, RocmEpNode* node);
  RocmEpStatus (*get_attribute)(RocmEpGraph* graph, size_t node, const char* name, RocmEpAttribute* attribute);
  RocmEpStatus (*get_value)(RocmEpGraph* graph, const char* name, RocmEpValue* value);

  /* How get_capability answers. A node that gets neither call is declined. */
  RocmEpStatus (*take_node)(RocmEpGraph* graph, size_t node);
  RocmEpStatus (*decline_node)(RocmEpGraph* graph, size_t node, const char* reason);

  /* How compile answers. The host copies the blob. */
  RocmEpStatus (*set_blob)(RocmEpGraph* graph, const void* blob, size_t size, size_t kernels_compiled);
  RocmEpStatus (*report_progress)(RocmEpGraph* graph, size_t done, size_t total);

  /* rocm-ep's own compiler answers in the provider's place, with a plan for `target`. NULL in a host without it. */
  RocmEpStatus (*plan_capability)(RocmEpGraph* graph, const char* target, const RocmEpOption* options, size_t count);
  RocmEpStatus (*plan_compile)(RocmEpGraph* graph, const char* target, const RocmEpOption* options, size_t count,
                               int32_t complete);
} RocmEpHost;

/* ---- The provider. It defines these three types as it likes. ---- */

typedef struct RocmEpProvider RocmEpProvider;     /* one device and one set of options */
typedef struct RocmEpExecutable RocmEpExecutable; /* a loaded blob */
typedef struct RocmEpStream RocmEpStream;         /* for our providers, a hipStream_t or a CUstream */

/* The runtime's default stream, since NULL means no stream here. */
#define ROCM_EP_DEFAULT_STREAM ((RocmEpStream*)1)

/* Its pointers stay valid until the provider is closed. */
typedef struct RocmEpProviderInfo {
  const char* target; /* what blobs are compiled for, such as "gfx1100" */
  int32_t device_id;
  const RocmEpOption* options; /* every option that the provider understands, with its value in effect */
  size_t option_count;
  /* The host sets the rest to NULL beforehand. */
  const char* warnings;      /* for the host to log, a line each */
  RocmEpStream* user_stream; /* the stream that the options name, which the host gives to each run */
  RocmEpStream* own_stream;  /* one that lasts as long as the process, on which other libraries hand tensors over */
} RocmEpProviderInfo;

/* `label` says which nodes the kernel is for. Times are in microseconds, from the start of the run's first launch. */
typedef void (*RocmEpReportLaunch)(const char* kernel, const char* label, double start, double duration);

/* One run. The host keeps it, and all that it points to, alive from start_run until finish_run or cancel_run. */
typedef struct RocmEpRun {
  const RocmEpTensor* inputs; /* in the order of the compiled graph's inputs */
  size_t input_count;
  RocmEpTensor* outputs;
  size_t output_count;
  RocmEpStream* stream; /* the work is ordered after what is on this stream; NULL lets the provider choose */
  void* state;          /* for the provider's own use */
  uint64_t launches;    /* these two are set by finish_run */
  uint64_t arena_bytes;
  RocmEpReportLaunch report_launch; /* NULL unless the host is profiling; finish_run may call it for each launch */
  int32_t (*should_stop)(
      void); /* may be NULL; a long start_run may call it, on its own thread, and fail if it is true */
} RocmEpRun;

typedef struct RocmEpProviderApi {
  uint32_t abi_version; /* the first member in every version */

  /* Why this thread's last call failed, and the way out. */
  const char* (*last_error)(void);

  RocmEpStatus (*count_devices)(int32_t* count);
  /* `host` outlives the provider. Options that the provider does not know are ignored. */
  RocmEpStatus (*open)(const RocmEpHost* host, const RocmEpOption* options, size_t count, RocmEpProvider** provider);
  /* Called after its executables, memory and streams have been released. */
  void (*close)(RocmEpProvider* provider);
  void (*describe)(RocmEpProvider* provider, RocmEpProviderInfo* info);

  RocmEpStatus (*get_capability)(RocmEpProvider* provider, RocmEpGraph* graph);
  /* `graph` holds only nodes that the provider took. Unless `complete` is set, the blob may leave out rare inputs. */
  RocmEpStatus (*compile)(RocmEpProvider* provider, RocmEpGraph* graph, int32_t complete);
  /* A blob may come from a file, so check it. */
  RocmEpStatus (*load)(RocmEpProvider* provider, const void* blob, size_t size, RocmEpExecutable** executable);
  void (*unload)(RocmEpExecutable* executable);

  /* A run has two steps, so that the host allocates the outputs while the device works.
   * start_run finds `memory` set in each output, and sets its element type, rank and dims. If it succeeds, the host
   * sets each output's `data` and calls finish_run, which returns once they are filled; or it calls cancel_run.
   * If the provider can `locate`, an output may be PINNED: it is then copied straight to its `data`, wherever that is.
   */
  RocmEpStatus (*start_run)(RocmEpExecutable* executable, RocmEpRun* run);
  RocmEpStatus (*finish_run)(RocmEpExecutable* executable, RocmEpRun* run);
  void (*cancel_run)(RocmEpExecutable* executable, RocmEpRun* run);

  /* Device memory. All NULL in a provider that works in host memory alone. `memory` is DEVICE or PINNED. */
  RocmEpStatus (*allocate)(RocmEpProvider* provider, size_t size, RocmEpMemory memory, void** address);
  void (*deallocate)(RocmEpProvider* provider, void* address);
  /* With a stream, the copy is only queued on it. With NULL, it is done on return. The memories are what the
   * caller believes, and either may turn out to be another device's. */
  RocmEpStatus (*copy)(RocmEpProvider* provider, void* to, RocmEpMemory to_memory, const void* from,
                       RocmEpMemory from_memory, size_t size, RocmEpStream* stream);
  /* Asks the runtime where a range is, and fails if it is nowhere. With a NULL provider, no device is opened. */
  RocmEpStatus (*locate)(RocmEpProvider* provider, const void* address, size_t size, RocmEpLocation* location);
  /* Frees the device memory that is only kept for later: spare blocks, and the arenas of runs that have ended. */
  RocmEpStatus (*trim)(RocmEpProvider* provider);

  /* Streams. All NULL in a provider that has none. */
  RocmEpStatus (*create_stream)(RocmEpProvider* provider, RocmEpStream** stream);
  void (*destroy_stream)(RocmEpProvider* provider, RocmEpStream* stream);
  /* With NULL, it waits for all the work on the device. */
  RocmEpStatus (*synchronize_stream)(RocmEpProvider* provider, RocmEpStream* stream);
} RocmEpProviderApi;

/* Returns the table for the host's version if the library has one, else any other: the host then names both. */
__attribute__((visibility("default"))) const RocmEpProviderApi* rocm_ep_get_provider_api(uint32_t host_abi_version);

#ifdef __cplusplus
}
#endif

#endif /* ROCM_EP_PROVIDER_H */
