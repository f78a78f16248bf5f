davit_package(davit-slurm)
set(logic step_cards.cpp task_environment.cpp)
davit_library(davit_plugin_logic SOURCES ${logic} LINK davit_common)

# The plugin is loaded into every srun, sbatch and slurmstepd.
davit_module(spank_davit EXPORTS exports.map
  SOURCES spank.cpp job_hooks.cpp options.cpp own_image.cpp step_hooks.cpp task_hooks.cpp ../batch/slurm_step.cpp ${logic} LINK davit_thin)
target_include_directories(spank_davit SYSTEM PRIVATE ${SLURM_INCLUDE_DIR})

davit_data(davit.lua)
foreach(name cards classes constraint given gres hostlist layout nodes options placement reconfigure
             snapshot text)
  davit_data(lua/${name}.lua)
endforeach()
