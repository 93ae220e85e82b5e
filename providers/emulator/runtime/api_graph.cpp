// HIP's explicit graphs, of kernel nodes only.
#include <queue>

#include "launch.h"
#include "stream.h"

namespace emulator {
namespace {

struct Node {
  hipGraphNode_t handle;
  std::shared_ptr<const Launch> launch;
  std::vector<size_t> successors;
  size_t dependency_count;
};

struct Graph {
  std::mutex mutex;
  std::vector<Node> nodes;  // an executable graph has them in the order in which they run
  std::map<hipGraphNode_t, size_t> positions;

  void add(Node node) {
    positions[node.handle] = nodes.size();
    nodes.push_back(std::move(node));
  }

  size_t position_of(hipGraphNode_t handle) const {
    const auto found = positions.find(handle);
    if (found == positions.end()) fail(hipErrorInvalidValue, "the node is not in this graph");
    return found->second;
  }
};

Handles<hipGraph_t, Graph>& graphs() {
  static auto& instance = *new Handles<hipGraph_t, Graph>("graph");
  return instance;
}

Handles<hipGraphExec_t, Graph>& executables() {
  static auto& instance = *new Handles<hipGraphExec_t, Graph>("executable graph");
  return instance;
}

// Of the nodes that are ready the newest goes first, so that a missing dependency shows.
std::shared_ptr<Graph> put_in_running_order(std::vector<Node> nodes) {
  std::priority_queue<size_t> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].dependency_count == 0) ready.push(i);
  }
  auto result = std::make_shared<Graph>();
  while (!ready.empty()) {
    const Node& node = nodes[ready.top()];
    ready.pop();
    result->add({node.handle, node.launch, {}, 0});
    for (const size_t successor : node.successors) {
      if (--nodes[successor].dependency_count == 0) ready.push(successor);
    }
  }
  return result;
}

}  // namespace

HIP_API hipError_t hipGraphCreate(hipGraph_t* graph, unsigned flags) {
  return api([&] {
    if (flags != 0) fail(hipErrorInvalidValue, "the flags must be 0");
    hipGraph_t& result = required(graph);
    result = graphs().add(std::make_shared<Graph>());
  });
}

HIP_API hipError_t hipGraphDestroy(hipGraph_t graph) {
  return api([&] { graphs().remove(graph); });
}

HIP_API hipError_t hipGraphAddKernelNode(hipGraphNode_t* node, hipGraph_t handle, const hipGraphNode_t* dependencies,
                                         size_t dependency_count, const hipKernelNodeParams* request) {
  return api([&] {
    hipGraphNode_t& result = required(node);
    const auto launch = std::make_shared<const Launch>(required(request));
    const auto graph = graphs().get(handle);
    const std::lock_guard lock(graph->mutex);
    std::vector<size_t> before;
    for (size_t i = 0; i < dependency_count; ++i) before.push_back(graph->position_of((&required(dependencies))[i]));
    for (const size_t position : before) graph->nodes[position].successors.push_back(graph->nodes.size());
    result = reinterpret_cast<hipGraphNode_t>(next_handle_value());
    graph->add({result, launch, {}, dependency_count});
  });
}

HIP_API hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* executable, hipGraph_t handle, unsigned long long) {
  return api([&] {
    hipGraphExec_t& result = required(executable);
    const auto graph = graphs().get(handle);
    const std::lock_guard lock(graph->mutex);
    result = executables().add(put_in_running_order(graph->nodes));
  });
}

HIP_API hipError_t hipGraphExecKernelNodeSetParams(hipGraphExec_t handle, hipGraphNode_t node,
                                                   const hipKernelNodeParams* request) {
  return api([&] {
    const auto launch = std::make_shared<const Launch>(required(request));
    const auto graph = executables().get(handle);
    const std::lock_guard lock(graph->mutex);
    graph->nodes[graph->position_of(node)].launch = launch;
  });
}

HIP_API hipError_t hipGraphLaunch(hipGraphExec_t handle, hipStream_t stream_handle) {
  return api([&] {
    const auto stream = find_stream(stream_handle);
    const auto graph = executables().get(handle);
    const std::lock_guard lock(graph->mutex);
    for (const Node& node : graph->nodes) node.launch->check_device(stream->device());
    for (const Node& node : graph->nodes) stream->enqueue([launch = node.launch] { launch->run(); });
  });
}

HIP_API hipError_t hipGraphExecDestroy(hipGraphExec_t executable) {
  return api([&] { executables().remove(executable); });
}

}  // namespace emulator
