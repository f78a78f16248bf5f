#include "sim/sandbox/domain.h"

namespace davit::sim {
namespace {

class CheckpointDomain : public Domain {
 public:
  Result<> populate(const Sandbox& sandbox, const Layout& layout,
                    ConfigFiles& files) const override {
    // Programs in the sandbox's bin/ find the library at the same relative path as installed ones.
    TRY(make_folder(sandbox.library("davit-scr")));
    TRY(copy_program(layout.private_file("../davit-scr/libscr.so"),
                     sandbox.library("davit-scr/libscr.so")));
    TRY(copy_program(layout.private_file("davit-example-heat"),
                     sandbox.dir / "bin/davit-example-heat"));
    const Layout copy(sandbox.library("copy"));
    TRY(make_folder(copy.private_file("ckpt-run")));
    for (const char* name :
         {"davit-ckpt-run", "ckpt-run/davit-ckpt-parent", "ckpt-run/davit-card-tracker.so"}) {
      TRY(copy_program(layout.private_file(name), copy.private_file(name)));
    }
    // srun --mpi=pmix makes a folder of one name there on each node, and the nodes share /tmp.
    std::string& slurm = files["slurm.conf"];
    if (slurm.find("\nTmpFS=") == std::string::npos) slurm += "TmpFS=/dev/shm\n";
    for (const std::string& node : sandbox.node_names()) {
      const auto file = files.find(fmt::format("agent-{}.toml", node));
      if (file != files.end()) file->second += "\n[checkpoints]\naddress = \"127.0.0.1\"\n";
    }
    return {};
  }
};

}  // namespace

std::shared_ptr<Domain> make_ckpt_domain() { return std::make_shared<CheckpointDomain>(); }

}  // namespace davit::sim
