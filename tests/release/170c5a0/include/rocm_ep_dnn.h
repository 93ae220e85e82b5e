/* For extensions that call the vendor's DNN library, MIOpen or cuDNN, on a provider's stream.
 *
 * Our two provider libraries export rocm_ep_get_dnn_api beside rocm_ep_get_provider_api. The DNN library is loaded
 * on first use, and where there is none a call returns ROCM_EP_UNAVAILABLE. After a failure, the provider API's
 * last_error has the message. Any thread may call. Element types are ONNX's numbers, as in RocmEpTensor.
 */
#ifndef ROCM_EP_DNN_H
#define ROCM_EP_DNN_H

#include "rocm_ep_provider.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ROCM_EP_DNN_VERSION 1

/* Owns one of the DNN library's descriptors. Destroy it before its provider is closed. */
typedef struct RocmEpDescriptor RocmEpDescriptor;

/* A dense tensor or filter, of rank 4 or 5. The dims are N, C, H, W or K, C, R, S, whatever the layout. */
typedef struct RocmEpDnnTensor {
  int32_t element_type;
  int32_t channels_last;
  int32_t rank;
  int32_t dims[5];
} RocmEpDnnTensor;

/* A cross-correlation, as ONNX's Conv is, with equal padding at both ends. Halves are summed in float32. */
typedef struct RocmEpDnnConvolution {
  int32_t element_type;
  int32_t spatial_rank; /* 2 or 3 */
  int32_t pads[3], strides[3], dilations[3];
  int32_t groups;
} RocmEpDnnConvolution;

typedef enum RocmEpDnnCell { ROCM_EP_RNN_RELU, ROCM_EP_RNN_TANH, ROCM_EP_LSTM, ROCM_EP_GRU } RocmEpDnnCell;

typedef struct RocmEpDnnRnn {
  int32_t element_type;
  int32_t cell; /* a RocmEpDnnCell */
  int32_t input_size, hidden_size, layers;
  int32_t bidirectional, has_bias;
  const RocmEpDescriptor* dropout; /* between layers; it must outlive the RNN's descriptor */
} RocmEpDnnRnn;

typedef struct RocmEpDnnApi {
  uint32_t version;
  const char* library_name; /* "MIOpen" or "cuDNN" */

  /* A function of the very library that made the handles, so that an extension need not link one. */
  RocmEpStatus (*find_function)(RocmEpProvider* provider, const char* name, void** function);
  /* This thread's miopenHandle_t or cudnnHandle_t for the provider's device. It is bound to `stream` until this
   * thread next uses this table or runs a model. NULL means user_compute_stream, or else the provider's own_stream.
   * The device must be the thread's current one while you use the handle. Do not destroy it. */
  RocmEpStatus (*get_handle)(RocmEpProvider* provider, RocmEpStream* stream, void** handle);
  /* The miopenDataType_t or cudnnDataType_t. */
  RocmEpStatus (*map_type)(int32_t element_type, int32_t* library_type);

  RocmEpStatus (*create_tensor)(RocmEpProvider* provider, const RocmEpDnnTensor* tensor, RocmEpDescriptor** made);
  RocmEpStatus (*create_filter)(RocmEpProvider* provider, const RocmEpDnnTensor* filter, RocmEpDescriptor** made);
  RocmEpStatus (*create_convolution)(RocmEpProvider* provider, const RocmEpDnnConvolution* convolution,
                                     RocmEpDescriptor** made);
  /* It also owns the states of its random numbers, on the device. */
  RocmEpStatus (*create_dropout)(RocmEpProvider* provider, float ratio, uint64_t seed, RocmEpDescriptor** made);
  RocmEpStatus (*create_rnn)(RocmEpProvider* provider, const RocmEpDnnRnn* rnn, RocmEpDescriptor** made);
  /* The library's own descriptor, such as a miopenTensorDescriptor_t. */
  void* (*native)(const RocmEpDescriptor* descriptor);
  void (*destroy)(RocmEpDescriptor* descriptor);

  /* Queues y = convolution(x, w), with y laid out like x. A thread's first call for a shape searches for an
   * algorithm, as the provider's miopen_conv_* options say, and waits. The provider API's trim frees the workspace. */
  RocmEpStatus (*convolve)(RocmEpProvider* provider, RocmEpStream* stream, const RocmEpDnnConvolution* convolution,
                           const RocmEpDnnTensor* input, const void* x, const RocmEpDnnTensor* filter, const void* w,
                           void* y);
} RocmEpDnnApi;

/* NULL if the library does not have that version of the table. */
__attribute__((visibility("default"))) const RocmEpDnnApi* rocm_ep_get_dnn_api(uint32_t version);

#ifdef __cplusplus
}
#endif
#endif
