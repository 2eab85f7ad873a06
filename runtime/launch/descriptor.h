// The owner of a file descriptor, be it of a socket, a pipe or a folder.
#ifndef APCC_RUNTIME_LAUNCH_DESCRIPTOR_H_
#define APCC_RUNTIME_LAUNCH_DESCRIPTOR_H_

#include <unistd.h>

#include <utility>

namespace apcc::launch {

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  int get() const { return number_; }
  bool is_open() const { return number_ >= 0; }

 private:
  int number_;
};

}  // namespace apcc::launch

#endif  // APCC_RUNTIME_LAUNCH_DESCRIPTOR_H_
