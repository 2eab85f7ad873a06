#include "tests/cuda/doubles/kernels/image.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "support/rounding.h"
#include "tests/cuda/doubles/kernels/pages.h"

namespace apcc::doubles {
namespace {

// R_X86_64_GOTPCRELX and R_X86_64_REX_GOTPCRELX, which older C libraries do not name.
constexpr int kRelaxableGot = 41;
constexpr int kRelaxableGotWithPrefix = 42;

// Stands for a symbol both in the procedure linkage table and in the global offset table.
struct Stub {
  // jmp *address(%rip)
  std::array<unsigned char, 8> jump = {0xff, 0x25, 2};
  const char* address = nullptr;
};

// The interface is this library's own, and the mathematical functions are the C library's.
const char* Import(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  static void* const math = dlopen("libm.so.6", RTLD_NOW);
  void* address = dlsym(driver, name);
  if (address == nullptr) address = dlsym(math, name);
  if (address == nullptr) Violation(absl::StrCat("a kernel uses ", name, ", which is not defined"));
  return static_cast<const char*>(address);
}

template <typename T>
void Store(char* place, T value) {
  std::memcpy(place, static_cast<const void*>(&value), sizeof(value));
}

}  // namespace

class Image::Linker {
 public:
  explicit Linker(const char* file) : file_(file) {
    const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(file);
    sections_ = {reinterpret_cast<const Elf64_Shdr*>(file + header.e_shoff), header.e_shnum};
    relocations_.resize(sections_.size());
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type == SHT_RELA) relocations_[section.sh_info] = Table<Elf64_Rela>(section);
      if (section.sh_type != SHT_SYMTAB) continue;
      symbols_ = Table<Elf64_Sym>(section);
      names_ = file + sections_[section.sh_link].sh_offset;
    }
  }

  void Link(std::string_view entry_symbol, Image& image) {
    // Global symbols come last.
    const auto entry = std::find_if(symbols_.rbegin(), symbols_.rend(), [&](const auto& symbol) {
      return names_ + symbol.st_name == entry_symbol;
    });
    if (entry == symbols_.rend()) Violation("a file in the doubles' cache of kernels is damaged");
    Reach(entry->st_shndx);
    const size_t stubs = Place(/*variables=*/false, 0);
    const size_t shared = RoundUp(stubs + stubs_.size() * sizeof(Stub), kPageBytes);
    const size_t end = Place(/*variables=*/true, shared);
    base_ = image.begin_ = MapPages(nullptr, end, PROT_READ | PROT_WRITE);
    image.shared_ = base_ + shared;
    image.end_ = base_ + end;

    Stub* stub = reinterpret_cast<Stub*>(base_ + stubs);
    for (auto& [symbol, place] : stubs_) {
      place = stub++;
      *place = {.address = AddressOf(symbols_[symbol])};
    }
    for (const auto& [index, offset] : offsets_) {
      const Elf64_Shdr& section = sections_[index];
      if (section.sh_type == SHT_NOBITS) {
        image.static_shared_bytes_ += section.sh_size;
        continue;
      }
      std::memcpy(base_ + offset, file_ + section.sh_offset, section.sh_size);
      for (const Elf64_Rela& relocation : relocations_[index]) Apply(relocation, base_ + offset);
    }
    mprotect(base_, shared, PROT_READ | PROT_EXEC);
    reinterpret_cast<void (*)(Entry*)>(const_cast<char*>(AddressOf(*entry)))(&image.entry_);
  }

 private:
  template <typename T>
  std::span<const T> Table(const Elf64_Shdr& section) const {
    return {reinterpret_cast<const T*>(file_ + section.sh_offset), section.sh_size / sizeof(T)};
  }

  static bool UsesGot(const Elf64_Rela& relocation) {
    const int type = ELF64_R_TYPE(relocation.r_info);
    return type == R_X86_64_GOTPCREL || type == kRelaxableGot || type == kRelaxableGotWithPrefix;
  }

  void Reach(int section) {
    if (!offsets_.emplace(section, 0).second) return;
    for (const Elf64_Rela& relocation : relocations_[section]) {
      const size_t symbol = ELF64_R_SYM(relocation.r_info);
      const int home = symbols_[symbol].st_shndx;
      if (home == SHN_UNDEF || UsesGot(relocation)) stubs_.emplace(symbol, nullptr);
      if (home != SHN_UNDEF) Reach(home);
    }
  }

  // Returns where the sections end.
  size_t Place(bool variables, size_t at) {
    for (auto& [index, offset] : offsets_) {
      const Elf64_Shdr& section = sections_[index];
      if ((section.sh_type == SHT_NOBITS) != variables) continue;
      offset = RoundUp(at, std::max<size_t>(section.sh_addralign, 1));
      at = offset + section.sh_size;
    }
    return RoundUp(at, sizeof(Stub));
  }

  const char* AddressOf(const Elf64_Sym& symbol) const {
    if (symbol.st_shndx == SHN_UNDEF) return Import(names_ + symbol.st_name);
    return base_ + offsets_.at(symbol.st_shndx) + symbol.st_value;
  }

  void Apply(const Elf64_Rela& relocation, char* section) const {
    char* place = section + relocation.r_offset;
    const size_t index = ELF64_R_SYM(relocation.r_info);
    const Elf64_Sym& symbol = symbols_[index];
    const auto relative = [&](const void* target) {
      Store<int32_t>(place, static_cast<const char*>(target) + relocation.r_addend - place);
    };
    const int type = ELF64_R_TYPE(relocation.r_info);
    if (UsesGot(relocation)) {
      relative(static_cast<const void*>(&stubs_.at(index)->address));
    } else if (type == R_X86_64_PLT32 && symbol.st_shndx == SHN_UNDEF) {
      relative(stubs_.at(index));
    } else if ((type == R_X86_64_PLT32 || type == R_X86_64_PC32) && symbol.st_shndx != SHN_UNDEF) {
      relative(AddressOf(symbol));
    } else if (type == R_X86_64_64) {
      Store(place, AddressOf(symbol) + relocation.r_addend);
    } else {
      Violation(absl::StrCat("the double cannot link ", names_ + symbol.st_name,
                             ", whose relocation has type ", type));
    }
  }

  const char* file_;
  std::span<const Elf64_Shdr> sections_;
  std::span<const Elf64_Sym> symbols_;
  const char* names_ = nullptr;
  // By the section that they change.
  std::vector<std::span<const Elf64_Rela>> relocations_;

  // From `base_`, for each section that the entry reaches.
  std::map<int, size_t> offsets_;
  std::map<size_t, Stub*> stubs_;
  char* base_ = nullptr;
};

std::unique_ptr<Image> Image::Load(const std::string& path, std::string_view entry_symbol) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  const size_t bytes = lseek(descriptor, 0, SEEK_END);
  char* file = MapPages(nullptr, bytes, PROT_READ, descriptor);
  close(descriptor);
  std::unique_ptr<Image> image(new Image());
  Linker(file).Link(entry_symbol, *image);
  munmap(file, bytes);
  return image;
}

Image::~Image() { munmap(begin_, end_ - begin_); }

void Image::PoisonShared() const { std::fill(shared_, end_, kPoison); }

}  // namespace apcc::doubles
