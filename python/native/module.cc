// apcc._native: the C++ API, as thinly as Python can use it. _native.pyi has its types.
#include <atomic>
#include <chrono>
#include <future>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "apcc/apcc.h"
#include "nanobind/nanobind.h"
#include "nanobind/ndarray.h"
#include "nanobind/stl/map.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/pair.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/string_view.h"
#include "nanobind/stl/vector.h"

namespace apcc::python {
namespace {

namespace nb = nanobind;
using Array = nb::ndarray<nb::ro>;

struct Failure : std::runtime_error {
  explicit Failure(const absl::Status& status)
      : std::runtime_error(std::string(status.message())),
        is_bad_input(ExitStatusOf(status) == 2) {}
  bool is_bad_input;
};

void Translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure& failure) {
    const char* name = failure.is_bad_input ? "InputError" : "RunError";
    const std::string text = failure.what();
    const nb::object message =
        nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
    PyErr_SetObject(nb::module_::import_("apcc.errors").attr(name).ptr(), message.ptr());
  }
}

void Check(const absl::Status& status) {
  if (!status.ok()) throw Failure(status);
}

template <typename T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

template <typename Work>
auto WithoutGil(Work work) {
  const nb::gil_scoped_release released;
  return Check(work());
}

// Python runs signal handlers only on this thread, so the compiler gets another.
Plan CompileFile(const std::string& model_path, const std::string& job_path, const Flags& flags) {
  std::atomic<bool> is_interrupted = false;
  std::future<Plan> plan = std::async(std::launch::async, [&] {
    Job job = job_path.empty() ? Job() : Check(Job::Load(job_path));
    Check(job.Set(flags));
    return Check(
        Compile(Check(Model::Load(model_path)), job, {[&] { return is_interrupted.load(); }}));
  });
  for (bool is_done = false; !is_done;) {
    if (!is_interrupted) is_interrupted = PyErr_CheckSignals() != 0;
    const nb::gil_scoped_release released;
    is_done = plan.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready;
  }
  if (is_interrupted) throw nb::python_error();
  return plan.get();
}

DLTensor ToDlTensor(const Array& array) {
  const nb::dlpack::dtype type = array.dtype();
  return {const_cast<void*>(array.data()),
          {static_cast<DLDeviceType>(array.device_type()), array.device_id()},
          static_cast<int32_t>(array.ndim()),
          {type.code, type.bits, type.lanes},
          const_cast<int64_t*>(array.shape_ptr()),
          const_cast<int64_t*>(array.stride_ptr()),
          0};
}

Inputs ToInputs(const std::map<std::string, Array>& arrays) {
  Inputs inputs;
  for (const auto& [name, array] : arrays) inputs[name] = ToDlTensor(array);
  return inputs;
}

nb::ndarray<nb::pytorch> ToTorch(Tensor values) {
  auto* tensor = new Tensor(std::move(values));
  const nb::capsule owner(tensor, [](void* each) noexcept { delete static_cast<Tensor*>(each); });
  const std::vector<size_t> shape(tensor->shape.begin(), tensor->shape.end());
  return {tensor->bytes.data(),
          shape.size(),
          shape.data(),
          owner,
          nullptr,
          nb::dlpack::dtype{tensor->type.code, tensor->type.bits, 1}};
}

void DefinePlan(nb::module_& module) {
  using Role = TensorInfo::Role;
  nb::class_<TensorInfo>(module, "TensorInfo")
      .def_ro("name", &TensorInfo::name)
      .def_ro("aliases", &TensorInfo::aliases)
      .def_ro("layout", &TensorInfo::layout)
      .def_ro("trained", &TensorInfo::trained)
      .def_prop_ro("is_result",
                   [](const TensorInfo& t) { return t.role == Role::kOutput && !t.is_loss; })
      .def_prop_ro("is_weight", [](const TensorInfo& t) {
        return t.role == Role::kParameter || t.role == Role::kBuffer;
      });
  nb::class_<Plan>(module, "Plan")
      .def_prop_ro("tensors", &Plan::tensors, nb::rv_policy::copy)
      .def_prop_ro("notes", &Plan::notes)
      .def_prop_ro("job", &Plan::JobText)
      .def("estimate", [](const Plan& plan, const std::string& cluster) {
        return WithoutGil([&] { return EstimatePlan(plan, cluster); }).json;
      });
  module.def("compile", CompileFile);
  module.def("job_trains", [](const std::string& path) { return Check(Job::Load(path)).trains(); });
}

Session StartSession(const Plan& plan, uint64_t seed, const std::vector<std::string>& weights,
                     const std::string& resume, bool uses_cuda, int threads) {
  SessionOptions options{.start = {seed, weights},
                         .resume = resume,
                         .threads = threads,
                         .evaluates = plan.has_evaluation()};
  if (uses_cuda) options.cuda.emplace();
  return WithoutGil([&] { return Session::Create(plan, options); });
}

void DefineSession(nb::module_& module) {
  using Arrays = std::map<std::string, Array>;
  using Path = const std::string&;
  nb::class_<StepResult>(module, "StepResult")
      .def_ro("loss", &StepResult::loss)
      .def_ro("grad_norm", &StepResult::grad_norm)
      .def_ro("lr", &StepResult::lr)
      .def_ro("skipped", &StepResult::skipped);
  module.def("start", StartSession);
  nb::class_<Session>(module, "Session")
      .def_prop_ro("notes", &Session::notes)
      .def_prop_ro("steps", &Session::steps)
      .def_prop_ro("seed", &Session::seed)
      .def("step",
           [](Session& s, const Arrays& arrays) {
             return WithoutGil([&] { return s.Step(ToInputs(arrays)); });
           })
      .def("evaluate",
           [](Session& s, const Arrays& arrays) {
             std::map<std::string, nb::ndarray<nb::pytorch>> outputs;
             for (auto& [name, tensor] : WithoutGil([&] { return s.Evaluate(ToInputs(arrays)); })) {
               outputs[name] = ToTorch(std::move(tensor));
             }
             return outputs;
           })
      .def("read",
           [](const Session& s, std::string_view name) {
             return ToTorch(WithoutGil([&] { return s.Read(name); }));
           })
      .def("write",
           [](Session& s, std::string_view name, const Array& array) {
             WithoutGil([&] { return s.Write(name, ToDlTensor(array)); });
           })
      .def("set_lr",
           [](Session& s, double lr) { WithoutGil([&] { return s.SetLearningRate(lr); }); })
      .def("copy_state_from",
           [](Session& s, const Session& other) {
             WithoutGil([&] { return s.CopyStateFrom(other); });
           })
      .def("save_checkpoint", [](const Session& s, Path folder) {
        WithoutGil([&] { return s.SaveCheckpoint(folder); });
      });
}

}  // namespace
}  // namespace apcc::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's signature.
NB_MODULE(_native, module) {
  nanobind::register_exception_translator(apcc::python::Translate);
  apcc::python::DefinePlan(module);
  apcc::python::DefineSession(module);
}
