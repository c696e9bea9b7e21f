find_package(Threads REQUIRED)
set(libraries jansson nanopb pcre2 utf8proc xxhash zlib)
set(dependencies ${libraries} jsmn opencl_headers Threads::Threads m ${CMAKE_DL_LIBS})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)

# Only these files may use more than the baseline instruction set.
function(allow_instructions flags)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/src/backends/cpu/kernels/)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS "${flags}")
endfunction()
set(processor ${CMAKE_SYSTEM_PROCESSOR})
if(CMAKE_OSX_ARCHITECTURES)
  set(processor ${CMAKE_OSX_ARCHITECTURES})
endif()
if(processor MATCHES "aarch64|arm64")
  # Big cores reorder instructions themselves, so the order is chosen for little ones.
  allow_instructions(-mtune=cortex-a53 arm/neon.c arm/neon_products.c arm/neon_staged.c)
  allow_instructions("-march=armv8.2-a+dotprod;-mtune=cortex-a55" arm/dotprod_products.c
                     arm/dotprod_little_staged.c)
  allow_instructions(-march=armv8.2-a+dotprod arm/dotprod_staged.c)
  allow_instructions(-march=armv8.2-a+dotprod+i8mm arm/i8mm_staged.c)
else()
  list(FILTER sources EXCLUDE REGEX "/kernels/arm/")
endif()
if(processor MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  allow_instructions("${avx2}" x86/avx2.c x86/avx2_abreast.c x86/avx2_products.c)
  allow_instructions("${avx2};-mavxvnni" x86/avxvnni_products.c)
  allow_instructions("${avx512}" x86/avx512.c x86/avx512_products.c)
  allow_instructions("${avx512};-mavx512bf16" x86/avx512bf16_products.c)
else()
  list(FILTER sources EXCLUDE REGEX "/kernels/x86/")
endif()

# The QNN back end loads ONNX Runtime at run time, so only its headers matter here.
find_path(ONNX_RUNTIME_HEADERS onnxruntime_ep_c_api.h NO_CMAKE_FIND_ROOT_PATH
  HINTS ${TWITE_ONNX_RUNTIME} ${PROJECT_SOURCE_DIR}/build-onnx-runtime ENV CONDA_PREFIX
  PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session onnxruntime)
if(ONNX_RUNTIME_HEADERS)
  set_source_files_properties(src/backends/qnn/onnx_runtime.c PROPERTIES
    COMPILE_DEFINITIONS TW_HAS_ONNX_RUNTIME COMPILE_OPTIONS "-isystem;${ONNX_RUNTIME_HEADERS}")
elseif(TWITE_ONNX_RUNTIME)
  message(FATAL_ERROR "${TWITE_ONNX_RUNTIME} lacks the headers of ONNX Runtime 1.24 or later")
endif()

# Code that runs once for a load or a message is compiled for size, to keep the library under 2 MB.
set(cold ${sources})
list(FILTER cold INCLUDE REGEX
     "/src/(api|backends/(opencl|qnn)|check|formats|graph/build|import|inspect|text/jinja)/")
list(FILTER cold EXCLUDE REGEX "/formats/(coding|gguf|json|protobuf)[a-z_]*\\.c$") # walk all data
set_property(SOURCE ${cold} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

# OpenCL's kernels are compiled by the device's driver, so the library holds their text.
file(GLOB texts CONFIGURE_DEPENDS src/backends/opencl/kernels/* src/graph/functions.h)
set(embedded ${PROJECT_BINARY_DIR}/opencl_texts.c)
set(embed ${CMAKE_CURRENT_LIST_DIR}/EmbedText.cmake)
add_custom_command(OUTPUT ${embedded} DEPENDS ${texts} ${embed} VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DFILES=${texts}" -DPREFIX=tw_cl_text_ -DOUTPUT=${embedded}
          -P ${embed})

add_library(twite_objects OBJECT ${sources} ${embedded})
target_include_directories(twite_objects PRIVATE include src)
target_link_libraries(twite_objects PRIVATE ${dependencies})

# For tests, which call below the public header.
add_library(twite_internal STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:twite_objects>)
target_include_directories(twite_internal PUBLIC include src)
target_link_libraries(twite_internal PUBLIC ${dependencies})

add_library(twite_shared SHARED $<TARGET_OBJECTS:twite_objects>)
if(NOT SKBUILD) # a wheel cannot hold links
  set_target_properties(twite_shared PROPERTIES VERSION ${PROJECT_VERSION}
                                                SOVERSION ${PROJECT_VERSION_MAJOR})
endif()

if(APPLE)
  add_library(twite_static STATIC $<TARGET_OBJECTS:twite_objects>)
else()
  target_link_options(twite_shared PRIVATE LINKER:--exclude-libs,ALL)
  # An archive hides nothing, so the objects are joined into one whose inner names are made local.
  set(joined ${PROJECT_BINARY_DIR}/twite.o)
  add_custom_command(OUTPUT ${joined}
    COMMAND ${CMAKE_LINKER} -r -o ${joined} $<TARGET_OBJECTS:twite_objects>
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=twite_* ${joined}
    DEPENDS twite_objects $<TARGET_OBJECTS:twite_objects>
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(twite_static STATIC ${joined})
endif()

foreach(library twite_shared twite_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME twite LINKER_LANGUAGE C)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  foreach(dependency ${dependencies})
    target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:${dependency}>)
  endforeach()
endforeach()

# The names that find_package() gives, for a project that takes this one as a subfolder.
add_library(twite::twite ALIAS twite_shared)
add_library(twite::static ALIAS twite_static)
