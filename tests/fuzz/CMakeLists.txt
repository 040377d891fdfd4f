find_package(fmt REQUIRED)

add_executable(fuzz_models examples.cc fuzz_models.cc mutate.cc)
target_include_directories(fuzz_models PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_models PRIVATE pippin_core fmt::fmt)
target_link_options(fuzz_models PRIVATE -fsanitize=fuzzer)
# Only the library's coverage should steer the fuzzer.
target_compile_options(fuzz_models PRIVATE -O2 -fno-sanitize=fuzzer-no-link,undefined)
