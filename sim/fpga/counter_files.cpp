#include <endian.h>

#include <map>

#include "common/json.h"
#include "sim/axlf.h"
#include "sim/fpga/counter.h"

namespace davit::sim {
namespace {

using Stream = std::vector<std::uint32_t>;

class StreamBuilder {
 public:
  void begin() {
    words.insert(words.end(), {0xFFFFFFFF, 0xBB, 0x11220044, 0xAA995566, 0x20000000});
  }
  void write(unsigned reg, const Stream& values) {
    const auto count = static_cast<std::uint32_t>(values.size());
    words.push_back(0x30000000 + (reg * 0x2000) + (count == 1 ? 1 : 0));
    if (count > 1) words.push_back(0x50000000 + count);
    words.insert(words.end(), values.begin(), values.end());
    for (const std::uint32_t value : values) crc_ = crc_after(crc_, reg, value);
  }
  void command(std::uint32_t code) {
    write(4, {code});
    words.push_back(0x20000000);
    if (code == 7) crc_ = 0;
  }
  void check() {
    write(0, {crc_});
    crc_ = 0;
  }
  Stream words;

 private:
  std::uint32_t crc_ = 0;
};

Stream frames_of(const Silicon& silicon, unsigned die) {
  const Stream sequence = silicon.sequence(silicon.dies[die]);
  Stream frames(sequence.size() * silicon.frame_words());
  frames[0] = kCounterMark;
  for (const CounterFlipFlop& flip_flop : counter_flip_flops(silicon)) {
    if (flip_flop.site.die != die || !silicon.inverts_flip_flops) continue;
    const auto slot = std::ranges::find(sequence, flip_flop.site.frame) - sequence.begin();
    frames[(slot * silicon.frame_words()) + (flip_flop.site.bit / 32)] |=
        1U << flip_flop.site.bit % 32;
  }
  return frames;
}

// That of a die, with those of the later dies inside.
Stream stream_of(const Silicon& silicon, unsigned die, CounterOptions options) {
  StreamBuilder out;
  out.begin();
  out.command(7);  // RCRC
  out.write(12, {silicon.dies[die].idcode});
  out.write(1, {0});
  out.command(1);  // WCFG
  out.write(2, frames_of(silicon, die));
  out.check();
  if (options.grestore) out.command(10);
  out.command(5);  // START
  out.check();
  if (die + 1 < silicon.dies.size()) {
    out.write(30, stream_of(silicon, die + 1, options));
    out.check();
  }
  out.command(13);  // DESYNC
  return out.words;
}

std::string bit_file_of(const Silicon& silicon, CounterOptions options) {
  std::string data;
  for (const std::uint32_t word : stream_of(silicon, 0, options)) data += bytes_of(htobe32(word));
  return with_bit_header(options.partial ? "counter;PARTIAL=TRUE" : "counter", silicon.part, data);
}

Json xray_json(const Die& die) {
  Json json{{"idcode", die.idcode}};
  for (const DieRow& row : die.rows) {
    Json& columns = json["global_clock_regions"][row.bottom ? "bottom" : "top"]["rows"]
                        [std::to_string(row.row)]["configuration_buses"]
                        [row.block_type == 0 ? "CLB_IO_CLK" : "BLOCK_RAM"]["configuration_columns"];
    for (const unsigned minors : row.minors) {
      const std::string column = std::to_string(columns.size());
      columns[column]["frame_count"] = minors;
    }
  }
  return json;
}

}  // namespace

CounterFiles counter_files(const Silicon& silicon, CounterOptions options) {
  const bool seven = silicon.generation == Generation::seven;
  CounterFiles files{bit_file_of(silicon, options), "davit-cells 1\n",
                     fmt::format("Revision {}\n; Simulated\nInfo STARTSEL0=1\n", seven ? 3 : 4)};
  std::map<std::uint32_t, std::size_t> slots;
  std::size_t slot = 0;
  for (const std::uint32_t frame : silicon.sequence(silicon.dies[0])) slots[frame] = slot++;
  const auto locate = [&](const Site& site, const std::string& pairs) {
    const unsigned name = silicon.dies[site.die].name;
    const unsigned number = silicon.location_numbers_are_names ? name : site.die;
    files.locations +=
        fmt::format("Bit {:10} 0x{:08x} {:4} {}{}\n",
                    (slots.at(site.frame) * 32 * silicon.frame_words()) + site.bit, site.frame,
                    site.bit, seven ? "" : fmt::format("SLR{} {} ", name, number), pairs);
  };
  unsigned n = 0;
  for (const CounterFlipFlop& flip_flop : counter_flip_flops(silicon)) {
    const std::string slice = fmt::format("SLICE_X1Y{}", n / 8);
    const auto letter = static_cast<char>('A' + (n % 4));
    const bool second = n++ % 8 >= 4;
    files.cells += fmt::format("FDRE {} SLICEL.{}{} {}\n", slice, letter,
                               !second ? "FF"
                               : seven ? "5FF"
                                       : "FF2",
                               flip_flop.name);
    locate(flip_flop.site, fmt::format("Block={} Latch={}{} Net=n{}", slice, letter,
                                       !second ? "Q"
                                       : seven ? "MUX"
                                               : "Q2",
                                       n));
  }
  files.cells +=
      "RAMB36E1 RAMB36_X0Y0 RAMB36E1 table_ram/banks[0].lanes[0].block.davit_state_bram\n";
  for (unsigned bit = 0; bit < 32768; ++bit) {
    locate(counter_ram_site(silicon, bit), "Block=RAMB36_X0Y0 RAM=B:BIT" + std::to_string(bit));
  }
  return files;
}

std::string geometry_json(const Silicon& silicon) {
  if (silicon.generation == Generation::seven) return to_text(xray_json(silicon.dies[0]));
  Json json;
  for (std::size_t order = 0; order < silicon.dies.size(); ++order) {
    const Die& die = silicon.dies[order];
    Json& slr = json["slrs"][fmt::format("SLR{}", die.name)];
    slr = {{"config_order_idx", order},
           {"slr_idx", die.name},
           {"idcode", fmt::format("{:#010x}", die.idcode)}};
    for (const DieRow& row : die.rows) {
      slr["rowMajors"][std::to_string(row.row)]
         [row.block_type == 0 ? "num_minors_per_std_colMajor"
                              : "num_minors_per_bram_content_colMajor"] = row.minors;
    }
  }
  return to_text(json);
}

}  // namespace davit::sim
