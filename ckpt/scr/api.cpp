// scr.h in terms of a Session.
#include <unistd.h>

#include <array>
#include <cstdarg>

#include "ckpt/include/scr.h"
#include "ckpt/scr/agent_link.h"
#include "ckpt/scr/mpi_transport.h"
#include "ckpt/scr/session.h"

namespace davit::ckpt {
namespace {

// The C API has no handle, so this is the library's one global. It is never destroyed: a program
// may exit at any point, and then nothing must wait for other ranks.
struct Library {
  Strings program_settings;
  bool initialized = false;
  std::optional<MpiTransport> transport;
  std::unique_ptr<NodeAgent> agent;
  std::unique_ptr<Session> session;  // Null if switched off, or if SCR_Init has failed.
};

Library& library() {
  static auto* const instance = new Library();
  return *instance;
}

void say(const std::string& message) {
  std::fputs(fmt::format("davit-scr: {}\n", printable(message)).c_str(), stderr);
}

bool mpi_is_running() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

[[noreturn]] void abort_job(const std::string& message) {
  say(message);
  if (mpi_is_running()) MPI_Abort(MPI_COMM_WORLD, 1);
  std::exit(1);
}

// All ranks have the same result, so one of them tells it.
int conclude(const Result<>& result) {
  if (result) return SCR_SUCCESS;
  if (library().transport->self() == 0) say(result.error().message);
  return SCR_FAILURE;
}

template <class Action>
int collectively(std::string_view call, const Action& action) {
  if (!library().initialized) abort_job(fmt::format("SCR_Init must be called before {}", call));
  if (!library().session) return SCR_FAILURE;
  const Result<> result = action(*library().session);
  if (!result && result.error().kind == ErrorKind::conflict) abort_job(result.error().message);
  return conclude(result);
}

Result<> give_text(const std::string& text, char* buffer) {
  if (text.size() >= SCR_MAX_FILENAME) {
    return fail("{} has more than {} characters", text, SCR_MAX_FILENAME - 1);
  }
  if (buffer != nullptr) std::memcpy(buffer, text.c_str(), text.size() + 1);
  return {};
}

int ask(std::string_view call, int* flag, Result<bool> (Session::*question)()) {
  if (flag != nullptr) *flag = 0;
  return collectively(call, [&](Session& session) -> Result<> {
    const bool yes = TRY((session.*question)());
    if (flag == nullptr) return fail("{} needs a flag to set", call);
    *flag = yes ? 1 : 0;
    return {};
  });
}

int with_name(std::string_view call, const char* name,
              const std::function<Result<>(Session&)>& action) {
  return collectively(call, [&](Session& session) {
    return name == nullptr ? fail("{} needs a name", call) : action(session);
  });
}

// For SCR_HALT_EXIT.
int exit_if_halted(int status) {
  if (status != SCR_SUCCESS || !library().session->must_exit()) return status;
  const int closed = SCR_Finalize();
  MPI_Finalize();
  std::exit(closed);
}

int initialize(Mode mode) {
  Library& state = library();
  if (!mpi_is_running()) abort_job("MPI_Init must be called before SCR_Init");
  if (state.session) abort_job("SCR_Init was called twice");
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), HOST_NAME_MAX);
  const Environment environment = own_environment();

  state.initialized = true;
  state.transport.emplace();
  state.agent = find_agent(environment);
  auto session = Session::open(*state.transport,
                               {host.data(), environment, state.program_settings,
                                working_directory(), say, state.agent.get()},
                               mode);
  if (!session) return conclude(about("SCR_Init", outcome_of(session)));
  state.session = std::move(*session);
  return exit_if_halted(state.session ? SCR_SUCCESS : SCR_FAILURE);
}

Result<std::optional<std::string>> configure(const std::string& line) {
  Library& state = library();
  const Environment environment = own_environment();
  if (Config::is_query(line)) {
    const auto files =
        TRY(read_config_files(state.program_settings, environment, working_directory()));
    return TRY(make_config(files, state.program_settings, environment)).query(line);
  }
  if (state.session) return fail("it has no effect after SCR_Init");
  // A bad line is kept too, so that SCR_Init fails rather than run with other settings.
  state.program_settings.push_back(line);
  return std::nullopt;
}

}  // namespace
}  // namespace davit::ckpt

using davit::Result;
using davit::ckpt::Session;
namespace impl = davit::ckpt;

// NOLINTBEGIN(readability-identifier-naming)
int SCR_Init() { return impl::initialize({}); }

int SCR_Init_mode(int mode) {
  if ((mode & ~(SCR_MODE_DEFAULT | SCR_MODE_PIO | SCR_MODE_BEEGFS)) != 0) {
    impl::abort_job(fmt::format("SCR_Init: {} is not made of SCR_MODE_* values", mode));
  }
  return impl::initialize({.paper = true,
                           .containers = (mode & SCR_MODE_PIO) != 0,
                           .cache_domains = (mode & SCR_MODE_BEEGFS) != 0});
}

