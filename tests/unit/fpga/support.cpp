#include "tests/unit/fpga/support.h"

#include <elf.h>

namespace davit::test {
namespace {

template <class Plain>
std::string plain_bytes(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

std::string shell(const std::string& command) {
  return must(output_of({{"bash", "-eo", "pipefail", "-c", command}}, soon()));
}

Finished run_davit(Strings arguments) {
  arguments.insert(arguments.begin(), build_dir() / "bin/davit");
  return must(run_command({arguments}, soon()));
}

Path debian_bitstream(const Scratch& scratch, const std::string& part) {
  Path file = scratch / (part + ".bit");
  shell(
      fmt::format("zcat /usr/share/openFPGALoader/spiOverJtag_{}.bit.gz >{}", part, file.native()));
  return file;
}

std::string gbs_file(const std::string& interface, const std::string& accelerator) {
  const std::string metadata =
      to_text({{"afu-image",
                {{"interface-uuid", interface},
                 {"accelerator-clusters",
                  Json::array({{{"name", "afu"}, {"accelerator-type-uuid", accelerator}}})}}}});
  return "XeonFPGA\xb7GBSv001" + plain_bytes(static_cast<std::uint32_t>(metadata.size())) +
         metadata + "bits";
}

std::string aocx_file(const std::map<std::string, std::string>& sections) {
  std::string body;
  std::string names(1, '\0');
  std::string table = plain_bytes(Elf32_Shdr{});
  const auto add = [&](Elf32_Word name, Elf32_Word type, const std::string& content) {
    table += plain_bytes(
        Elf32_Shdr{.sh_name = name,
                   .sh_type = type,
                   .sh_offset = static_cast<Elf32_Off>(sizeof(Elf32_Ehdr) + body.size()),
                   .sh_size = static_cast<Elf32_Word>(content.size())});
    body += content;
  };
  for (const auto& [name, content] : sections) {
    add(static_cast<Elf32_Word>(names.size()), SHT_PROGBITS, content);
    names += name + '\0';
  }
  add(0, SHT_STRTAB, names);
  const auto count = static_cast<Elf32_Half>(sections.size() + 2);
  const Elf32_Ehdr header{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
                          .e_shoff = static_cast<Elf32_Off>(sizeof header + body.size()),
                          .e_shentsize = sizeof(Elf32_Shdr),
                          .e_shnum = count,
                          .e_shstrndx = static_cast<Elf32_Half>(count - 1)};
  return plain_bytes(header) + body + table;
}

// The file lists each column as a range of addresses: five fields that begin it, and five that end.
sim::Silicon artix_silicon(std::uint32_t idcode) {
  Strings values;
  for (const std::string& line :
       split(must(read_file(outside_data() / "fpga/configuration_test.yaml")), "\n")) {
    if (line.starts_with("      ")) values.push_back(split(line, " ").back());
  }
  std::map<std::tuple<unsigned, bool, unsigned>, std::vector<unsigned>> rows;
  for (std::size_t i = 0; i < values.size(); i += 10) {
    auto& minors =
        rows[{values[i] == "BLOCK_RAM", values[i + 1] == "bottom", std::stoul(values[i + 2])}];
    const auto columns = std::stoul(values[i + 8]) - std::stoul(values[i + 3]);
    minors.insert(minors.end(), columns, 128);
    if (values[i + 9] != "0") minors.push_back(std::stoi(values[i + 9]));
  }
  sim::Silicon silicon{sim::Generation::seven, "xc7a50t", {{idcode}}};
  for (const auto& [key, minors] : rows) {
    silicon.dies[0].rows.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), minors});
  }
  return silicon;
}

sim::Silicon ultrascale_plus_silicon(const std::string& geometry) {
  const Json json = must(parse_json_object(must(read_file(geometry))));
  sim::Silicon silicon{sim::Generation::ultra_plus, json["part"]};
  silicon.dies.resize(json["slrs"].size());
  for (const Json& slr : json["slrs"]) {
    sim::Die& die = silicon.dies.at(slr["config_order_idx"]);
    die.idcode =
        static_cast<std::uint32_t>(std::stoul(slr["idcode"].get<std::string>(), nullptr, 16));
    for (const unsigned type : {0, 1}) {
      const char* key =
          type == 0 ? "num_minors_per_std_colMajor" : "num_minors_per_bram_content_colMajor";
      for (unsigned row = 0; row < slr["rowMajors"].size(); ++row) {
        die.rows.push_back({type, false, row, slr["rowMajors"][std::to_string(row)][key]});
      }
    }
  }
  return silicon;
}

Path write_profile(const Scratch& scratch, const sim::Silicon& silicon, const std::string& settings,
                   const Path& geometry) {
  const Path file =
      geometry.empty() ? scratch.write("geometry.json", sim::geometry_json(silicon)) : geometry;
  return scratch.write(
      "profile.toml", fmt::format("board = 'sim'\npart = '{}'\ngeometry = '{}'\n{}\n", silicon.part,
                                  file.native(), settings));
}

std::unique_ptr<Board> Board::make(const sim::Silicon& silicon, Duration watchdog) {
  auto device = std::make_unique<sim::Fabric>(silicon, watchdog);
  auto server = must(sim::XvcServer::start(*device));
  return std::make_unique<Board>(std::move(device), std::move(server));
}

Board::Board(std::unique_ptr<sim::Fabric> device, std::unique_ptr<sim::XvcServer> server)
    : JtagAccess(must(fpga::XvcAddress::parse(server->address()))),
      fabric(std::move(device)),
      cable(std::move(server)) {}

Result<> Board::read_memory(std::uint64_t address, std::span<char> bytes) {
  TRY(before_memory());
  std::memcpy(bytes.data(), &memory.at(address / 4), bytes.size());
  return {};
}

Result<> Board::write_memory(std::uint64_t address, std::string_view bytes) {
  TRY(before_memory());
  std::memcpy(&memory.at(address / 4), bytes.data(), bytes.size());
  return {};
}

bool Board::run(std::uint32_t cycles) {
  const std::scoped_lock lock(fabric->mutex);
  return fabric->run(cycles, std::span(memory).first<sim::kCounterWords>());
}

sim::Counter Board::counter() const {
  const std::scoped_lock lock(fabric->mutex);
  return fabric->counter();
}

bool Board::stopped() const {
  const std::scoped_lock lock(fabric->mutex);
  return fabric->clock_stopped();
}

}  // namespace davit::test
