# find_package(apcc) gives two targets. Link one of them:
#   apcc::apcc     the whole API
#   apcc::runtime  plans and sessions only
get_filename_component(_apcc_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

file(GLOB _apcc_libraries "${_apcc_prefix}/lib/apcc/libabsl_*")
# A process has one libstdc++, which must be at least as new as apcc's.
file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/libstdc++.version" _apcc_needed)
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libstdc++.so
                OUTPUT_VARIABLE _apcc_found OUTPUT_STRIP_TRAILING_WHITESPACE)
get_filename_component(_apcc_found "${_apcc_found}" REALPATH)
string(REGEX MATCH "6[.0-9]+$" _apcc_found "${_apcc_found}")
if("${_apcc_found}" VERSION_LESS "${_apcc_needed}")
  file(GLOB _apcc_cxx_runtime "${_apcc_prefix}/lib/apcc/cxx/*")
  list(APPEND _apcc_libraries ${_apcc_cxx_runtime})
endif()

function(_apcc_import target file)
  if(NOT TARGET ${target})
    add_library(${target} SHARED IMPORTED)
    set_target_properties(${target} PROPERTIES
      IMPORTED_LOCATION "${_apcc_prefix}/lib/${file}"
      IMPORTED_SONAME "${file}"
      INTERFACE_COMPILE_FEATURES cxx_std_17
      INTERFACE_INCLUDE_DIRECTORIES "${_apcc_prefix}/include"
      INTERFACE_LINK_LIBRARIES "-Wl,--push-state,--as-needed;${_apcc_libraries};-Wl,--pop-state;-pthread")
  endif()
endfunction()

_apcc_import(apcc::apcc libapcc.so)
_apcc_import(apcc::runtime libapcc_runtime.so)
