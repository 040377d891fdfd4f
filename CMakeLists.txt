cmake_minimum_required(VERSION 3.22)
project(pippin VERSION 0.1.0 LANGUAGES CXX)

option(PIPPIN_BUILD_TESTS "Build the C++ tests" OFF)
option(PIPPIN_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Only the kernels gain from more, and they ask for it themselves.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-psabi
                    $<$<BOOL:${PIPPIN_WERROR}>:-Werror>)

add_subdirectory(src)
if(PIPPIN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