int SCR_Finalize() {
  const int status = impl::collectively("SCR_Finalize", [](Session& s) { return s.close(); });
  impl::Library& state = impl::library();
  state.session.reset();
  state.transport.reset();
  state.initialized = false;
  return status;
}

const char* SCR_Config(const char* config) {
  if (config == nullptr) return nullptr;
  const auto value = impl::configure(config);
  if (!value) impl::say(fmt::format(R"(SCR_Config("{}"): {})", config, value.error().message));
  return value && *value ? ::strdup((*value)->c_str()) : nullptr;
}

const char* SCR_Configf(const char* format, ...) {
  if (format == nullptr) return nullptr;
  std::va_list arguments;
  va_start(arguments, format);
  char* line = nullptr;
  const int length = ::vasprintf(&line, format, arguments);
  va_end(arguments);
  if (length < 0) return nullptr;
  const char* value = SCR_Config(line);
  std::free(line);
  return value;
}

int SCR_Route_file(const char* name, char* file) {
  const impl::Library& state = impl::library();
  if (!state.initialized) impl::abort_job("SCR_Init must be called before SCR_Route_file");
  if (name == nullptr || file == nullptr) return SCR_FAILURE;
  const std::string given = name;
  // Programs that ignore the status still get a name that they can use.
  std::ignore = impl::give_text(given, file);
  if (!state.session) return SCR_FAILURE;
  const Result<> routed =
      state.session->route(given, impl::working_directory()).and_then([&](const davit::Path& path) {
        return impl::give_text(path, file);
      });
  if (routed) return SCR_SUCCESS;
  if (routed.error().kind == davit::ErrorKind::conflict) impl::abort_job(routed.error().message);
  // A file that is not in the checkpoint is how a program learns that it starts afresh.
  if (routed.error().kind != davit::ErrorKind::not_found) impl::say(routed.error().message);
  *file = '\0';
  return SCR_FAILURE;
}

int SCR_Have_restart(int* flag, char* name) {
  if (flag != nullptr) *flag = 0;
  return impl::collectively("SCR_Have_restart", [&](Session& session) -> Result<> {
    const auto offered = TRY(session.have_restart());
    if (flag == nullptr) return davit::fail("SCR_Have_restart needs a flag to set");
    *flag = offered ? 1 : 0;
    return offered ? impl::give_text(*offered, name) : Result<>();
  });
}

int SCR_Start_restart(char* name) {
  return impl::collectively("SCR_Start_restart", [&](Session& session) -> Result<> {
    return impl::give_text(TRY(session.start_restart()), name);
  });
}

int SCR_Complete_restart(int valid) {
  return impl::collectively("SCR_Complete_restart",
                            [&](Session& session) { return session.complete_restart(valid != 0); });
}

int SCR_Start_output(const char* name, int flags) {
  return impl::collectively("SCR_Start_output", [&](Session& session) {
    const std::string_view text = name == nullptr ? "" : name;
    return session.start_output(std::string(text.substr(0, SCR_MAX_FILENAME - 1)),
                                (flags & SCR_FLAG_CHECKPOINT) != 0, (flags & SCR_FLAG_OUTPUT) != 0);
  });
}

int SCR_Complete_output(int valid) {
  return impl::exit_if_halted(impl::collectively("SCR_Complete_output", [&](Session& session) {
    return session.complete_output(valid != 0);
  }));
}

int SCR_Need_checkpoint(int* flag) {
  return impl::ask("SCR_Need_checkpoint", flag, &Session::need_checkpoint);
}

int SCR_Should_exit(int* flag) { return impl::ask("SCR_Should_exit", flag, &Session::should_exit); }

int SCR_Current(const char* name) {
  return impl::with_name("SCR_Current", name, [&](Session& s) { return s.set_current(name); });
}

int SCR_Drop(const char* name) {
  return impl::with_name("SCR_Drop", name, [&](Session& s) { return s.forget(name, false); });
}

int SCR_Delete(const char* name) {
  return impl::with_name("SCR_Delete", name, [&](Session& s) { return s.forget(name, true); });
}

char* SCR_Get_version() { return const_cast<char*>(SCR_VERSION); }

int SCR_Start_checkpoint() { return SCR_Start_output(nullptr, SCR_FLAG_CHECKPOINT); }
int SCR_Complete_checkpoint(int valid) { return SCR_Complete_output(valid); }
int SCR_Need_Checkpoint(int* flag) { return SCR_Need_checkpoint(flag); }
int SCR_Start_Checkpoint() { return SCR_Start_checkpoint(); }
int SCR_Complete_Checkpoint(int valid) { return SCR_Complete_output(valid); }
int SCR_Route_Filename(const char* name, char* file) { return SCR_Route_file(name, file); }
// NOLINTEND(readability-identifier-naming)
