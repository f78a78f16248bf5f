set(logic confinement.cpp device_filter.cpp task_environment.cpp)
davit_library(davit_plugin_logic SOURCES ${logic} LINK davit_common)

# The plugin is loaded into every srun, sbatch and slurmstepd. It compiles the little of common/
# that it needs into itself, and so brings no library along.
set(shared agent_calls clock files json launch_files local names subprocess text)
list(TRANSFORM shared REPLACE ".+" "../common/\\0.cpp")
davit_module(spank_davit EXPORTS exports.map
  SOURCES spank.cpp job_hooks.cpp options.cpp task_hooks.cpp ${logic} ${shared}
  LINK fmt::fmt-header-only tl::expected nlohmann_json::nlohmann_json)
target_include_directories(spank_davit SYSTEM PRIVATE ${SLURM_INCLUDE_DIR})

davit_data(davit.lua)
foreach(name cards classes gres placement snapshot text)
  davit_data(lua/${name}.lua)
endforeach()
