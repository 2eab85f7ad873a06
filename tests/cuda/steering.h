// How a test steers the doubles, and asks them what they have done. It need not link them.
#ifndef APCC_TESTS_CUDA_STEERING_H_
#define APCC_TESTS_CUDA_STEERING_H_

#include <dlfcn.h>

#include <cstdlib>
#include <optional>
#include <string>
#include <utility>

namespace apcc::cuda {

// Sets a variable of the environment for as long as it lives.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::string& value) : name_(std::move(name)) {
    if (const char* earlier = std::getenv(name_.c_str())) earlier_ = earlier;
    setenv(name_.c_str(), value.c_str(), /*overwrite=*/1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() {
    if (earlier_.has_value()) {
      setenv(name_.c_str(), earlier_->c_str(), /*overwrite=*/1);
    } else {
      unsetenv(name_.c_str());
    }
  }

 private:
  std::string name_;
  std::optional<std::string> earlier_;
};

// A function that only the library's double has. Null with the real library.
template <typename Function>
Function* FindInDouble(const std::string& library, const char* name) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY);
  return handle != nullptr ? reinterpret_cast<Function*>(dlsym(handle, name)) : nullptr;
}

}  // namespace apcc::cuda

#endif  // APCC_TESTS_CUDA_STEERING_H_
