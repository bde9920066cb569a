// The parts of onnxruntime's stable C ABI that this library uses, so that building it needs no
// onnxruntime headers. tests/kernel/native/abi_check.cc compares it with the official ones.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#ifdef _WIN32
#define SPLITV_ORT_CALL __stdcall
#else
#define SPLITV_ORT_CALL
#endif

struct OrtCustomOp;
struct OrtCustomOpDomain;
struct OrtKernelContext;
struct OrtKernelInfo;
struct OrtOpAttr;
struct OrtSessionOptions;
struct OrtShapeInferContext;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtValue;

namespace splitv::ort {

inline constexpr std::uint32_t kApiVersion = 17;

using TensorInfo = OrtTensorTypeAndShapeInfo;

enum class ErrorCode : int { kFail = 1, kInvalidArgument = 2 };
enum class AttributeType : int { kInt = 1, kInts = 2 };
enum class Arity : int { kRequired = 0, kVariadic = 2 };
enum class MemoryType : int { kHostInput = -2, kDefault = 0 };

// onnxruntime hands no later type to a custom op, and numbers those unlike onnx.proto.
enum class ElementType : int {
  kUndefined,
  kFloat,
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kInt32,
  kInt64,
  kString,
  kBool,
  kFloat16,
  kDouble,
  kUint32,
  kUint64,
  kComplex64,
  kComplex128,
  kBfloat16,
  kFloat8E4M3Fn,
  kFloat8E4M3Fnuz,
  kFloat8E5M2,
  kFloat8E5M2Fnuz,
  kUint4,
  kInt4,
  kFloat4E2M1,
};

template <class Result, class... Arguments>
using Function = Result(SPLITV_ORT_CALL*)(Arguments...);

// Returns null on success.
template <class... Arguments>
using Fallible = Function<OrtStatus*, Arguments...>;

template <std::size_t kFirst, std::size_t kLast>
using Unused = std::array<void*, kLast - kFirst + 1>;

struct Api {
  Function<OrtStatus*, ErrorCode, const char* /*message*/> CreateStatus;
  Unused<1, 1> from_1;
  Function<const char*, const OrtStatus*> GetErrorMessage;
  Unused<3, 25> from_3;
  Fallible<const char* /*name*/, OrtCustomOpDomain**> CreateCustomOpDomain;
  Fallible<OrtCustomOpDomain*, const OrtCustomOp*> CustomOpDomain_Add;
  Fallible<OrtSessionOptions*, OrtCustomOpDomain*> AddCustomOpDomain;
  Unused<29, 50> from_29;
  Fallible<OrtValue*, void**> GetTensorMutableData;
  Unused<52, 56> from_52;
  Fallible<TensorInfo**> CreateTensorTypeAndShapeInfo;
  Fallible<TensorInfo*, ElementType> SetTensorElementType;
  Fallible<TensorInfo*, const std::int64_t*, std::size_t /*rank*/> SetDimensions;
  Fallible<const TensorInfo*, ElementType*> GetTensorElementType;
  Fallible<const TensorInfo*, std::size_t*> GetDimensionsCount;
  Fallible<const TensorInfo*, std::int64_t*, std::size_t /*rank*/> GetDimensions;
  Fallible<const TensorInfo*, const char**, std::size_t /*rank*/> GetSymbolicDimensions;
  Unused<64, 64> from_64;
  Fallible<const OrtValue*, TensorInfo**> GetTensorTypeAndShape;
  Unused<66, 84> from_66;
  Fallible<const OrtKernelInfo*, const char* /*name*/, float*> KernelInfoGetAttribute_float;
  Fallible<const OrtKernelInfo*, const char* /*name*/, std::int64_t*> KernelInfoGetAttribute_int64;
  Unused<87, 89> from_87;
  Fallible<const OrtKernelContext*, std::size_t /*index*/, const OrtValue**> KernelContext_GetInput;
  Fallible<OrtKernelContext*, std::size_t /*index*/, const std::int64_t* /*shape*/,
           std::size_t /*rank*/, OrtValue**>
      KernelContext_GetOutput;
  Unused<92, 92> from_92;
  Function<void, OrtStatus*> ReleaseStatus;
  Unused<94, 98> from_94;
  Function<void, TensorInfo*> ReleaseTensorTypeAndShapeInfo;
  Unused<100, 126> from_100;
  Fallible<const OrtValue*, std::size_t /*index*/, std::size_t*> GetStringTensorElementLength;
  Fallible<const OrtValue*, std::size_t /*length*/, std::size_t /*index*/, void*>
      GetStringTensorElement;
  Unused<129, 161> from_129;
  Fallible<const OrtKernelInfo*, const char* /*name*/, float*, std::size_t* /*count*/>
      KernelInfoGetAttributeArray_float;
  Fallible<const OrtKernelInfo*, const char* /*name*/, std::int64_t*, std::size_t* /*count*/>
      KernelInfoGetAttributeArray_int64;
  Unused<164, 192> from_164;
  Fallible<const OrtKernelContext*, void**> KernelContext_GetGPUComputeStream;
  Unused<194, 230> from_194;
  Fallible<const OrtKernelInfo*, std::size_t*> KernelInfo_GetOutputCount;
  Unused<232, 243> from_232;
  Fallible<const OrtKernelInfo*, char*, std::size_t* /*capacity*/> KernelInfo_GetNodeName;
  Unused<245, 248> from_245;
  Fallible<const OrtKernelInfo*, std::size_t /*index*/, int* /*is constant*/, const OrtValue**>
      KernelInfoGetConstantInput_tensor;
  Unused<250, 251> from_250;
  Fallible<OrtValue*, std::size_t /*index*/, std::size_t /*length*/, char**>
      GetResizedStringTensorElementBuffer;
  Unused<253, 267> from_253;
  Fallible<const OrtShapeInferContext*, std::size_t /*index*/, TensorInfo**>
      ShapeInferContext_GetInputTypeShape;
  Fallible<const OrtShapeInferContext*, const char* /*name*/, const OrtOpAttr**>
      ShapeInferContext_GetAttribute;
  Fallible<const OrtShapeInferContext*, std::size_t /*index*/, const TensorInfo*>
      ShapeInferContext_SetOutputTypeShape;
  Fallible<TensorInfo*, const char**, std::size_t /*rank*/> SetSymbolicDimensions;
  Fallible<const OrtOpAttr*, AttributeType, void*, std::size_t /*capacity*/,
           std::size_t* /*written*/>
      ReadOpAttr;
  Unused<273, 273> from_273;
  Fallible<const OrtKernelContext*, void (*)(void*, std::size_t) /*task*/, std::size_t /*tasks*/,
           std::size_t /*batches*/, void* /*state*/>
      KernelContext_ParallelFor;
};

// What is used of a later version, where onnxruntime has it.
inline constexpr std::uint32_t kLaterApiVersion = 24;

struct LaterApi {
  Unused<0, 413> from_0;
  Fallible<const OrtValue*, ElementType*, const std::int64_t**, std::size_t* /*rank*/>
      GetTensorElementTypeAndShapeDataReference;
};

struct ApiBase {
  Function<const Api*, std::uint32_t> GetApi;
  Function<const char*> GetVersionString;
};

// The layout of OrtCustomOp at kApiVersion.
struct OpTable {
  std::uint32_t version;
  Unused<0, 0> create_without_status;
  Function<const char*, const OrtCustomOp*> GetName;
  Function<const char*, const OrtCustomOp*> GetExecutionProviderType;
  Function<ElementType, const OrtCustomOp*, std::size_t> GetInputType;
  Function<std::size_t, const OrtCustomOp*> GetInputTypeCount;
  Function<ElementType, const OrtCustomOp*, std::size_t> GetOutputType;
  Function<std::size_t, const OrtCustomOp*> GetOutputTypeCount;
  Unused<7, 7> compute_without_status;
  Function<void, void* /*kernel*/> KernelDestroy;
  Function<Arity, const OrtCustomOp*, std::size_t> GetInputCharacteristic;
  Function<Arity, const OrtCustomOp*, std::size_t> GetOutputCharacteristic;
  Function<MemoryType, const OrtCustomOp*, std::size_t> GetInputMemoryType;
  Function<int, const OrtCustomOp*> GetVariadicInputMinArity;
  Function<int, const OrtCustomOp*> GetVariadicInputHomogeneity;
  Function<int, const OrtCustomOp*> GetVariadicOutputMinArity;
  Function<int, const OrtCustomOp*> GetVariadicOutputHomogeneity;
  Fallible<const OrtCustomOp*, const Api*, const OrtKernelInfo*, void** /*kernel*/> CreateKernelV2;
  Fallible<void* /*kernel*/, OrtKernelContext*> KernelComputeV2;
  Fallible<const OrtCustomOp*, OrtShapeInferContext*> InferOutputShapeFn;
  Function<int, const OrtCustomOp*> GetStartVersion;
  Function<int, const OrtCustomOp*> GetEndVersion;
};

}  // namespace splitv::ort
