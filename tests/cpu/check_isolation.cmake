# Fails if code compiled for a wider instruction set could reach a CPU that lacks it: through a function that
# the linker may share with other objects, or through a static constructor. Takes NM, NAME and OBJECTS.
execute_process(COMMAND ${NM} --defined-only ${OBJECTS} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(LENGTH ${NAME} length)
set(own "7kernels${length}${NAME}")
if(NOT symbols MATCHES ${own})
  message(FATAL_ERROR "These objects hold nothing of kernels::${NAME}")
endif()

string(REGEX MATCHALL " [TW] [^\n]+|_GLOBAL__sub_I[^\n]+" shared "${symbols}")
# The compiler's handler for an exception in noexcept code only makes two calls.
list(FILTER shared EXCLUDE REGEX "${own}|__clang_call_terminate")
if(shared)
  list(JOIN shared "\n" lines)
  message(FATAL_ERROR "Compiled for ${NAME}, but outside its namespace. Inline these or move them:\n${lines}")
endif()
