find_package(GTest REQUIRED)
find_package(fmt REQUIRED)

# One program per folder of tests, so that a change relinks little.
file(GLOB folders LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit CONFIGURE_DEPENDS
     unit/*)
list(REMOVE_ITEM folders support)
file(GLOB support_sources CONFIGURE_DEPENDS unit/support/*.cc)

add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/src unit)
target_link_libraries(test_support PUBLIC pippin_core fmt::fmt GTest::gmock)
target_compile_options(test_support PUBLIC -O1)

foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS unit/${folder}/*.cc)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE test_support GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_test)
endforeach()
set_source_files_properties(unit/program/operations_doc_test.cc PROPERTIES
                            COMPILE_DEFINITIONS PIPPIN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
