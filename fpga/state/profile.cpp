#include "fpga/state/profile.h"

#include "common/config.h"
#include "common/json.h"
#include "common/model/names.h"
#include "common/sha256.h"

namespace davit::fpga {
namespace {

std::uint32_t key_number(const std::string& key) {
  return parse_integer<std::uint32_t>(key).value_or(UINT32_MAX);
}

// An architecture summary of bitfiltrator, for UltraScale and UltraScale+.
Result<std::vector<Slr>> bitfiltrator_slrs(const Json& root, Family family) {
  std::vector<Slr> slrs(root.at("slrs").size());
  for (const Json& slr : root.at("slrs")) {
    std::vector<SlrGeometry::Row> rows;
    for (const auto& [number, row] : slr.at("rowMajors").items()) {
      rows.push_back({0, 0, key_number(number), row.at("num_minors_per_std_colMajor")});
      rows.push_back({1, 0, key_number(number), row.at("num_minors_per_bram_content_colMajor")});
    }
    std::string idcode = slr.at("idcode");
    if (idcode.starts_with("0x")) idcode.erase(0, 2);
    const std::size_t order = slr.at("config_order_idx");
    if (order >= slrs.size()) return fail(ErrorKind::invalid, "an SLR's order is out of range");
    slrs[order] = {slr.at("slr_idx"), parse_integer<std::uint32_t>(idcode, 16).value_or(0),
                   TRY(SlrGeometry::make(family, rows))};
  }
  return slrs;
}

// A part.json of Project X-Ray, for the 7 series.
Result<std::vector<Slr>> xray_slrs(const Json& root, Family family) {
  std::vector<SlrGeometry::Row> rows;
  for (const auto& [half, region] : root.at("global_clock_regions").items()) {
    for (const auto& [number, row] : region.at("rows").items()) {
      for (const auto& [bus, content] : row.at("configuration_buses").items()) {
        if (bus != "CLB_IO_CLK" && bus != "BLOCK_RAM") continue;
        rows.push_back({bus == "BLOCK_RAM", half == "bottom", key_number(number)});
        const Json& columns = content.at("configuration_columns");
        for (std::size_t i = 0; i < columns.size(); ++i) {
          rows.back().heights.push_back(columns.at(std::to_string(i)).at("frame_count"));
        }
      }
    }
  }
  return std::vector<Slr>{{0, root.at("idcode"), TRY(SlrGeometry::make(family, rows))}};
}

Result<std::vector<Slr>> parse_geometry(const Json& root, Family family) try {
  auto slrs =
      TRY(root.contains("slrs") ? bitfiltrator_slrs(root, family) : xray_slrs(root, family));
  if (slrs.empty() || slrs.size() > kMostSlrs ||
      std::ranges::find(slrs, 0U, &Slr::idcode) != slrs.end()) {
    return fail(ErrorKind::invalid, "it needs 1 to {} SLRs, each with an order and an IDCODE",
                kMostSlrs);
  }
  return slrs;
} catch (const Json::exception& error) {
  return fail(ErrorKind::invalid, "not a geometry from bitfiltrator or Project X-Ray: {}",
              error.what());
}

void read_choice(ConfigTable& table, std::string_view key, const std::string& no,
                 const std::string& yes, bool& target) {
  std::string text = target ? yes : no;
  table.read(key, text);
  if (text != no && text != yes) table.check(key, fail(R"(expected "{}" or "{}")", no, yes));
  target = text == yes;
}

void read_profile_settings(ConfigTable& root, Profile& profile) {
  const bool ultrascale = profile.family != Family::series7;
  profile.capture_by_ctl1 = ultrascale;
  profile.invert_flip_flops = ultrascale;
  profile.read_pad_words = !ultrascale ? 0 : profile.family == Family::ultrascale ? 10 : 25;
  read_choice(root, "jtag", "cable", "pcie", profile.jtag_over_pcie);
  read_choice(root, "capture", "gcapture", "ctl1", profile.capture_by_ctl1);
  read_choice(root, "slr_by", "number", "name", profile.slr_by_name);
  root.read("partial_only", profile.partial_only);
  root.read("invert_flip_flops", profile.invert_flip_flops);
  root.read("block_ram", profile.block_ram);
  root.read("add_grestore", profile.add_grestore);
  root.read("read_pad_words", profile.read_pad_words, 0, 1000);
  root.read("flush_frames", profile.flush_frames, 0, 8);
  if (profile.jtag_over_pcie && !profile.partial_only) {
    root.check("partial_only", fail("a full bitstream would cut JTAG that runs over PCIe"));
  }
}

}  // namespace

Result<Profile> read_profile(const Path& file) {
  Profile profile;
  Path geometry;
  TRY(ConfigTable::load(file, [&](ConfigTable& root) {
    int version = 1;
    root.read("version", version, 1, 1);
    root.read("board", profile.board);
    if (root.require("board")) root.check("board", check_name("board", profile.board));
    root.require("geometry");
    root.read("geometry", geometry);
    std::string part;
    root.read("part", part);
    if (root.require("part") && !(plain_part(part).starts_with('x') && family_of(part))) {
      root.check("part", fail(R"("{}" is no 7-series or UltraScale part)", printable(part)));
    }
    profile.family = family_of(part).value_or(Family::series7);
    read_profile_settings(root, profile);
  }));
  const Json frames =
      TRY(about(geometry.native(), parse_json_object(TRY(read_text_file(geometry)))));
  profile.slrs = TRY(about(geometry.native(), parse_geometry(frames, profile.family)));

  Sha256 hash;
  hash.add(to_text(Json::array(
      {profile.board, words_per_frame(profile.family), profile.jtag_over_pcie, profile.partial_only,
       profile.capture_by_ctl1, profile.invert_flip_flops, profile.slr_by_name, profile.block_ram,
       profile.add_grestore, profile.read_pad_words, profile.flush_frames, frames})));
  profile.digest = hash.finish();
  return profile;
}

}  // namespace davit::fpga
