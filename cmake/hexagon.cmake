# Compiles for Hexagon with stock clang and lld, whatever the host's compiler is.
#
# CMake allows one C++ compiler per build, so these are custom commands. Their compilation database is
# hexagon/compile_commands.json in the build folder.
set(HEXATILE_DSP_VERSIONS "68;69;73;75;79;81" CACHE STRING "Hexagon versions to build DSP libraries for")

find_program(HEXAGON_CXX clang++-22)
find_program(HEXAGON_LD ld.lld-22)
find_program(HEXAGON_OBJDUMP llvm-objdump-22)
find_program(HEXAGON_QEMU NAMES qemu-hexagon qemu-hexagon-static)
find_package(Python3 3.11 COMPONENTS Interpreter)
if(HEXAGON_CXX)
  file(REAL_PATH ${HEXAGON_CXX} hexagon_compiler)
  cmake_path(GET hexagon_compiler PARENT_PATH hexagon_bin)
  find_path(HEXAGON_LIBCXX __config PATHS ${hexagon_bin}/../include/c++/v1 NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
endif()

set(HEXAGON_FOUND FALSE)
if(HEXAGON_CXX AND HEXAGON_LD AND HEXAGON_OBJDUMP AND HEXAGON_LIBCXX AND Python3_FOUND)
  set(HEXAGON_FOUND TRUE)
elseif(HEXATILE_DSP_VERSIONS)
  message(FATAL_ERROR "The DSP libraries need clang-22, lld-22, llvm-22, libc++-22-dev and Python 3.11. "
                      "Install them, or pass -DHEXATILE_DSP_VERSIONS= to build without the libraries.")
endif()

file(GLOB HEXAGON_CHECK_SOURCES ${PROJECT_SOURCE_DIR}/scripts/check_dsp.py ${PROJECT_SOURCE_DIR}/scripts/dspcheck/*.py)
set(HEXAGON_RUNTIME ${PROJECT_SOURCE_DIR}/src/platform/hexagon/runtime)
set(HEXAGON_FLAGS
    # Not the Linux triple, which passes variable arguments differently from the DSP's firmware.
    --target=hexagon-unknown-elf -std=c++20 -O2 -G0 -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections
    -ffreestanding -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-stack-protector -fno-unwind-tables
    -fno-asynchronous-unwind-tables -fno-math-errno
    # The same bits as the simulator's native engine.
    -ffp-contract=off
    # Vector instructions appear only where a kernel asks for them.
    -fno-vectorize -fno-slp-vectorize
    # The first pass would drop the converts of qfloat that the source asks for, and the second would copy qfloats.
    -mllvm -disable-qfp-opt -mllvm -enable-pipeliner=false
    # This pass joins unaligned loads with a conditional one, after which no check can tell what a register holds.
    -mllvm -hexagon-vector-combine=false
    # The scheduler would put each load just before its first use, where a multiply stalls.
    -mllvm -enable-cur-sched=false
    # The checks follow every branch.
    -fno-jump-tables
    # Save registers inline: the routines that would do it are part of the SDK.
    -mllvm -spill-func-threshold=99
    -nostdlibinc -isystem ${HEXAGON_RUNTIME}/include/c++ -isystem ${HEXAGON_LIBCXX} -isystem ${HEXAGON_RUNTIME}/include
    -I${PROJECT_SOURCE_DIR}/src -DNDEBUG -DHEXATILE_ISA=hvx -DHEXATILE_ISA_HVX ${HEXATILE_WARNINGS})

# Flags for one file. The dot products gain from three of those passes, and pass the checks with them. LLVM's generic
# scheduler spills less in the long unrolled loops of the second file.
set(HEXAGON_FLAGS_src-kernels-hvx-matmul.cpp -mllvm -enable-pipeliner=true -mllvm -hexagon-vector-combine=true
                                             -mllvm -enable-cur-sched=true)
set(HEXAGON_FLAGS_src-kernels-hvx-matmul_slices.cpp ${HEXAGON_FLAGS_src-kernels-hvx-matmul.cpp} -mllvm -misched=converge)

# hexatile_hexagon_objects(NAME SOURCES <glob>... [VERSION 73] [SCALAR] [OPTIONS <flag>...]) makes the
# target NAME, whose property HEXAGON_OBJECTS lists its files. SCALAR code cannot use HVX.
function(hexatile_hexagon_objects name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SCALAR" "VERSION" "SOURCES;OPTIONS")
  if(NOT arg_VERSION)
    set(arg_VERSION 73)
  endif()
  set(flags ${HEXAGON_FLAGS} -mv${arg_VERSION})
  if(arg_SCALAR)
    # Small structs are copied inline, since a call to memcpy costs about 40 packets.
    list(APPEND flags -mllvm -max-store-memcpy=16 -mllvm -max-store-memset=16)
  else()
    list(APPEND flags -mhvx -mhvx-length=128b)
  endif()
  list(APPEND flags ${arg_OPTIONS})

  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  set(objects)
  foreach(source ${sources})
    file(RELATIVE_PATH relative ${PROJECT_SOURCE_DIR} ${source})
    string(REPLACE "/" "-" stem ${relative})
    set(object ${PROJECT_BINARY_DIR}/hexagon/${name}/${stem}.o)
    set(own_flags ${HEXAGON_FLAGS_${stem}})
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${HEXAGON_CXX} ${flags} ${own_flags} -MD -MF ${object}.d -c ${source} -o ${object}
      DEPENDS ${source}
      DEPFILE ${object}.d
      COMMENT "Building ${relative} for ${name}"
      VERBATIM)
    list(APPEND objects ${object})
    hexagon_record_command(${source} ${HEXAGON_CXX} ${flags} -c ${source})
  endforeach()
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/hexagon/${name})
  add_custom_target(${name} DEPENDS ${objects})
  set_target_properties(${name} PROPERTIES HEXAGON_OBJECTS "${objects}")
endfunction()

# hexagon_link(NAME FILE OBJECTS <target>... FLAGS <flag>... CHECK <argument>...) makes the target NAME.
# FILE appears only once it has passed the checks.
function(hexagon_link name file)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "OBJECTS;FLAGS;CHECK")
  set(objects)
  foreach(target ${arg_OBJECTS} hexagon_runtime)
    get_target_property(more ${target} HEXAGON_OBJECTS)
    list(APPEND objects ${more})
  endforeach()
  cmake_path(GET file FILENAME file_name)
  set(unchecked ${PROJECT_BINARY_DIR}/hexagon/${file_name}.unchecked)
  add_custom_command(
    OUTPUT ${file}
    COMMAND ${CMAKE_COMMAND} -E rm -f ${file}
    COMMAND ${HEXAGON_LD} --gc-sections ${arg_FLAGS} ${objects} -o ${unchecked}
    COMMAND ${Python3_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/scripts/check_dsp.py --objdump ${HEXAGON_OBJDUMP}
            ${arg_CHECK} ${unchecked}
    COMMAND ${CMAKE_COMMAND} -E copy ${unchecked} ${file}
    DEPENDS ${objects} ${HEXAGON_CHECK_SOURCES}
    COMMENT "Linking and checking ${file_name}"
    VERBATIM)
  add_custom_target(${name} DEPENDS ${file})
  add_dependencies(${name} ${arg_OBJECTS} hexagon_runtime)
  set_target_properties(${name} PROPERTIES HEXAGON_FILE ${file})
endfunction()

# The database holds each source once, as it is first compiled.
function(hexagon_record_command source)
  get_property(recorded GLOBAL PROPERTY HEXAGON_SOURCES)
  if(NOT source IN_LIST recorded)
    list(JOIN ARGN "\", \"" arguments)
    set_property(GLOBAL APPEND PROPERTY HEXAGON_SOURCES ${source})
    set_property(GLOBAL APPEND PROPERTY HEXAGON_COMMANDS
                 "{\"directory\": \"${PROJECT_BINARY_DIR}\", \"file\": \"${source}\", \"arguments\": [\"${arguments}\"]}")
  endif()
endfunction()

function(hexagon_write_commands)
  get_property(commands GLOBAL PROPERTY HEXAGON_COMMANDS)
  list(JOIN commands ",\n" text)
  file(WRITE ${PROJECT_BINARY_DIR}/hexagon/compile_commands.json "[\n${text}\n]\n")
endfunction()

if(HEXAGON_FOUND)
  cmake_language(DEFER CALL hexagon_write_commands)
  hexatile_hexagon_objects(hexagon_runtime VERSION 68 SCALAR SOURCES ${HEXAGON_RUNTIME}/memory.cpp ${HEXAGON_RUNTIME}/arithmetic.cpp)
endif()
