// What the sanitizers need beside prebuilt libraries, so that no environment variable has to say
// it.

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizers look for these names.

// Protobuf's and LLVM's headers poison the spare room of lists and arenas, and their prebuilt code
// then uses that room without telling. A larger quarantine falls out of the cache, and is slow.
extern "C" const char* __asan_default_options() {
  return "detect_container_overflow=0:allow_user_poisoning=0:allocator_may_return_null=1:"
         "malloc_context_size=6:quarantine_size_mb=16";
}

// MPICH copies past the end of its own address while it starts.
extern "C" const char* __asan_default_suppressions() {
  return "interceptor_via_fun:MPIDI_UCX_comm_addr_exchange";
}

// MPICH never frees its tables of collective algorithms.
extern "C" const char* __lsan_default_suppressions() { return "leak:MPIR_Csel_prune"; }

extern "C" const char* __lsan_default_options() { return "print_suppressions=0"; }

extern "C" const char* __ubsan_default_options() { return "print_stacktrace=1"; }

extern "C" const char* __tsan_default_options() {
  return "halt_on_error=1:allocator_may_return_null=1";
}

// NOLINTEND(bugprone-reserved-identifier)
