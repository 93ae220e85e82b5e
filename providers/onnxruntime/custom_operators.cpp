// Tells ONNX Runtime the types of the user's operators, without which it refuses to load a model that has them.
// They have no kernels there: our provider claims their nodes like any others.
#include <list>
#include <mutex>
#include <sstream>

#include "ort.h"
#include "service.h"

namespace rocm_ep {
namespace {

// An operator, with one choice of its types.
class TypedOperator : public OrtCustomOp {
 public:
  // "DOMAIN NAME", then the number of inputs and their element types, then the same for the outputs.
  explicit TypedOperator(const std::string& description) {
    std::istringstream words(description);
    words >> domain >> name_;
    for (auto* const types : {&inputs_, &outputs_}) {
      size_t count = 0;
      words >> count;
      for (unsigned type = 0; count-- > 0 && words >> type;) types->push_back(ONNXTensorElementDataType(type));
    }
    // Version 8 has all that a fixed signature needs, and later ones demand more functions.
    version = 8;
    GetInputCharacteristic = GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_REQUIRED; };
    GetName = [](const OrtCustomOp* self) { return of(self).name_.c_str(); };
    GetExecutionProviderType = [](const OrtCustomOp*) { return "rocm-ep"; };  // no provider's name
    GetInputTypeCount = [](const OrtCustomOp* self) { return of(self).inputs_.size(); };
    GetInputType = [](const OrtCustomOp* self, size_t index) { return of(self).inputs_[index]; };
    GetOutputTypeCount = [](const OrtCustomOp* self) { return of(self).outputs_.size(); };
    GetOutputType = [](const OrtCustomOp* self, size_t index) { return of(self).outputs_[index]; };
  }

  std::string domain;

 private:
  static const TypedOperator& of(const OrtCustomOp* self) { return *static_cast<const TypedOperator*>(self); }

  std::string name_;
  std::vector<ONNXTensorElementDataType> inputs_, outputs_;
};

struct Domains {
  std::list<TypedOperator> operators;
  std::map<std::string, OrtCustomOpDomain*> by_name;
};

// Sessions keep pointers to these, so they are never freed, and each list of operators is made once.
const Domains& domains_of(const std::vector<std::string>& descriptions) {
  static std::mutex mutex;
  static auto& made = *new std::map<std::vector<std::string>, Domains>;
  const std::lock_guard lock(mutex);
  if (const auto found = made.find(descriptions); found != made.end()) return found->second;
  Domains domains;
  for (const std::string& description : descriptions) {
    const TypedOperator& typed = domains.operators.emplace_back(description);
    OrtCustomOpDomain*& domain = domains.by_name[typed.domain];
    if (!domain) domain = get<OrtCustomOpDomain*>(ort.CreateCustomOpDomain, typed.domain.c_str());
    check(ort.CustomOpDomain_Add(domain, &typed));
  }
  return made[descriptions] = std::move(domains);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  const bool is_supported = ort.CreateCustomOpDomain || ort.load(*base);
  return guarded([&] {
    if (!is_supported) fail(ROCM_EP_UNAVAILABLE, "rocm-ep's plugin needs ONNX Runtime 1.30 or later. Upgrade it.");
    if (!AttachedService::exists()) {
      fail(ROCM_EP_UNAVAILABLE, "Custom operators are defined in Python. Run the model there, or compile it there ",
           "with `ep.context_enable`, and load the result here.");
    }
    Question question;
    question.json.add_object([&] { question.json.key("kind").add("operators"); });
    std::vector<std::string> descriptions;
    AttachedService().ask(question,
                          [&](std::string_view, std::string_view content) { descriptions.emplace_back(content); });
    for (const auto& [name, domain] : domains_of(descriptions).by_name) check(ort.AddCustomOpDomain(options, domain));
  });
}

}  // namespace rocm_ep
