#include "ort/node.h"

#include <stdexcept>

#include "ort/status.h"

namespace splitv::ort {
namespace {

void Require(const Api& api, OrtStatus* status, const char* type, const char* name) {
  if (status == nullptr) return;
  api.ReleaseStatus(status);
  throw std::invalid_argument(std::string("it needs the ") + type + " attribute " + name);
}

template <class T>
std::vector<T> ReadList(const Node& node,
                        Fallible<const OrtKernelInfo*, const char*, T*, std::size_t*> read,
                        const char* type, const char* name) {
  std::size_t count = 0;
  Require(node.api, read(node.info, name, nullptr, &count), type, name);
  std::vector<T> values(count);
  if (count != 0) Require(node.api, read(node.info, name, values.data(), &count), type, name);
  return values;
}

}  // namespace

std::string Node::Name() const {
  std::size_t capacity = 0;
  Check(api, api.KernelInfo_GetNodeName(info, nullptr, &capacity));
  std::vector<char> name(capacity);
  Check(api, api.KernelInfo_GetNodeName(info, name.data(), &capacity));
  return name.data();
}

std::size_t Node::OutputCount() const {
  std::size_t count = 0;
  Check(api, api.KernelInfo_GetOutputCount(info, &count));
  return count;
}

std::int64_t Node::Int(const char* name) const {
  std::int64_t value = 0;
  Require(api, api.KernelInfoGetAttribute_int64(info, name, &value), "integer", name);
  return value;
}

float Node::Float(const char* name) const {
  float value = 0;
  Require(api, api.KernelInfoGetAttribute_float(info, name, &value), "float", name);
  return value;
}

std::vector<std::int64_t> Node::Ints(const char* name) const {
  return ReadList(*this, api.KernelInfoGetAttributeArray_int64, "integer list", name);
}

std::vector<float> Node::Floats(const char* name) const {
  return ReadList(*this, api.KernelInfoGetAttributeArray_float, "float list", name);
}

const OrtValue* Node::ConstantInput(std::size_t index) const {
  int constant = 0;
  const OrtValue* value = nullptr;
  Check(api, api.KernelInfoGetConstantInput_tensor(info, index, &constant, &value));
  return constant != 0 ? value : nullptr;
}

}  // namespace splitv::ort
