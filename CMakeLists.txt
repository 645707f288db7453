# For the portal's `colcon build`. Nothing is compiled, and `run` imports cubeplan from the clone itself.
cmake_minimum_required(VERSION 3.10)
project(cubeplan NONE)
install(FILES package.xml DESTINATION share/cubeplan)
