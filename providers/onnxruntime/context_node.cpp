#include "context_node.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace rocm_ep {
namespace {

namespace fs = std::filesystem;

constexpr char kOpType[] = "EPContext", kDomain[] = "com.microsoft";
constexpr char kAmdSource[] = "ROCMExecutionProvider", kNvidiaSource[] = "CUDAExecutionProvider";
constexpr char kPathEntry[] = "ep.context_file_path";

// Empty where the node has no such attribute of that type.
std::string attribute_of(const OrtNode* node, std::string_view name, OrtOpAttrType type) {
  for (const OrtOpAttr* attribute : get_list(ort.Node_GetNumAttributes, ort.Node_GetAttributes, node)) {
    if (get<const char*>(ort.OpAttr_GetName, attribute) == name) return read_attribute(attribute, type);
  }
  return "";
}

std::string entry_of(const Entries& entries, const char* key) { return entries.contains(key) ? entries.at(key) : ""; }

fs::path model_path_of(const OrtGraph* graph) { return get<const char*>(ort.Graph_GetModelPath, graph); }

fs::path folder_of(const OrtGraph* graph, const Entries& entries, const std::string& location) {
  for (const fs::path& model : {model_path_of(graph), fs::path(entry_of(entries, kPathEntry))}) {
    if (!model.empty()) return model.parent_path();
  }
  const std::string folder = entry_of(entries, "session.model_external_initializers_file_folder_path");
  if (!folder.empty()) return folder;
  fail(ROCM_EP_INVALID_INPUT, "The model keeps its plan in the file '", location, "', but was given as bytes, so its ",
       "folder is unknown. Give its path, or set the session entry ", kPathEntry, " to it.");
}

// As ONNX Runtime names it. Empty if the compiled model goes to a buffer.
fs::path output_path_of(const OrtGraph* graph, const Entries& entries) {
  if (const std::string chosen = entry_of(entries, kPathEntry); !chosen.empty()) return chosen;
  fs::path model = model_path_of(graph);
  return model.empty() ? model : model.replace_extension().concat("_ctx.onnx");
}

// A session that has mapped the old file keeps it.
void replace_file(const fs::path& path, std::string_view content) {
  const fs::path partial = join(path.string(), ".partial-", getpid());
  std::ofstream file(partial, std::ios::binary);
  file.write(content.data(), content.size());
  file.close();
  if (!file || std::rename(partial.c_str(), path.c_str()) != 0) {
    const char* const cause = std::strerror(errno);
    unlink(partial.c_str());
    fail(ROCM_EP_FAILED, "Cannot write ", path.string(), ": ", cause, ". Set ", kPathEntry, " to another place.");
  }
}

std::vector<const char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<const char*> names;
  for (const std::string& text : texts) names.push_back(text.c_str());
  return names;
}

}  // namespace

bool is_our_context(const OrtNode* node) {
  if (std::strcmp(get<const char*>(ort.Node_GetOperatorType, node), kOpType) != 0 ||
      std::strcmp(get<const char*>(ort.Node_GetDomain, node), kDomain) != 0) {
    return false;
  }
  const std::string source = attribute_of(node, "source", ORT_OP_ATTR_STRING);
  return source == kAmdSource || source == kNvidiaSource;
}

StoredContext::StoredContext(const OrtGraph* graph, const OrtNode* node, const Entries& entries)
    : targets(attribute_of(node, "hardware_architecture", ORT_OP_ATTR_STRING)),
      embedded_(attribute_of(node, "ep_cache_context", ORT_OP_ATTR_STRING)) {
  if (attribute_of(node, "embed_mode", ORT_OP_ATTR_INT) != std::string(sizeof(int64_t), '\0')) return;
  const fs::path location = fs::path(embedded_).lexically_normal();
  if (location.empty() || location.is_absolute() || *location.begin() == "..") {
    fail(ROCM_EP_INVALID_BLOB, "The compiled model's file '", embedded_,
         "' lies outside its folder, so it is not read.");
  }
  const fs::path path = folder_of(graph, entries, embedded_) / location;
  const std::string failure = join("Put ", path.string(), " beside the compiled model. It cannot be read");
  file_ = File::for_reading(path, failure);
  path_ = path;
}

std::string_view StoredContext::read(size_t offset, size_t size) {
  if (path_.empty()) return std::string_view(embedded_).substr(std::min(offset, embedded_.size()), size);
  return last_read_ = file_.read(offset, size);
}

void StoredContext::lend(Question& question) const {
  if (path_.empty()) {
    question.json.key("container");
    return question.attach(embedded_);
  }
  question.json.key("file").add(file_.shared_name());
  question.json.key("path").add(path_);
}

OrtNode* make_context_node(const OrtGraph* graph, const Wiring& wiring, const OrtNode* fused_node, size_t number,
                           std::string_view container, const std::string& targets, const Entries& entries) {
  const fs::path model = output_path_of(graph, entries);
  const int64_t is_embedded = entry_of(entries, "ep.context_embed_mode") == "1" || model.empty();
  const std::string location = join(model.filename().string(), ".", number, ".bin");
  if (!is_embedded) {
    replace_file(model.parent_path() / location, container);
  } else if (container.size() > INT_MAX) {
    fail(ROCM_EP_INVALID_INPUT, "The compiled model is too large for one file. Set ep.context_embed_mode to 0.");
  }

  std::vector<OrtOwned<OrtOpAttr>> owned;
  const auto add = [&](const char* name, const void* data, int length, OrtOpAttrType type) {
    owned.emplace_back(get<OrtOpAttr*>(ort.CreateOpAttr, name, data, length, type), ort.ReleaseOpAttr);
  };
  const auto add_text = [&](const char* name, std::string_view text) {
    add(name, text.data(), text.size(), ORT_OP_ATTR_STRING);
  };
  // ONNX Runtime finds the node by the fused one's name.
  const char* const name = get<const char*>(ort.Node_GetName, fused_node);
  add("embed_mode", &is_embedded, 1, ORT_OP_ATTR_INT);
  add_text("ep_cache_context", is_embedded ? container : location);
  add_text("source", targets.starts_with("sm_") ? kNvidiaSource : kAmdSource);
  add_text("hardware_architecture", targets);
  add_text("partition_name", name);

  std::vector<OrtOpAttr*> attributes;
  for (const auto& attribute : owned) attributes.push_back(attribute.get());
  const auto inputs = pointers_to(wiring.inputs), outputs = pointers_to(wiring.outputs);
  OrtNode* const node = get<OrtNode*>(ort.CreateNode, kOpType, kDomain, name, inputs.data(), inputs.size(),
                                      outputs.data(), outputs.size(), attributes.data(), attributes.size());
  for (size_t i = 0; i < owned.size(); ++i) {
    if (!attributes[i]) static_cast<void>(owned[i].release());  // CreateNode has freed those that it cleared
  }
  return node;
}

}  // namespace rocm_ep
