# ggml's backend for Adreno GPUs links a stub with OpenCL's names, which is not installed: the device has the real
# library. Where it has none, ggml skips the backend.
file(COPY /usr/include/CL DESTINATION ${PROJECT_BINARY_DIR}/opencl)
file(STRINGS /usr/include/CL/cl.h functions REGEX "^cl[A-Z][A-Za-z0-9]*\\(")
string(REGEX MATCHALL "cl[A-Z][A-Za-z0-9]*\\(" functions "${functions}")
list(TRANSFORM functions REPLACE ".+" "void \\0void) {}\n")
list(JOIN functions "" stub)
file(CONFIGURE OUTPUT opencl/stub.c CONTENT "${stub}")

add_library(OpenCL SHARED ${PROJECT_BINARY_DIR}/opencl/stub.c)
set_target_properties(OpenCL PROPERTIES SOVERSION 1)
if(WIN32)
  set_target_properties(OpenCL PROPERTIES PREFIX "")
endif()
file(CONFIGURE OUTPUT ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/OpenCLConfig.cmake
     CONTENT "set(OpenCL_LIBRARIES OpenCL)\nset(OpenCL_INCLUDE_DIRS [[${PROJECT_BINARY_DIR}/opencl]])\n")
