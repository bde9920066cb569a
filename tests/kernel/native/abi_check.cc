// Compiles only if ops/ort/abi.h agrees with the onnxruntime_c_api.h on the include path.

#include <onnxruntime_c_api.h>

#include <cstddef>
#include <type_traits>

#include "ort/abi.h"

namespace {

using namespace splitv::ort;

// Rewrites one of our types with the official names.
template <class T>
struct Official {
  using Type = T;
};
template <class T>
using OfficialType = typename Official<T>::Type;
template <class T>
struct Official<T*> {
  using Type = OfficialType<T>*;
};
template <class T>
struct Official<const T> {
  using Type = const OfficialType<T>;
};
template <class Result, class... Arguments>
struct Official<Result(Arguments...)> {
  using Type = OfficialType<Result>(OfficialType<Arguments>...);
};

#define SAME_TYPE(ours, theirs) \
  template <>                   \
  struct Official<ours> {       \
    using Type = theirs;        \
  }
#define SAME_ENUM(ours, theirs)                  \
  static_assert(sizeof(ours) == sizeof(theirs)); \
  SAME_TYPE(ours, theirs)
#define SAME_VALUE(ours, theirs) static_assert(static_cast<int>(ours) == (theirs))
// The official type converts to ours only if they are equal but for noexcept.
#define SAME_MEMBER(Ours, name)                                              \
  static_assert(offsetof(Ours, name) == offsetof(OfficialType<Ours>, name)); \
  static_assert(sizeof(Ours::name) == sizeof(OfficialType<Ours>::name));     \
  static_assert(std::is_convertible_v<decltype(OfficialType<Ours>::name),    \
                                      OfficialType<decltype(Ours::name)>>)

SAME_TYPE(Api, OrtApi);
SAME_TYPE(ApiBase, OrtApiBase);
SAME_TYPE(OpTable, OrtCustomOp);
SAME_ENUM(ErrorCode, OrtErrorCode);
SAME_ENUM(AttributeType, OrtOpAttrType);
SAME_ENUM(Arity, OrtCustomOpInputOutputCharacteristic);
SAME_ENUM(MemoryType, OrtMemType);
SAME_ENUM(ElementType, ONNXTensorElementDataType);

static_assert(kApiVersion <= ORT_API_VERSION);
static_assert(std::is_same_v<OfficialType<Fallible<OrtSessionOptions*, const ApiBase*>>,
                             RegisterCustomOpsFn>);

#if ORT_API_VERSION >= 24
static_assert(kLaterApiVersion == 24);
SAME_TYPE(LaterApi, OrtApi);
SAME_MEMBER(LaterApi, GetTensorElementTypeAndShapeDataReference);
#endif

SAME_VALUE(ErrorCode::kFail, ORT_FAIL);
SAME_VALUE(ErrorCode::kInvalidArgument, ORT_INVALID_ARGUMENT);
SAME_VALUE(AttributeType::kInt, ORT_OP_ATTR_INT);
SAME_VALUE(AttributeType::kInts, ORT_OP_ATTR_INTS);
SAME_VALUE(Arity::kRequired, INPUT_OUTPUT_REQUIRED);
SAME_VALUE(Arity::kVariadic, INPUT_OUTPUT_VARIADIC);
SAME_VALUE(MemoryType::kHostInput, OrtMemTypeCPUInput);
SAME_VALUE(MemoryType::kDefault, OrtMemTypeDefault);

SAME_VALUE(ElementType::kUndefined, ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED);
SAME_VALUE(ElementType::kFloat, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
SAME_VALUE(ElementType::kUint8, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8);
SAME_VALUE(ElementType::kInt8, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8);
SAME_VALUE(ElementType::kUint16, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16);
SAME_VALUE(ElementType::kInt16, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16);
SAME_VALUE(ElementType::kInt32, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32);
SAME_VALUE(ElementType::kInt64, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
SAME_VALUE(ElementType::kString, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
SAME_VALUE(ElementType::kBool, ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL);
SAME_VALUE(ElementType::kFloat16, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16);
SAME_VALUE(ElementType::kDouble, ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE);
SAME_VALUE(ElementType::kUint32, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32);
SAME_VALUE(ElementType::kUint64, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64);
SAME_VALUE(ElementType::kComplex64, ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64);
SAME_VALUE(ElementType::kComplex128, ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128);
SAME_VALUE(ElementType::kBfloat16, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16);
SAME_VALUE(ElementType::kFloat8E4M3Fn, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN);
SAME_VALUE(ElementType::kFloat8E4M3Fnuz, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ);
SAME_VALUE(ElementType::kFloat8E5M2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2);
SAME_VALUE(ElementType::kFloat8E5M2Fnuz, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ);
SAME_VALUE(ElementType::kUint4, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4);
SAME_VALUE(ElementType::kInt4, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4);
#if ORT_API_VERSION >= 23
SAME_VALUE(ElementType::kFloat4E2M1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1);
#endif

SAME_MEMBER(ApiBase, GetApi);
SAME_MEMBER(ApiBase, GetVersionString);

SAME_MEMBER(Api, CreateStatus);
SAME_MEMBER(Api, GetErrorMessage);
SAME_MEMBER(Api, CreateCustomOpDomain);
SAME_MEMBER(Api, CustomOpDomain_Add);
SAME_MEMBER(Api, AddCustomOpDomain);
SAME_MEMBER(Api, GetTensorMutableData);
SAME_MEMBER(Api, CreateTensorTypeAndShapeInfo);
SAME_MEMBER(Api, SetTensorElementType);
SAME_MEMBER(Api, SetDimensions);
SAME_MEMBER(Api, GetTensorElementType);
SAME_MEMBER(Api, GetDimensionsCount);
SAME_MEMBER(Api, GetDimensions);
SAME_MEMBER(Api, GetSymbolicDimensions);
SAME_MEMBER(Api, GetTensorTypeAndShape);
SAME_MEMBER(Api, KernelInfoGetAttribute_int64);
SAME_MEMBER(Api, KernelInfoGetAttribute_float);
SAME_MEMBER(Api, KernelInfoGetAttributeArray_int64);
SAME_MEMBER(Api, KernelInfoGetAttributeArray_float);
SAME_MEMBER(Api, KernelInfoGetConstantInput_tensor);
SAME_MEMBER(Api, KernelContext_GetInput);
SAME_MEMBER(Api, KernelContext_GetOutput);
SAME_MEMBER(Api, ReleaseStatus);
SAME_MEMBER(Api, ReleaseTensorTypeAndShapeInfo);
SAME_MEMBER(Api, GetStringTensorElementLength);
SAME_MEMBER(Api, GetStringTensorElement);
SAME_MEMBER(Api, KernelContext_GetGPUComputeStream);
SAME_MEMBER(Api, KernelInfo_GetOutputCount);
SAME_MEMBER(Api, KernelInfo_GetNodeName);
SAME_MEMBER(Api, GetResizedStringTensorElementBuffer);
SAME_MEMBER(Api, ShapeInferContext_GetInputTypeShape);
SAME_MEMBER(Api, ShapeInferContext_GetAttribute);
SAME_MEMBER(Api, ShapeInferContext_SetOutputTypeShape);
SAME_MEMBER(Api, SetSymbolicDimensions);
SAME_MEMBER(Api, ReadOpAttr);
SAME_MEMBER(Api, KernelContext_ParallelFor);

SAME_MEMBER(OpTable, version);
SAME_MEMBER(OpTable, GetName);
SAME_MEMBER(OpTable, GetExecutionProviderType);
SAME_MEMBER(OpTable, GetInputType);
SAME_MEMBER(OpTable, GetInputTypeCount);
SAME_MEMBER(OpTable, GetOutputType);
SAME_MEMBER(OpTable, GetOutputTypeCount);
SAME_MEMBER(OpTable, KernelDestroy);
SAME_MEMBER(OpTable, GetInputCharacteristic);
SAME_MEMBER(OpTable, GetOutputCharacteristic);
SAME_MEMBER(OpTable, GetInputMemoryType);
SAME_MEMBER(OpTable, GetVariadicInputMinArity);
SAME_MEMBER(OpTable, GetVariadicInputHomogeneity);
SAME_MEMBER(OpTable, GetVariadicOutputMinArity);
SAME_MEMBER(OpTable, GetVariadicOutputHomogeneity);
SAME_MEMBER(OpTable, CreateKernelV2);
SAME_MEMBER(OpTable, KernelComputeV2);
SAME_MEMBER(OpTable, InferOutputShapeFn);
SAME_MEMBER(OpTable, GetStartVersion);
SAME_MEMBER(OpTable, GetEndVersion);
// Our table ends where API 18 went on.
static_assert(sizeof(OpTable) == offsetof(OrtCustomOp, GetMayInplace));

}  // namespace
