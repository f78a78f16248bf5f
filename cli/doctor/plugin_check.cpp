// Whether Slurm can load the plugin, and has.

#include <elf.h>

#include <cstring>

#include "cli/doctor/doctor.h"
#include "common/os/layout.h"
#include "common/os/subprocess.h"

namespace davit::cli::doctor {
namespace {

template <class T>
Result<T> element(std::string_view file, std::uint64_t table, std::uint64_t index = 0) {
  T value{};
  if (table > file.size() || index >= (file.size() - table) / sizeof value) {
    return fail("it is cut short");
  }
  std::memcpy(&value, &file[table + (index * sizeof value)], sizeof value);
  return value;
}

// The constant by which Slurm judges a plugin. Only Slurm's programs can load one to look.
Result<std::string> built_for(const Path& plugin) {
  constexpr std::string_view kSymbol("plugin_version\0", 15);
  const std::string bytes = TRY(read_file(plugin));
  const std::string_view file = bytes;
  if (!file.starts_with(ELFMAG "\2")) return fail("it is no 64-bit shared object");
  const auto header = TRY(element<Elf64_Ehdr>(file, 0));
  const auto section = [&](std::uint64_t index) {
    return element<Elf64_Shdr>(file, header.e_shoff, index);
  };
  for (std::uint64_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr symbols = TRY(section(index));
    if (symbols.sh_type != SHT_DYNSYM) continue;
    const std::string_view names =
        file.substr(std::min(TRY(section(symbols.sh_link)).sh_offset, file.size()));
    for (std::uint64_t number = 0; number < symbols.sh_size / sizeof(Elf64_Sym); ++number) {
      const auto symbol = TRY(element<Elf64_Sym>(file, symbols.sh_offset, number));
      if (symbol.st_name >= names.size() || !names.substr(symbol.st_name).starts_with(kSymbol))
        continue;
      const Elf64_Shdr home = TRY(section(symbol.st_shndx));
      const auto value =
          TRY(element<std::uint32_t>(file, symbol.st_value - home.sh_addr + home.sh_offset));
      return fmt::format("{}.{:02}", value >> 16, (value >> 8) & 0xff);
    }
    break;
  }
  return fail("it is no Slurm plugin");
}

// "22.05", of "slurm-wlm 22.05.8". Empty if no program of Slurm's tells.
std::string slurm_release(const Host& host) {
  for (const char* program : {"slurmd", "/usr/sbin/slurmd", "srun"}) {
    const auto text = output_of(
        {{program, "-V"}, {"SLURM_CONF=" + host.slurm->slurm.path.native()}}, host.deadline);
    const Strings words = split(text.value_or(""), " .\n");
    if (words.size() > 2) return words[1] + "." + words[2];
  }
  return "";
}

// A slurmd that began without it never runs its prolog.
bool slurmd_lacks(const Host& host, const Path& plugin) {
  std::string file = host.slurm->slurm.value("SlurmdPidFile");
  for (const auto& [mark, name] : {std::pair("%n", host.agent.node), {"%h", host.name}}) {
    if (const auto at = file.find(mark); at != std::string::npos) file.replace(at, 2, name);
  }
  const std::string text = read_file(file.empty() ? "/run/slurmd.pid" : file).value_or("");
  const Path process = fmt::format("/proc/{}", parse_integer<int>(trim(text)).value_or(0));
  const auto maps = read_file(process / "maps");
  return read_file(process / "comm").value_or("") == "slurmd\n" && maps && !maps->empty() &&
         maps->find(plugin.filename().native()) == std::string::npos;
}

Findings judge_plugin_line(const Host& host, const SlurmLine& line) {
  Findings found;
  if (!line.words[0].is("required")) {
    found.push_back({Level::warning,
                     "the plugin is optional, so it cannot stop a job whose cards are not ready",
                     "write `required` in " + line.file.native()});
  }
  const Path run_dir = line.find("run_dir") != nullptr ? line.value("run_dir") : kDefaultRunDir;
  std::error_code ignored;
  if (host.is_compute && host.running &&
      !std::filesystem::equivalent(run_dir, host.agent.run_dir, ignored)) {
    found.push_back({host.if_relied_on(),
                     fmt::format("the plugin looks for the agent in {}", run_dir.native()),
                     fmt::format("add run_dir={} to its line in {}", host.agent.run_dir.native(),
                                 line.file.native())});
  }
  if (host.is_compute && slurmd_lacks(host, line.words[1].key)) {
    found.push_back(
        {host.if_relied_on(), "slurmd began without the plugin", "systemctl restart slurmd"});
  }
  return found;
}

}  // namespace

Findings check_plugin(const Host& host) {
  if (!host.uses_slurm() || !host.slurm) return {};
  const SlurmFile& stack = host.slurm->plugstack;
  const SlurmLine* line = plugin_line(stack);
  const Path own = Layout::of_this_program().private_file("spank_davit.so");
  const Level level = host.is_compute || host.is_login ? host.if_relied_on() : Level::warning;
  if (line == nullptr) {
    if (!path_exists(own))
      return {{level, "the plugin is not installed", "install the package davit-slurm"}};
    if (!path_exists(kOwnPlugstack)) {
      return {{level, fmt::format("there is no {}", kOwnPlugstack),
               fmt::format("echo required {} >{}", own.native(), kOwnPlugstack)}};
    }
    const std::string message = fmt::format("{} does not name the plugin", stack.path.native());
    return {{host.if_head(), message,
             fmt::format("add `include {}`, and restart slurmd", kOwnPlugstack)}};
  }

  // Slurm looks for a bare name in PluginDir. With a plugin that it cannot load, no job runs.
  Path plugin = line->words[1].key;
  for (const std::string& folder : split(host.slurm->slurm.value("PluginDir"), ":")) {
    if (path_exists(folder / plugin)) plugin = folder / plugin;
  }
  const auto built = plugin.is_absolute() ? built_for(plugin) : built_for(own);
  if (!built) {
    return {{Level::fault,
             fmt::format("Slurm cannot load {}: {}", plugin.native(), built.error().message),
             fmt::format("install the package davit-slurm, or correct {}", line->file.native())}};
  }
  const std::string release = slurm_release(host);
  if (!release.empty() && release != *built) {
    return {
        {Level::fault,
         fmt::format("the plugin was built for Slurm {}, and this host has {}", *built, release),
         "build Davit against this Slurm, and install that"}};
  }
  return or_ok(judge_plugin_line(host, *line),
               fmt::format("{} is built for Slurm {}", plugin.native(), *built));
}

}  // namespace davit::cli::doctor
