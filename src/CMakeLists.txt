find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(minizip REQUIRED IMPORTED_TARGET GLOBAL minizip)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(pippin_core STATIC ${sources})
target_include_directories(pippin_core PUBLIC ${PROJECT_SOURCE_DIR}/include
                           PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(pippin_core PRIVATE fmt::fmt hwy::hwy nlohmann_json::nlohmann_json
                      PkgConfig::minizip Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(runtime/text.cc PROPERTIES COMPILE_DEFINITIONS
                            PIPPIN_VERSION="${PROJECT_VERSION}")

# Highway compiles these once per instruction set. SSE4 is the floor on x86, so every target has at
# least four lanes. The kernels keep vectors in arrays, which SVE's sizeless types forbid.
file(GLOB simd_sources CONFIGURE_DEPENDS cpu/simd/*.cc classic/simd/*.cc)
set(simd_options -O3 -fno-math-errno -ffp-contract=fast)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND simd_options -march=x86-64-v2 -DHWY_DISABLE_PCLMUL_AES)
else()
  # This turns off Highway's choice at run time on Arm, where its NEON asks for AES too. Every
  # 64-bit Arm has plain NEON, but a Raspberry Pi 4 has no AES.
  list(APPEND simd_options -DTOOLCHAIN_MISS_SYS_AUXV_H)
endif()
set_source_files_properties(${simd_sources} PROPERTIES COMPILE_OPTIONS "${simd_options}"
  COMPILE_DEFINITIONS
  "HWY_DISABLED_TARGETS=(HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
