#include "rolling_graph.h"

#include <algorithm>

namespace rocm_ep {
namespace {

constexpr unsigned kSimilarRunsBeforeGraph = 3;

bool have_same_kernels(const Binding& a, const Binding& b) {
  const auto outline = [](const Launch& launch) { return std::pair(launch.kernel, launch.argument_count); };
  return std::ranges::equal(a.launches, b.launches, {}, outline, outline);
}

// Of two bindings with the same kernels.
bool differ_at(const Binding& a, const Binding& b, size_t index) {
  const Launch &left = a.launches[index], &right = b.launches[index];
  const auto arguments = a.arguments.begin() + left.first_argument;
  return left.grid.x != right.grid.x || left.grid.y != right.grid.y || left.grid.z != right.grid.z ||
         !std::equal(arguments, arguments + left.argument_count, b.arguments.begin() + right.first_argument);
}

// The device idles while nodes are set, and works while plain launches go out, so most must stay as they are.
bool are_similar(const Binding& a, const Binding& b) {
  if (!have_same_kernels(a, b)) return false;
  size_t changed = 0;
  for (size_t i = 0; i < a.launches.size(); ++i) changed += differ_at(a, b, i);
  return 2 * changed <= a.launches.size();
}

}  // namespace

void RollingGraph::launch(const Binding& binding, CUstream stream) {
  const bool is_similar = are_similar(previous_, binding);
  similar_runs_ = is_similar ? similar_runs_ + 1 : 0;
  if (is_similar && graph_.executable && have_same_kernels(in_graph_, binding)) {
    Graph graph = std::move(graph_);  // a failure must not leave one that is half changed
    for (size_t i = 0; i < binding.launches.size(); ++i) {
      if (differ_at(in_graph_, binding, i)) launcher_.update_node(graph, binding, i);
    }
    ROCM_EP_CALL(driver_, cuGraphLaunch, graph.executable.get(), stream);
    in_graph_ = binding;
    graph_ = std::move(graph);
  } else {
    launcher_.launch(binding, stream);
    if (similar_runs_ == kSimilarRunsBeforeGraph) {
      graph_ = {};
      in_graph_ = binding;
      graph_ = launcher_.build_graph(binding);
    }
  }
  previous_ = binding;
}

}  // namespace rocm_ep
