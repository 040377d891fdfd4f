find_package(fmt REQUIRED)

add_executable(fuzz_models fuzz_models.cc mutate.cc)
target_include_directories(fuzz_models PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_models PRIVATE pippin_core fmt::fmt)
target_link_options(fuzz_models PRIVATE -fsanitize=fuzzer)
