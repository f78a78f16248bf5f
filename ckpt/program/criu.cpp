#include "ckpt/program/criu.h"

#include <fcntl.h>
#include <unistd.h>

#include "ckpt/program/processes.h"
#include "ckpt/store/block_stream.h"
#include "common/os/subprocess.h"

namespace davit::ckpt::program {
namespace {

// Its first errors name the cause, and the rest only say which of its steps have failed.
std::string cause_in(const std::string& log, const Finished& finished) {
  Strings causes;
  for (const std::string& line : split(log, "\n")) {
    const std::size_t path = line.find("): File ");
    if (const std::size_t end = line.find(" has bad "); path < end && end != std::string::npos) {
      return fmt::format("/{} has changed since the checkpoint, and must be put back as it was",
                         printable(line.substr(path + 8, end - path - 8)));
    }
    const std::size_t text = line.find("): ", line.find("Error ("));
    if (text != std::string::npos && causes.size() < 2) causes.push_back(line.substr(text + 3));
  }
  if (causes.empty()) causes = split(finished.err + finished.out, "\n");
  if (causes.empty()) return fmt::format("it ended with status {}", finished.status);
  causes.resize(std::min<std::size_t>(causes.size(), 2));
  return printable(join(causes, "; "));
}

void detach_from_streams() {
  const int null = ::open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(null, stream);
  ::close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
}

}  // namespace

Result<Criu> Criu::find(const Tools& tools) {
  const char* path = std::getenv("PATH");
  Strings folders = split(path != nullptr ? path : "", ":");
  folders.insert(folders.end(), {"/usr/local/sbin", "/usr/sbin"});
  for (const Path folder : folders) {
    if (folder.is_absolute() && ::access((folder / "criu").c_str(), X_OK) == 0) {
      return Criu(folder / "criu", tools);
    }
  }
  return fail(ErrorKind::not_found, "CRIU is not installed");
}

Result<> Criu::run(Strings arguments, const Path& images) const {
  const Path work = tools_.folder() / "criu";
  TRY(make_folder(work));
  remove_file(work / "log");
  arguments.insert(arguments.begin(), program_);
  // The folder has no plugins, so that those for GPUs stay out of it.
  arguments.insert(arguments.end(),
                   {"--no-default-config", "--unprivileged", "--manage-cgroups=ignore",
                    "--file-locks", "--cpu-cap=fpu,ins", "--libdir", work, "--images-dir", images,
                    "--work-dir", work, "--log-file", "log", "-v1"});
  // It keeps what it has found out about the kernel in the first.
  const Strings environment{"XDG_RUNTIME_DIR=" + work.native(), "LD_PRELOAD="};
  const Finished finished = TRY(run_command({arguments, environment}, now() + 24h));
  if (finished.status == 0) return {};
  return fail("CRIU: {}", cause_in(read_file(work / "log").value_or(""), finished));
}

Result<> Criu::dump(pid_t root, const Path& images) const {
  return run({"dump", "--tree", std::to_string(root), "--leave-running", "--timeout=600",
              "--ghost-limit=2047M"},
             images);
}

Result<> Criu::restore(const Path& images,
                       const std::vector<std::pair<int, std::uint64_t>>& pipes) const {
  Strings arguments{"restore", "--restore-detached"};
  std::vector<Fd> inherited;
  for (const auto& [fd, inode] : pipes) {
    inherited.emplace_back(::dup(fd));
    arguments.push_back(
        fmt::format("--inherit-fd=fd[{}]:pipe:[{}]", inherited.back().get(), inode));
  }
  TRY(run(arguments, images));
  return expect_all_stopped();
}

Result<> Criu::try_out() const {
  const Path images = tools_.folder() / "trial";
  const auto dump_and_restore = [&]() -> Result<> {
    TRY(make_folder(images));
    const pid_t root = TRY(start_tree({tools_.parent()}, {}, [] {
      std::ignore = ::chdir("/");
      detach_from_streams();
    }));
    TRY(stop_all());
    TRY(dump(root, images));
    kill_all();
    TRY(set_last_pid(1));
    return restore(images, {});
  };
  Result<> tried = dump_and_restore();
  kill_all();
  remove_tree(images);
  return tried;
}

}  // namespace davit::ckpt::program
