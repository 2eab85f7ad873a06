// A vector whose copies share their items. A list of messages or of blocks is as long as its group
// of ranks, and a model's layers repeat the same few.
#ifndef APCC_IR_PLAN_SHARED_LIST_H_
#define APCC_IR_PLAN_SHARED_LIST_H_

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

namespace apcc::plan {

template <typename T>
class SharedList {
 public:
  using value_type = T;
  using const_iterator = const T*;

  SharedList() = default;
  // NOLINTBEGIN(google-explicit-constructor): it stands in for a vector.
  SharedList(std::vector<T> items) : items_(std::make_shared<std::vector<T>>(std::move(items))) {}
  SharedList(std::initializer_list<T> items) : SharedList(std::vector<T>(items)) {}
  operator const std::vector<T>&() const { return *items_; }
  // NOLINTEND(google-explicit-constructor)

  const T* data() const { return items_->data(); }
  size_t size() const { return items_->size(); }
  bool empty() const { return items_->empty(); }
  const_iterator begin() const { return data(); }
  const_iterator end() const { return data() + size(); }
  const T& operator[](size_t i) const { return (*items_)[i]; }

  // Leaves the copies as they are.
  void push_back(T item) {
    if (items_.use_count() > 1) items_ = std::make_shared<std::vector<T>>(*items_);
    items_->push_back(std::move(item));
  }

 private:
  std::shared_ptr<std::vector<T>> items_ = std::make_shared<std::vector<T>>();
};

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_SHARED_LIST_H_
