cmake_minimum_required(VERSION 3.13)
project(train_from_cpp LANGUAGES CXX)

if(NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/exported/step.o")
    message(FATAL_ERROR "There is nothing to link yet: run `python export.py` first.")
endif()
add_subdirectory(exported)

add_executable(train train.cpp)
target_compile_features(train PRIVATE cxx_std_17)
target_compile_definitions(train PRIVATE DIGITS_FILE="${CMAKE_CURRENT_SOURCE_DIR}/exported/digits.txt")
target_link_libraries(train PRIVATE step)
