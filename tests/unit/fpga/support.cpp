#include "tests/unit/fpga/support.h"

namespace davit::test {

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
