// A program whose result lives on its card. It saves only its own step number: the library adds
// the card's flip-flops, block RAM and memory window to each checkpoint, and puts them back.

#include <mpi.h>
#include <scr.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <thread>

namespace {

constexpr int kCyclesAStep = 100;
constexpr std::size_t kWindowSize = 4096;

class Card {
 public:
  Card(const std::string& bdf, const std::string& image)
      : device_(bdf),
        kernel_(device_, device_.load_xclbin(image), "counter"),
        // The same allocations in the same order get the same addresses. A restored buffer has its
        // content already, so it is never synced to the card.
        window_(device_, kWindowSize, kernel_.group_id(0)),
        report_(device_, kWindowSize, kernel_.group_id(2)) {
    if (window_.address() != 0) throw std::runtime_error("the buffer is not where the window is");
  }

  // No cycles means: start from the beginning.
  void run(int cycles) {
    if (kernel_(window_, window_, report_, cycles).wait() != ERT_CMD_STATE_COMPLETED) {
      throw std::runtime_error("the kernel failed");
    }
  }

  std::uint32_t result() {
    report_.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    return report_.map<std::uint32_t*>()[1];
  }

 private:
  xrt::device device_;
  xrt::kernel kernel_;
  xrt::bo window_;
  xrt::bo report_;
};

// Empty if the library refuses it.
std::string step_file(const std::string& checkpoint) {
  const char* prefix = std::getenv("SCR_PREFIX");
  const std::string name =
      std::string(prefix != nullptr ? prefix : ".") + "/" + checkpoint + "/step";
  std::string path(SCR_MAX_FILENAME, '\0');
  if (SCR_Route_file(name.c_str(), path.data()) != SCR_SUCCESS) return "";
  return path.erase(path.find('\0'));
}

// No transfer is in flight here, since each run has been waited for.
void checkpoint(long step) {
  const std::string name = "counter." + std::to_string(step);
  if (SCR_Start_output(name.c_str(), SCR_FLAG_CHECKPOINT) != SCR_SUCCESS) return;
  const bool written = (std::ofstream(step_file(name)) << step << std::flush).good();
  SCR_Complete_output(written ? 1 : 0);
}

// This reloads the card, so it comes before any kernel is opened. Returns 0 if there is nothing.
long restart() {
  int offered = 0;
  std::string name(SCR_MAX_FILENAME, '\0');
  while (SCR_Have_restart(&offered, name.data()) == SCR_SUCCESS && offered != 0) {
    long step = 0;
    const bool read = SCR_Start_restart(name.data()) == SCR_SUCCESS &&
                      std::ifstream(step_file(name.substr(0, name.find('\0')))) >> step;
    if (SCR_Complete_restart(read ? 1 : 0) == SCR_SUCCESS) return step;
  }
  return 0;
}

int count(long steps, const std::string& cards, const std::string& image) try {
  long step = restart();
  Card card(cards.substr(0, cards.find(',')), image);
  if (step == 0) card.run(0);
  if (step > 0) std::cout << "resumed at " << step << '\n' << std::flush;
  if (step >= steps) throw std::runtime_error("the checkpoint here is of a longer run");
  for (int leave = 0; step < steps && leave == 0; SCR_Should_exit(&leave)) {
    card.run(kCyclesAStep);
    std::cout << "step " << ++step << '\n' << std::flush;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    int due = 0;
    SCR_Need_checkpoint(&due);
    if (due != 0 && step < steps) checkpoint(step);
  }
  if (step == steps) std::cout << "result " << std::hex << card.result() << '\n' << std::flush;
  return 0;
} catch (const std::exception& error) {
  std::cerr << "counter: " << error.what() << '\n';
  return 1;
}

// One task needs no launcher and no network, but Open MPI looks for both when it sees a job step.
void run_without_a_launcher() {
  ::setenv("OMPI_MCA_btl", "self", 0);
  ::setenv("OMPI_MCA_pml", "ob1", 0);
  if (std::getenv("PMIX_RANK") != nullptr) return;
  ::unsetenv("SLURM_STEP_ID");
  ::setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
}

}  // namespace

int main(int argc, char** argv) {
  const long steps = argc == 2 ? std::strtol(argv[1], nullptr, 10) : 0;
  const char* cards = std::getenv("DAVIT_FPGA_BDF");
  const char* image = std::getenv("DAVIT_FPGA_IMAGE");
  if (steps <= 0 || cards == nullptr || image == nullptr) {
    std::cerr
        << "usage: davit-example-counter STEPS, as one task of a job with --fpga-fw=counter\n";
    return 2;
  }
  run_without_a_launcher();
  MPI_Init(&argc, &argv);
  // One node has no partner to protect its checkpoints, so each goes to the shared folder.
  SCR_Config("SCR_CHECKPOINT_INTERVAL=10");
  SCR_Config("SCR_FLUSH=1");
  if (SCR_Init() != SCR_SUCCESS) MPI_Abort(MPI_COMM_WORLD, 1);
  const int status = count(steps, cards, image);
  if (status == 0) SCR_Finalize();
  MPI_Finalize();
  return status;
}
