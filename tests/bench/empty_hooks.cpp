// A plugin that does nothing, for measuring what Slurm spends on running any plugin's hooks.

#include <slurm/slurm_version.h>

extern "C" {
#include <slurm/spank.h>

extern const char plugin_name[] = "empty";
extern const char plugin_type[] = "spank";
extern const unsigned int plugin_version = SLURM_VERSION_NUMBER;
extern const unsigned int spank_plugin_version = 1;

int slurm_spank_job_prolog(spank_t /*spank*/, int /*count*/, char** /*words*/) { return 0; }
int slurm_spank_job_epilog(spank_t /*spank*/, int /*count*/, char** /*words*/) { return 0; }
}
