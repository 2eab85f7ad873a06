// Random changes to any Protobuf message, by reflection.
#ifndef APCC_TESTS_FUZZ_FIELD_MUTATOR_H_
#define APCC_TESTS_FUZZ_FIELD_MUTATOR_H_

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "google/protobuf/message.h"

namespace apcc::fuzz {

// Remembers some of the values that it meets, and puts them into later messages. That is how an
// operator's name, or a whole node, gets from one input into another.
class FieldMutator {
 public:
  void Seed(unsigned seed) { random_.seed(seed); }
  size_t Below(size_t limit) { return random_() % limit; }

  // Sets, adds, removes, repeats or swaps one value, at any depth.
  void Mutate(google::protobuf::Message& root);

 private:
  using Field = google::protobuf::FieldDescriptor;
  using Message = google::protobuf::Message;

  // An element of a repeated field, or with a negative index, a singular field or a new element.
  struct Place {
    Message* owner = nullptr;
    const Field* field = nullptr;
    int index = -1;
  };

  void Collect(Message& message, int depth);
  void Remember(const Field* field, std::string value);
  bool Rearrange(const Place& place);
  void Change(const Place& place);
  void ChangeMessage(const Place& place);
  int64_t NewInteger(int64_t old);
  double NewReal(double old);
  std::string NewText(const Field* field, std::string old);

  std::minstd_rand random_;
  std::vector<Place> filled_;
  std::vector<Place> empty_;
  // All texts of the present message.
  std::vector<std::string> texts_;
  // Texts, and encoded messages.
  std::map<const Field*, std::vector<std::string>> remembered_;
};

}  // namespace apcc::fuzz

#endif  // APCC_TESTS_FUZZ_FIELD_MUTATOR_H_
