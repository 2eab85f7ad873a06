// The folder of a file that names other files. Those must lie in it, so that a file from elsewhere
// cannot have apcc read whatever it likes.
//
//   if (!HomeFolder("gpt2/model.onnx").Holds("model.onnx.data")) ...
#ifndef APCC_SUPPORT_HOME_FOLDER_H_
#define APCC_SUPPORT_HOME_FOLDER_H_

#include <filesystem>
#include <string>

namespace apcc {

class HomeFolder {
 public:
  explicit HomeFolder(const std::string& file);

  // Whether `location`, with all links followed, is in the folder or below. It need not exist.
  // Where `file` is itself a link, the folder of its target counts too: download caches keep a
  // model and its data as links into one other folder.
  bool Holds(const std::string& location) const;
  // Absolute. It keeps its own name, even if it is a link.
  std::string PathOf(const std::string& location) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path linked_folder_;
};

}  // namespace apcc

#endif  // APCC_SUPPORT_HOME_FOLDER_H_
