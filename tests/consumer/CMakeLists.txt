# A project that uses an installed pippin; tests/python/test_install.py builds it.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)

find_package(pippin 0.1 REQUIRED)

add_executable(bound_matmul ${EXAMPLES}/bound_matmul.cc)
target_link_libraries(bound_matmul PRIVATE pippin::pippin)
add_executable(predict ${EXAMPLES}/predict.c)
target_link_libraries(predict PRIVATE pippin::pippin)
